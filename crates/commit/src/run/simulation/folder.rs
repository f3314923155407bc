//! A folder of a simulated bucket, as one actor reaches it.

use std::io::{self, Read, Write};
use std::ops::Range;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use mapjob_connectors::{self as connectors, Deletion, Fill, Listed, Staged, Store, Upload, Visit};
use mapjob_model::Result;
use mapjob_model::task::JobId;

use super::network::{MANIFEST, Manifest, Network, Object, State, Unfinished};
use crate::ledger::Owner;
use crate::output::Folders;

pub const OUTPUT: &str = "out/";
pub const BAD_RECORDS: &str = "bad/";

#[derive(Clone)]
pub struct Folder {
    pub network: Arc<Network>,
    pub root: &'static str,
    pub job: JobId,
    /// An attempt's epoch. A coordinator has 0.
    pub epoch: u64,
}

/// The last owner that was `job`, or an earlier rerun of it.
fn last_owner(state: &State, job: &JobId) -> Option<Arc<Owner>> {
    state.owners().find(|owner| owner.job.uid == job.uid && owner.job.rerun <= job.rerun)
}

impl Folder {
    /// Gives a request its whole key, and has it printed if the schedule is traced.
    fn request<T, F: FnOnce(&mut State, String) -> T + Clone + Send + 'static>(
        &self,
        verb: &'static str,
        key: &str,
        act: F,
    ) -> impl FnOnce(&mut State) -> T + Clone + Send + use<T, F> {
        let (key, job, epoch) = (format!("{}{key}", self.root), self.job.clone(), self.epoch);
        move |state: &mut State| {
            if state.is_traced {
                println!("job {} rerun {} ticket {epoch}: {verb} {key}", job.uid, job.rerun);
            }
            act(state, key)
        }
    }

    async fn send<T: 'static>(
        &self,
        verb: &'static str,
        key: &str,
        act: impl FnOnce(&mut State, String) -> T + Clone + Send + 'static,
    ) -> Result<T> {
        Ok(self.network.send(self.request(verb, key, act)).await?.0)
    }

    fn begin_upload(&self, state: &mut State, key: &str, bytes: Bytes) -> Staged {
        state.uploads_begun += 1;
        let (id, size) = (state.uploads_begun.to_string(), bytes.len() as u64);
        state.uploads.insert(id.clone(), Unfinished { key: format!("{}{key}", self.root), bytes, epoch: self.epoch });
        Staged { key: key.into(), size, upload: id.clone(), tag: id, etags: Vec::new() }
    }
}

#[async_trait]
impl Folders for Folder {
    async fn open(&self, _: &str) -> Result<Arc<dyn Store>> {
        Ok(Arc::new(Self { root: BAD_RECORDS, ..self.clone() }))
    }
}

#[async_trait]
impl Store for Folder {
    fn url(&self, key: &str) -> String {
        format!("s3://memory/{}{key}", self.root)
    }

    async fn region(&self) -> Option<String> {
        None
    }

    async fn list(&self, prefix: &str, visit: Visit<'_>) -> Result<()> {
        let root = self.root.len();
        let list = move |state: &mut State, prefix: String| -> Vec<_> {
            let below = state.objects.range(prefix.clone()..).take_while(|(key, _)| key.starts_with(&prefix));
            below.map(|(key, object)| listed(&key[root..], object)).collect()
        };
        for object in self.send("list", prefix, list).await? {
            if visit(Listed::Object(object)).is_break() {
                break;
            }
        }
        Ok(())
    }

    async fn head(&self, key: &str) -> Result<Option<connectors::Object>> {
        Ok(self
            .send("head", key, |state, key| state.objects.get(&key).cloned())
            .await?
            .map(|object| listed(key, &object)))
    }

    async fn get(&self, key: &str) -> Result<Option<Bytes>> {
        self.send("get", key, |state, key| state.objects.get(&key).map(|object| object.bytes.clone())).await
    }

    async fn put(&self, key: &str, bytes: Bytes) -> Result<()> {
        let put = move |state: &mut State, key: String| {
            if !(state.forgets_removals && key.contains("/removals/")) {
                state.objects.insert(key, Object { bytes, ..Object::default() });
            }
        };
        self.send("put", key, put).await
    }

    async fn put_new(&self, key: &str, bytes: Bytes) -> Result<bool> {
        let put = move |state: &mut State, key: String| {
            let is_new = !state.objects.contains_key(&key);
            state.objects.entry(key).or_insert(Object { bytes, ..Object::default() });
            is_new
        };
        self.send("put", key, put).await
    }

