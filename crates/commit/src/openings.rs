//! Reading the first records of a job's input files.

use std::io;
use std::sync::Arc;

use mapjob_formats::{Opening, ReadOptions, archive_name};
use mapjob_model::Result;
use mapjob_model::spec::{Format, MapJobSpec};
use tokio::sync::Semaphore;

use crate::filter::MemberFilter;
use crate::stored_file::{FirstRecords, StoredFile};

/// About the most that a reader of Parquet or of an archive holds of one file. Two such may be read at once.
const DECODED_BYTES: u32 = 32 << 20;

pub struct Openings {
    options: ReadOptions,
    /// Set if Parquet files and archives are known by the records in them, and not by their stored bytes.
    members: Option<Arc<MemberFilter>>,
    is_parquet: bool,
    room: Semaphore,
}

impl Openings {
    /// So many files are read at once. Each may need a decoder's memory.
    pub const AT_ONCE: usize = 32;

    /// `None` if the job's input has no files.
    pub fn of(spec: &MapJobSpec) -> Result<Option<Self>> {
        let Some(input) = &spec.input.files else { return Ok(None) };
        let members = MemberFilter::of(input)?;
        Ok(Some(Self {
            options: ReadOptions::new(input)?,
            // To decode a file's start costs little only beside loading all of it into a table.
            members: spec.output.contract().table.map(|_| Arc::new(members)),
            is_parquet: input.format == Format::Parquet,
            room: Semaphore::new(2 * DECODED_BYTES as usize),
        }))
    }

    /// `None` if the file has no records to give. One that cannot be read is left to fail as a split.
    pub async fn read(&self, file: StoredFile) -> Result<Option<FirstRecords>> {
        let url = file.store.url(&file.object.key);
        let members = self.members.clone().filter(|_| self.is_parquet || archive_name::is_archive(&url));
        let held = if members.is_some() { file.object.size.min(DECODED_BYTES.into()) as u32 } else { 0 };
        let _room = self.room.acquire_many(held).await.map_err(io::Error::other)?;
        let options = self.options.clone();
        let read = tokio::task::spawn_blocking(move || {
            let opening = match members {
                Some(members) => Opening::decode(&options, &url, Arc::new(file), &|path| members.has(&url, path)),
                None => Opening::read(&options, &url, Arc::new(file)),
            };
            opening.map(|opening| opening.as_ref().map(FirstRecords::of))
        });
        read.await.map_err(io::Error::other)?.or_else(|error| if error.is_transient() { Err(error) } else { Ok(None) })
    }
}
