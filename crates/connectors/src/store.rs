use std::io::{self, Read, Write};
use std::ops::{ControlFlow, Range};

use async_trait::async_trait;
use bytes::Bytes;
use mapjob_model::{Error, Reason, Result};
use serde::{Deserialize, Serialize};

/// One version of an object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Object {
    pub key: String,
    pub size: u64,
    pub etag: String,
    /// Whether its storage class is one whose objects must be restored before they can be read.
    pub may_be_archived: bool,
}

/// An entry of a listing.
#[derive(Debug)]
pub enum Listed {
    Object(Object),
    /// A local folder, which is entered only if the visitor answers `Continue(true)`.
    Folder(String),
}

/// The keys of a local listing that are neither plain files nor plain folders.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Irregular {
    /// Symbolic links, which are visited as what they lead to.
    pub links: Vec<String>,
    /// Pipes, sockets and devices, which are not visited.
    pub special: Vec<String>,
}

pub type Visit<'a> = &'a mut (dyn FnMut(Listed) -> ControlFlow<(), bool> + Send);

/// An object that is wholly uploaded and not yet visible. Anyone who holds this can publish it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Staged {
    pub key: String,
    pub size: u64,
    /// The multipart upload's id, or the staging file's name.
    pub upload: String,
    /// Tells the published object from any other of the same key.
    pub tag: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub etags: Vec<String>,
}

impl Staged {
    /// An upload that a listing showed. It can be aborted, and not published.
    pub fn unfinished(key: String, upload: String) -> Self {
        Self { key, size: 0, upload, tag: String::new(), etags: Vec::new() }
    }

    /// A file of which only the name is known.
    pub fn named(key: String) -> Self {
        Self::unfinished(key, String::new())
    }
}

/// What is known of the requests that deleted an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deletion {
    /// The store answered each of them.
    Answered,
    /// One was given up on. It may still arrive, and remove a later object of that name.
    MayRecur,
}

/// Writes an object's contents. It may block.
pub type Fill = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + Send>;

/// A blocking writer of one invisible object. Dropped unfinished, it leaves nothing behind.
pub trait Upload: Write + Send {
    fn finish(&mut self) -> Result<Staged>;
}

/// A folder of objects. Keys are relative to it. Passing faults are retried inside.
#[async_trait]
pub trait Store: Send + Sync {
    /// The object's full name.
    fn url(&self, key: &str) -> String;

    /// The region that holds the data, if the store tells.
    async fn region(&self) -> Option<String>;

    /// Visits every object whose key starts with `prefix`, in no promised order.
    async fn list(&self, prefix: &str, visit: Visit<'_>) -> Result<()>;

    async fn head(&self, key: &str) -> Result<Option<Object>>;

    /// A blocking reader from `range.start` to the end, which fetches `range` ahead.
    /// It fails with `InputChanged` unless the object is still that version.
    fn open(&self, object: &Object, range: Range<u64>) -> Result<Box<dyn Read + Send>>;

    /// The whole of a small object, on the same condition.
    async fn fetch(&self, object: &Object) -> Result<Bytes>;

    async fn get(&self, key: &str) -> Result<Option<Bytes>>;

    async fn put(&self, key: &str, value: Bytes) -> Result<()>;

    /// Writes unless the key exists. False may also mean that an earlier try of this very call succeeded.
    async fn put_new(&self, key: &str, value: Bytes) -> Result<bool>;

    async fn delete(&self, key: &str) -> Result<()>;

    fn upload(&self, key: &str) -> Result<Box<dyn Upload>>;

    /// Makes the object visible, at once and whole. False if its upload is gone and the object is not there.
    async fn publish(&self, staged: &Staged) -> Result<bool>;

    async fn is_published(&self, staged: &Staged) -> Result<bool>;

    /// Whether the object says of itself that it was staged and published, as only a MapJob's files are.
    async fn was_staged(&self, _key: &str) -> Result<bool> {
        Ok(false)
    }

    /// Whether the upload still waits to be published. A store may expire it.
    async fn is_staged(&self, staged: &Staged) -> Result<bool>;

    /// After this, `staged` can no longer become visible.
    async fn abort(&self, staged: &Staged) -> Result<()>;

    /// The uploads that are neither published nor aborted, and whose key starts with `prefix`.
    async fn unfinished(&self, _prefix: &str) -> Result<Vec<Staged>> {
        Err(Error::new(Reason::UnsupportedStore, format!("{} cannot list unfinished uploads", self.url(""))))
    }

    /// Whether [`Self::unfinished`] also lists the uploads of other programs.
    fn lists_foreign_uploads(&self) -> bool {
        true
    }

    /// As [`Self::delete`], and tells whether a request may still be on its way.
    async fn remove(&self, key: &str) -> Result<Deletion> {
        self.delete(key).await.map(|()| Deletion::Answered)
    }

    /// Uploads a whole object, and leaves it invisible.
    async fn stage(&self, key: &str, fill: Fill) -> Result<Staged> {
        let mut upload = self.upload(key)?;
        let write = move || {
            fill(&mut upload)?;
            upload.finish()
        };
        tokio::task::spawn_blocking(write).await.map_err(io::Error::other)?
    }

    async fn keys(&self, prefix: &str) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.list(prefix, &mut |entry| note_key(entry, &mut keys, usize::MAX)).await?;
        keys.sort_unstable();
        Ok(keys)
    }

    /// As [`Self::list`], and tells what it met that only a local file system has.
    async fn list_with_irregular(&self, prefix: &str, visit: Visit<'_>) -> Result<Irregular> {
        self.list(prefix, visit).await.map(|()| Irregular::default())
    }

    /// Up to `limit` of the keys that start with `prefix`, at the cost of about one request.
    async fn first_keys(&self, prefix: &str, limit: usize) -> Result<Vec<String>> {
        let mut keys = Vec::new();
        self.list(prefix, &mut |entry| note_key(entry, &mut keys, limit)).await?;
        Ok(keys)
    }

    /// The keys of the folders directly in `folder`, if one small request tells them all.
    async fn few_folders(&self, _folder: &str) -> Result<Option<Vec<String>>> {
        Ok(None)
    }

    /// Whether the folder `key`, which ends with a slash, exists.
    async fn has_folder(&self, key: &str) -> Result<bool> {
        Ok(!self.first_keys(key, 1).await?.is_empty())
    }
}

/// Ends the listing once there are `limit` keys.
pub(crate) fn note_key(entry: Listed, keys: &mut Vec<String>, limit: usize) -> ControlFlow<(), bool> {
    if let Listed::Object(object) = entry {
        keys.push(object.key);
    }
    if keys.len() < limit { ControlFlow::Continue(true) } else { ControlFlow::Break(()) }
}

pub(crate) fn input_changed(url: &str, how: &str) -> Error {
    let message = format!("{url} {how} after the job was planned; let the input settle, then run the job anew");
    Error::new(Reason::InputChanged, message)
}

pub(crate) fn random_tag() -> String {
    format!("{:032x}", fastrand::u128(..))
}