    async fn delete(&self, key: &str) -> Result<()> {
        self.remove(key).await.map(drop)
    }

    async fn remove(&self, name: &str) -> Result<Deletion> {
        let (key, job) = (format!("{}{name}", self.root), self.job.clone());
        if key.starts_with("out/whole-") {
            let mut state = self.network.state();
            if !last_owner(&state, &job).is_some_and(|owner| owner.closed) && !state.has_staged() {
                state.misdeed = Some(format!("{key} was deleted by a job that was to write it"));
            }
            state.deleted.insert(key.clone());
        }
        if key.starts_with("out/made-") {
            self.network.state().deleted.insert(key);
        }
        let delete = |state: &mut State, key: String| {
            state.may_lack_manifest |= key == MANIFEST;
            state.version += u64::from(state.objects.remove(&key).is_some_and(|object| !object.tag.is_empty()));
        };
        let ((), was_repeated) = self.network.send(self.request("delete", name, delete)).await?;
        Ok(if was_repeated { Deletion::MayRecur } else { Deletion::Answered })
    }

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Buffer { folder: self.clone(), key: key.into(), bytes: Vec::new() }))
    }

    async fn stage(&self, key: &str, fill: Fill) -> Result<Staged> {
        let mut bytes = Vec::new();
        fill(&mut bytes)?;
        let (folder, key) = (self.clone(), key.to_owned());
        Ok(self.network.send(move |state| folder.begin_upload(state, &key, bytes.into())).await?.0)
    }

    async fn publish(&self, staged: &Staged) -> Result<bool> {
        let id = staged.upload.clone();
        let complete = move |state: &mut State, key: String| {
            let Some(upload) = state.uploads.remove(&id) else { return false };
            let is_manifest = key == MANIFEST;
            state.objects.insert(key, Object { bytes: upload.bytes.clone(), tag: id });
            if is_manifest {
                state.manifests.push(Manifest { bytes: upload.bytes, outputs: state.outputs() });
                state.may_lack_manifest = false;
            }
            state.version += 1;
            true
        };
        Ok(self.send("complete", &staged.key, complete).await? || self.is_published(staged).await?)
    }

    async fn is_published(&self, staged: &Staged) -> Result<bool> {
        let tag = staged.tag.clone();
        self.send("head", &staged.key, move |state, key| {
            state.objects.get(&key).is_some_and(|object| object.tag == tag)
        })
        .await
    }

    async fn is_staged(&self, staged: &Staged) -> Result<bool> {
        let id = staged.upload.clone();
        self.send("list parts", &staged.key, move |state, _| state.uploads.contains_key(&id)).await
    }

    async fn abort(&self, staged: &Staged) -> Result<()> {
        let (id, job) = (staged.upload.clone(), self.job.clone());
        let abort = move |state: &mut State, key: String| {
            let Some(upload) = state.uploads.remove(&id) else { return };
            // An incremental job that once had the output may come to follow a later run, and then closes that one.
            // So may any job conclude or discard a staged run.
            if state.input.is_empty()
                && !state.has_staged()
                && last_owner(state, &job).is_some_and(|owner| owner.epoch < upload.epoch)
            {
                state.misdeed = Some(format!("a later job's upload of {key} was aborted"));
            }
        };
        self.send("abort", &staged.key, abort).await
    }

    async fn unfinished(&self, prefix: &str) -> Result<Vec<Staged>> {
        let root = self.root.len();
        let list = move |state: &mut State, prefix: String| -> Vec<_> {
            let below = state.uploads.iter().filter(|(_, upload)| upload.key.starts_with(&prefix));
            below.map(|(id, upload)| Staged::unfinished(upload.key[root..].into(), id.clone())).collect()
        };
        self.send("list uploads", prefix, list).await
    }

    fn open(&self, _: &connectors::Object, _: Range<u64>) -> Result<Box<dyn Read + Send>> {
        unreachable!("the commit reads no input")
    }

    async fn fetch(&self, _: &connectors::Object) -> Result<Bytes> {
        unreachable!("the commit reads no input")
    }
}

fn listed(key: &str, object: &Object) -> connectors::Object {
    connectors::Object {
        key: key.into(),
        size: object.bytes.len() as u64,
        etag: object.tag.clone(),
        may_be_archived: false,
    }
}

struct Buffer {
    folder: Folder,
    key: String,
    bytes: Vec<u8>,
}

impl Write for Buffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Upload for Buffer {
    fn finish(&mut self) -> Result<Staged> {
        Ok(self.folder.begin_upload(
            &mut self.folder.network.state(),
            &self.key,
            std::mem::take(&mut self.bytes).into(),
        ))
    }
}
