//! One version of an input file, as readers take it.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use mapjob_connectors::{Object, Store};
use mapjob_formats::{Opening, ReadOptions, Source};
use mapjob_model::Result;

use crate::stores::Stores;

pub struct StoredFile {
    pub store: Arc<dyn Store>,
    pub object: Object,
}

impl StoredFile {
    pub async fn at(stores: &Stores, url: &str, size: u64, etag: &str) -> Result<Self> {
        let (store, location) = stores.root(url).await?;
        Ok(Self { store, object: Object { key: location.key.into(), size, etag: etag.into(), may_be_archived: false } })
    }

    /// `None` if the file has no records to give. One that cannot be read is left to fail as a split.
    pub async fn opening(self, options: ReadOptions) -> Result<Option<Opening>> {
        let url = self.store.url(&self.object.key);
        let read = tokio::task::spawn_blocking(move || Opening::read(&options, &url, Arc::new(self)));
        read.await.map_err(io::Error::other)?.or_else(|error| if error.is_transient() { Err(error) } else { Ok(None) })
    }
}

impl Source for StoredFile {
    fn size(&self) -> u64 {
        self.object.size
    }

    fn open(&self, range: Range<u64>) -> Result<Box<dyn Read + Send>> {
        self.store.open(&self.object, range)
    }
}
