//! S3 and its clones.

mod client;
mod content_type;
mod credentials;
mod download;
mod fault;
mod folder;
mod request;
mod transport;
mod upload;

use std::io::Read;
use std::ops::{ControlFlow, Range};

use async_trait::async_trait;
use aws_sdk_s3::operation::list_objects_v2::ListObjectsV2Output;
use aws_sdk_s3::types::EncodingType;
use bytes::Bytes;
use mapjob_model::{Error, Reason, Result};

pub use self::client::Client;
use self::fault::Fault;
pub use self::folder::S3Store;
use self::folder::TAG;
use self::request::{QUICK, Tries};
use crate::store::note_key;
use crate::{Deletion, Listed, Object, Staged, Store, Upload, Visit};

/// The largest record of a ledger that is read. A job's owner can write there, and the operator reads it.
const MAX_RECORD: u64 = 32 << 20;

impl S3Store {
    async fn put_object(&self, key: &str, value: Bytes, only_new: bool) -> Result<bool> {
        let put = || {
            let request = self.client.sdk.put_object().bucket(&self.bucket).key(self.full_key(key));
            let request =
                request.set_server_side_encryption(self.encryption()).set_ssekms_key_id(self.client.kms_key_id.clone());
            request
                .set_content_md5(self.checksum(&value))
                .set_if_none_match(only_new.then(|| "*".into()))
                .body(value.clone().into())
                .send()
        };
        match self.send(QUICK, put).await {
            Err(Fault { status: Some(412), .. }) => Ok(false),
            other => other.map(|_| true).map_err(|fault| self.explain("writing", key, fault)),
        }
    }

    async fn list_pages(&self, prefix: &str, page_size: Option<i32>, visit: Visit<'_>) -> Result<()> {
        let request = self.client.sdk.list_objects_v2().bucket(&self.bucket).prefix(self.full_key(prefix));
        let request = request.encoding_type(EncodingType::Url).set_max_keys(page_size);
        let mut token = None;
        loop {
            let page = || async {
                self.read_page(request.clone().set_continuation_token(token.clone()).send().await?, token.as_deref())
            };
            let (objects, next) =
                self.send(QUICK, page).await.map_err(|fault| self.explain("listing", prefix, fault))?;
            if objects.into_iter().any(|object| visit(Listed::Object(object)).is_break()) || next.is_none() {
                return Ok(());
            }
            token = next;
        }
    }

    /// A page's objects and the token of the next. The SDK lets a damaged page pass for a short or last one.
    fn read_page(
        &self,
        page: ListObjectsV2Output,
        token: Option<&str>,
    ) -> Result<(Vec<Object>, Option<String>), Fault> {
        let damaged = || Fault::broken("the listing is damaged or incomplete");
        let next = match page.is_truncated.ok_or_else(damaged)? {
            true => Some(page.next_continuation_token.filter(|next| Some(&**next) != token).ok_or_else(damaged)?),
            false => None,
        };
        let contents = page.contents.unwrap_or_default();
        if page.key_count.is_some_and(|count| count as usize != contents.len()) {
            return Err(damaged());
        }
        let encoded = page.encoding_type == Some(EncodingType::Url);
        let object = |entry: aws_sdk_s3::types::Object| {
            let (key, etag) = (self.listed_key(&entry.key?, encoded)?, entry.e_tag.unwrap_or_default());
            let may_be_archived = entry.storage_class.is_some_and(|class| is_archive_class(class.as_str()));
            Some(Object {
                key,
                size: entry.size?.try_into().ok()?,
                etag: etag.trim_matches('"').into(),
                may_be_archived,
            })
        };
        Ok((contents.into_iter().map(object).collect::<Option<_>>().ok_or_else(damaged)?, next))
    }

    /// A listing's name for an object or a folder, as a key of this store.
    fn listed_key(&self, name: &str, is_encoded: bool) -> Option<String> {
        if !is_encoded {
            return name.strip_prefix(&self.root).map(Into::into);
        }
        let name = name.replace('+', " ");
        percent_encoding::percent_decode_str(&name).decode_utf8().ok()?.strip_prefix(&self.root).map(Into::into)
    }
}

fn is_archive_class(storage_class: &str) -> bool {
    matches!(storage_class, "GLACIER" | "DEEP_ARCHIVE")
}

#[async_trait]
impl Store for S3Store {
    fn url(&self, key: &str) -> String {
        self.full_name(key)
    }

    async fn region(&self) -> Option<String> {
        let head = self.send_once(QUICK, self.client.sdk.head_bucket().bucket(&self.bucket).send()).await;
        head.ok().and_then(|head| head.bucket_region).filter(|region| !region.is_empty()).or(self.client.region.clone())
    }

