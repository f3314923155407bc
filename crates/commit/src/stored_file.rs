//! One version of an input file, as readers take it.

mod first_records;

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use mapjob_connectors::{Object, Store};
use mapjob_formats::Source;
use mapjob_model::Result;

pub use self::first_records::FirstRecords;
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

    /// The file that is at `url` now. One that the job can no longer reach counts as gone, as when its bucket was deleted
    /// after a move.
    pub async fn find(stores: &Stores, url: &str) -> Result<Option<Self>> {
        let head = async {
            let (store, location) = stores.root(url).await?;
            store.head(location.key).await.map(|found| found.map(|object| Self { store, object }))
        };
        match head.await {
            Err(error) if error.is_transient() => Err(error),
            found => Ok(found.ok().flatten()),
        }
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
