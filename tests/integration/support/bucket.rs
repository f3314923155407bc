use std::collections::BTreeSet;
use std::sync::{LazyLock, Mutex};

use aws_sdk_s3::Client;
use aws_sdk_s3::config::{BehaviorVersion, Credentials, Region, RequestChecksumCalculation};
use tokio::runtime::Runtime;

use super::{is_part, setting, unique, wait_for};

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap());

static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let keys = Credentials::new(setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"), None, None, "tests");
    let config = aws_sdk_s3::Config::builder()
        .behavior_version(BehaviorVersion::latest())
        .endpoint_url(setting("AWS_ENDPOINT_URL"))
        .region(Region::new(setting("AWS_REGION")))
        .credentials_provider(keys)
        .force_path_style(true)
        .request_checksum_calculation(RequestChecksumCalculation::WhenRequired);
    Client::from_conf(config.build())
});

/// The buckets of fixed names that tests have now.
static TAKEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Waits on a runtime of its own, so that both plain and async tests may call it.
fn wait<T: Send + 'static>(request: impl Future<Output = T> + Send + 'static) -> T {
    let (answer, answered) = std::sync::mpsc::channel();
    RUNTIME.spawn(async move { answer.send(request.await).ok() });
    answered.recv().expect("the request to the store panicked")
}

/// A new, empty bucket on the test store. It is removed when its test passes.
pub struct Bucket {
    pub name: String,
}

impl Default for Bucket {
    fn default() -> Self {
        Self::new()
    }
}

impl Bucket {
    pub fn new() -> Self {
        Self::create(unique("test"))
    }

    /// It waits for any other test that has it, and replaces one that an earlier run left.
    pub fn named(name: &str) -> Self {
        wait_for("the bucket", || TAKEN.lock().unwrap().insert(name.into()).then_some(()));
        remove(name);
        Self::create(name.into())
    }

    fn create(name: String) -> Self {
        wait(CLIENT.create_bucket().bucket(&name).send()).unwrap();
        Self { name }
    }

    /// The keys of a Secret that opens the test store.
    pub fn credentials() -> Vec<(&'static str, String)> {
        let keys = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION", "AWS_ENDPOINT_URL"];
        keys.into_iter().map(|key| (key, setting(key))).collect()
    }

    pub fn url(&self, key: &str) -> String {
        format!("s3://{}/{key}", self.name)
    }

    pub fn put(&self, key: &str, bytes: impl AsRef<[u8]>) {
        self.put_as_upload(key, bytes, None);
    }

    /// `tag` marks the object as the result of that upload of MapJob's.
    pub fn put_as_upload(&self, key: &str, bytes: impl AsRef<[u8]>, tag: Option<&str>) {
        let request = CLIENT.put_object().bucket(&self.name).key(key).body(bytes.as_ref().to_vec().into());
        wait(request.set_metadata(tag.map(|tag| [("mapjob-upload".into(), tag.into())].into())).send()).unwrap();
    }

    #[track_caller]
    pub fn get(&self, key: &str) -> Vec<u8> {
        self.try_get(key).unwrap_or_else(|| panic!("{} does not exist", self.url(key)))
    }

    pub fn try_get(&self, key: &str) -> Option<Vec<u8>> {
        match wait(CLIENT.get_object().bucket(&self.name).key(key).send()) {
            Err(error) if error.as_service_error().is_some_and(|error| error.is_no_such_key()) => None,
            object => Some(wait(object.unwrap().body.collect()).unwrap().to_vec()),
        }
    }

    pub fn content_type(&self, key: &str) -> String {
        wait(CLIENT.head_object().bucket(&self.name).key(key).send()).unwrap().content_type.unwrap_or_default()
    }

    pub fn delete(&self, key: &str) {
        wait(CLIENT.delete_object().bucket(&self.name).key(key).send()).unwrap();
    }

    /// The whole keys that start with `prefix`, sorted.
    pub fn keys(&self, prefix: &str) -> Vec<String> {
        let pages = CLIENT.list_objects_v2().bucket(&self.name).prefix(prefix).into_paginator().send();
        let objects = wait(pages.try_collect()).unwrap().into_iter().flat_map(|page| page.contents.unwrap_or_default());
        let mut keys: Vec<_> = objects.map(|object| object.key.unwrap()).collect();
        keys.sort();
        keys
    }

    /// The `part-*` objects of the folder `prefix`, joined in the order of their names.
    pub fn parts(&self, prefix: &str) -> Vec<u8> {
        let keys = self.keys(prefix).into_iter();
        let parts = keys.filter(|key| is_part(key[prefix.len()..].trim_start_matches('/')));
        parts.flat_map(|key| self.get(&key)).collect()
    }

    /// Begins a multipart upload, and leaves it open.
    pub fn begin_upload(&self, key: &str) {
        wait(CLIENT.create_multipart_upload().bucket(&self.name).key(key).send()).unwrap();
    }

    /// Aborts the unfinished uploads of a key, as a store does that expires them.
    pub fn expire_uploads(&self, key: &str) {
        let listing = wait(CLIENT.list_multipart_uploads().bucket(&self.name).prefix(key).send()).unwrap();
        for upload in listing.uploads.unwrap_or_default() {
            let request = CLIENT.abort_multipart_upload().bucket(&self.name).key(key);
            wait(request.set_upload_id(upload.upload_id).send()).unwrap();
        }
    }

    /// The keys of multipart uploads that were neither completed nor aborted.
    pub fn unfinished_uploads(&self) -> Vec<String> {
        let list = |key: Option<String>| {
            let listing = wait(CLIENT.list_multipart_uploads().bucket(&self.name).set_prefix(key).send()).unwrap();
            listing.uploads.unwrap_or_default().into_iter().map(|upload| upload.key.unwrap())
        };
        // With no key, MinIO lists the uploads of every bucket.
        list(None).collect::<BTreeSet<_>>().into_iter().flat_map(|key| list(Some(key))).collect()
    }
}

fn remove(bucket: &str) {
    // MinIO's own header, which removes a bucket with all that it holds.
    let request = CLIENT.delete_bucket().bucket(bucket).customize();
    let request = request.mutate_request(|http| drop(http.headers_mut().insert("x-minio-force-delete", "true")));
    wait(request.send()).ok();
}

impl Drop for Bucket {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            remove(&self.name);
        }
        TAKEN.lock().unwrap().remove(&self.name);
    }
}