    async fn list(&self, prefix: &str, visit: Visit<'_>) -> Result<()> {
        self.list_pages(prefix, None, visit).await
    }

    async fn first_keys(&self, prefix: &str, limit: usize) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        let mut visit = |entry| match &entry {
            Listed::Object(object) if object.key.starts_with(prefix) => note_key(entry, &mut keys, limit),
            _ => ControlFlow::Break(()),
        };
        self.list_pages(prefix, limit.try_into().ok(), &mut visit).await?;
        Ok(keys)
    }

    async fn few_folders(&self, folder: &str) -> Result<Option<Vec<String>>> {
        let request = self.client.sdk.list_objects_v2().bucket(&self.bucket).prefix(self.full_key(folder));
        let request = request.delimiter("/").encoding_type(EncodingType::Url).max_keys(100);
        let page = self
            .send(QUICK, || request.clone().send())
            .await
            .map_err(|fault| self.explain("listing", folder, fault))?;
        let count = page.contents().len() + page.common_prefixes().len();
        if page.is_truncated != Some(false) || page.key_count.is_some_and(|stated| stated as usize != count) {
            return Ok(None);
        }
        let encoded = page.encoding_type == Some(EncodingType::Url);
        Ok(page.common_prefixes().iter().map(|entry| self.listed_key(entry.prefix()?, encoded)).collect())
    }

    async fn head(&self, key: &str) -> Result<Option<Object>> {
        Ok(self.head_object(key).await?.map(|head| Object {
            key: key.into(),
            size: head.content_length.unwrap_or_default() as u64,
            etag: head.e_tag().unwrap_or_default().trim_matches('"').into(),
            may_be_archived: head.storage_class().is_some_and(|class| is_archive_class(class.as_str())),
        }))
    }

    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        Ok(Box::new(download::Download::start(self.clone(), object.clone(), range)))
    }

    async fn fetch(&self, object: &Object) -> Result<Bytes> {
        self.read_range(object, 0..object.size, download::Buffer::default()).await.map(Bytes::from)
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        let get = || async {
            let answer = self.client.sdk.get_object().bucket(&self.bucket).key(self.full_key(key)).send().await?;
            if answer.content_length.is_none_or(|length| length as u64 > MAX_RECORD) {
                return Ok(None);
            }
            answer.body.collect().await.map(|body| Some(body.into_bytes())).map_err(|error| Fault::caused_by(&error))
        };
        match self.send(QUICK, get).await {
            Ok(None) => Err(Error::new(Reason::LedgerUnreadable, format!("{} is too large", self.full_name(key)))),
            Err(fault) if fault.is_absent() => Ok(None),
            other => other.map_err(|fault| self.explain("reading", key, fault)),
        }
    }

    async fn put(&self, key: &str, value: Bytes) -> Result<()> {
        self.put_object(key, value, false).await.map(drop)
    }

    async fn put_new(&self, key: &str, value: Bytes) -> Result<bool> {
        self.put_object(key, value, true).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.remove(key).await.map(drop)
    }

    async fn remove(&self, key: &str) -> Result<Deletion> {
        let request = self.client.sdk.delete_object().bucket(&self.bucket).key(self.full_key(key));
        let (mut tries, mut deletion) = (Tries::new(self), Deletion::Answered);
        loop {
            let fault = match self.send_once(QUICK, request.clone().send()).await {
                Err(fault) if !fault.is_absent() => fault,
                _ => return Ok(deletion),
            };
            // Any other failure may be a gateway's, while the store behind it is still at work.
            if !fault.is_slow_down() && !fault.refuses_keys() {
                deletion = Deletion::MayRecur;
            }
            tries.after(fault).await.map_err(|fault| self.explain("deleting", key, fault))?;
        }
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(upload::MultipartUpload::new(self.clone(), key)))
    }

    async fn publish(&self, staged: &Staged) -> Result<bool> {
        self.complete_upload(staged).await
    }

    async fn is_published(&self, staged: &Staged) -> Result<bool> {
        let head = self.head_object(&staged.key).await?;
        Ok(head.is_some_and(|head| head.metadata().and_then(|metadata| metadata.get(TAG)) == Some(&staged.tag)))
    }

    async fn was_staged(&self, key: &str) -> Result<bool> {
        let head = self.head_object(key).await?;
        Ok(head.is_some_and(|head| head.metadata().is_some_and(|metadata| metadata.contains_key(TAG))))
    }

    async fn is_staged(&self, staged: &Staged) -> Result<bool> {
        self.has_upload(staged).await
    }

    async fn abort(&self, staged: &Staged) -> Result<()> {
        self.abort_upload(&staged.key, &staged.upload).await
    }

    async fn unfinished(&self, prefix: &str) -> Result<Vec<Staged>> {
        self.unfinished_uploads(prefix).await
    }
}
