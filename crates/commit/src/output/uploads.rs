//! Files that are uploaded first, and made visible later.

use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use mapjob_connectors::{Deletion, Staged, Store, Upload};
use mapjob_mapper::internal::lock;
use mapjob_model::{Reason, Result};

use crate::ledger::Slot;

/// Requests that one commit has under way.
pub const AT_ONCE: usize = 16;
/// Requests that a publication or a removal has under way, since readers wait for it.
pub const IN_BULK: usize = 64;

/// The next slots, until they name so many `files`. A slot may name thousands.
pub async fn next_batch(slots: &mut BoxStream<'_, Result<Slot>>, files: usize) -> Result<Vec<Slot>> {
    let mut batch = Vec::new();
    let mut named = 0;
    while named < files
        && let Some(slot) = slots.try_next().await?
    {
        named += slot.files.len().max(1);
        batch.push(slot);
    }
    Ok(batch)
}

/// Some uploads, each with its folder.
#[derive(Clone, Default)]
pub struct Uploads(pub Vec<(Arc<dyn Store>, Staged)>);

impl Uploads {
    pub fn in_folder(store: &Arc<dyn Store>, files: impl IntoIterator<Item = Staged>) -> Self {
        Self(files.into_iter().map(|file| (store.clone(), file)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Parts them into those that are visible and those that are not.
    pub async fn by_visibility(self) -> Result<(Self, Self)> {
        let answers = self.each(AT_ONCE, |store, file| async move { store.is_published(&file).await }).await?;
        let (mut visible, mut others) = (Self::default(), Self::default());
        for (upload, is_visible) in self.0.into_iter().zip(answers) {
            if is_visible { visible.0.push(upload) } else { others.0.push(upload) }
        }
        Ok((visible, others))
    }

    /// Whether each still waits, or has been published.
    pub async fn are_intact(&self) -> Result<bool> {
        let is_intact = |store: Arc<dyn Store>, file| async move {
            Ok(store.is_staged(&file).await? || store.is_published(&file).await?)
        };
        Ok(!self.each(AT_ONCE, is_intact).await?.contains(&false))
    }

    /// False if one of them is gone.
    pub async fn publish(&self, at_once: usize) -> Result<bool> {
        Ok(!self.each(at_once, |store, file| async move { store.publish(&file).await }).await?.contains(&false))
    }

    pub async fn abort(&self) -> Result<()> {
        self.each(AT_ONCE, |store, file| async move { store.abort(&file).await }).await.map(drop)
    }

    /// Deletes whatever has their names.
    pub async fn delete(&self) -> Result<Deletion> {
        let answers = self.each(IN_BULK, |store, file| async move { store.remove(&file.key).await }).await?;
        Ok(if answers.contains(&Deletion::MayRecur) { Deletion::MayRecur } else { Deletion::Answered })
    }

    async fn each<T, F: Future<Output = Result<T>>>(
        &self,
        at_once: usize,
        request: fn(Arc<dyn Store>, Staged) -> F,
    ) -> Result<Vec<T>> {
        let ask = |place: usize| request(self.0[place].0.clone(), self.0[place].1.clone());
        futures::stream::iter(0..self.0.len()).map(ask).buffered(at_once).try_collect().await
    }
}

/// For listing and aborting unfinished uploads, which a store or a policy may not allow.
pub fn where_allowed<T: Default>(answer: Result<T>) -> Result<T> {
    match answer {
        Err(error) if matches!(error.reason, Reason::AccessDenied | Reason::UnsupportedStore) => {
            tracing::warn!(%error, "unfinished uploads may be left; a lifecycle rule can remove them");
            Ok(T::default())
        }
        other => other,
    }
}

/// An upload that one party writes and another finishes. Until it is given one, it discards what it gets.
#[derive(Clone, Default)]
pub struct SharedUpload(Arc<Mutex<Option<Box<dyn Upload>>>>);

impl SharedUpload {
    pub fn begin(&self, upload: Box<dyn Upload>) {
        *lock(&self.0) = Some(upload);
    }

    pub fn finish(&self) -> Result<Option<Staged>> {
        lock(&self.0).take().map(|mut upload| upload.finish()).transpose()
    }
}

impl Write for SharedUpload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).as_mut().map_or(Ok(bytes.len()), |upload| upload.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Copies a whole file, in large steps.
pub fn copy_all(from: &mut dyn Read, mut to: impl Write) -> io::Result<u64> {
    io::copy(&mut io::BufReader::with_capacity(256 << 10, from), &mut to)
}
