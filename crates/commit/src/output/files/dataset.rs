//! The files of a split under `partitionBy` or `maxFileSize`.

use std::io::Write;
use std::sync::Mutex;

use mapjob_connectors::{Staged, Store};
use mapjob_formats::{DatasetFile, DatasetFiles};
use mapjob_mapper::internal::lock;
use mapjob_model::Result;
use tokio::runtime::Handle;

use crate::output::counted::{Counted, OutputMeter};
use crate::output::names::dataset_name;
use crate::output::uploads::SharedUpload;

pub struct DatasetUploads<'a> {
    folder: &'a dyn Store,
    number: &'a str,
    extension: String,
    meter: OutputMeter,
    runtime: Handle,
    finished: Mutex<Vec<(Staged, u64)>>,
}

impl<'a> DatasetUploads<'a> {
    pub fn new(folder: &'a dyn Store, number: &'a str, extension: String, meter: OutputMeter) -> Self {
        Self { folder, number, extension, meter, runtime: Handle::current(), finished: Mutex::default() }
    }

    /// The files in the order of their names, and the number of records in each.
    pub fn take(&self) -> (Vec<Staged>, Vec<u64>) {
        let mut finished = std::mem::take(&mut *lock(&self.finished));
        finished.sort_by(|a, b| a.0.key.cmp(&b.0.key));
        finished.into_iter().unzip()
    }
}

impl DatasetFiles for DatasetUploads<'_> {
    fn create(&self, folder: &str, piece: Option<u32>) -> Result<(Box<dyn Write + Send>, DatasetFile<'_>)> {
        self.meter.reporter.check()?;
        let (_entered, upload) = (self.runtime.enter(), SharedUpload::default());
        upload.begin(self.folder.upload(&dataset_name(folder, self.number, piece, &self.extension))?);
        let sink = Box::new(Counted { inner: upload.clone(), meter: self.meter.clone() });
        let finish = move |records| {
            let staged = upload.finish()?;
            lock(&self.finished).extend(staged.map(|staged| (staged, records)));
            self.meter.reporter.progress();
            Ok(())
        };
        Ok((sink, Box::new(finish)))
    }
}
