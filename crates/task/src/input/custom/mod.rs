//! `input.custom`: Hadoop's `InputFormat` as two calls of a program, `splits` and `read SPLIT`.

mod command;
mod listing;
mod printed;
mod reader;
mod serve;

use std::sync::Arc;

use async_trait::async_trait;
use mapjob_commit::{Done, Increment, IncrementalInput, Job, MappedFile};
use mapjob_formats::ReadOptions;
use mapjob_mapper::{InputFormat, Origin, Piece, Pieces, Plan, Reading};
use mapjob_model::spec::{CustomInput, FileInput};
use mapjob_model::status::{IncrementalStatus, ListedCounts};
use mapjob_model::{Error, InputSplit, Reason, Result};

use self::command::InputCommand;
use self::listing::Listing;
use self::reader::CommandReader;
pub use self::serve::{InputCall, answer};

pub(super) struct CustomInputFormat {
    job: Arc<Job>,
    command: Arc<InputCommand>,
    options: ReadOptions,
}

impl CustomInputFormat {
    pub fn new(job: Arc<Job>, custom: &CustomInput) -> Result<Self> {
        // What it prints is read as a file of that format is, in which only LF and CR LF end a line.
        let as_file = serde_json::json!({ "paths": [], "format": custom.format, "loneCr": "Text" });
        let as_file: FileInput = serde_json::from_value(as_file).map_err(std::io::Error::from)?;
        Ok(Self { command: Arc::new(InputCommand::new(&job, custom)?), options: ReadOptions::new(&as_file)?, job })
    }

    async fn list(&self) -> Result<Listing> {
        listing::list(&self.job.spec, self.command.launch(&["splits"])).await
    }

    fn no_splits(&self, consequence: &str) -> Error {
        let hint = match self.job.spec.input.custom.as_ref().map(|custom| custom.command.as_slice()) {
            Some([shell, flag, _]) if shell.ends_with("sh") && flag.ends_with('c') => {
                "; the shell takes the word after its script for $0, so add one to the command to get the call as $1"
            }
            _ => "",
        };
        Error::new(
            Reason::NoInput,
            format!("input.custom.command printed no split when it was called with `splits`{consequence}{hint}"),
        )
    }
}

#[async_trait]
impl InputFormat for CustomInputFormat {
    async fn splits(&self) -> Result<Plan> {
        let listing = self.list().await?;
        if listing.splits.is_empty() {
            return Err(self.no_splits(""));
        }
        Ok(Plan::from_source(if self.job.spec.input.limit.is_some() { listing.into_trial() } else { listing }))
    }

    fn open(&self, split: &InputSplit, reading: &Reading) -> Result<Pieces> {
        let listed = split.extent.listed().ok_or_else(|| split.of_another_input())?;
        let command = self.command.clone();
        let reading = reading.clone();
        let length = listed.length.unwrap_or(0);
        let options = if reading.expects_json { self.options.clone().expecting_json() } else { self.options.clone() };
        let options = options.keeping_nan(reading.keeps_nan);
        Ok(Box::new(std::iter::once(listed.split_json).chain(listed.more).map(move |json| {
            let reader = Box::new(CommandReader::open(command.launch(&["read", &json]), &json, &options, &reading)?);
            Ok(Piece { origin: Origin { source: json, start: 0, length }, reader })
        })))
    }
}

#[async_trait]
impl IncrementalInput for CustomInputFormat {
    async fn new_splits(&self, done: &Done) -> Result<(Plan, Increment)> {
        let mut listing = self.list().await?;
        if listing.splits.is_empty() && done.starts_over {
            return Err(self.no_splits(", so starting over would leave no output"));
        }
        let mut ids: Vec<_> =
            listing.splits.iter().enumerate().map(|(place, (split, _))| (split.id.as_str(), place)).collect();
        ids.sort_unstable();
        let (ids, places): (Vec<_>, Vec<_>) = ids.into_iter().unzip();
        let mut is_new = vec![true; ids.len()];
        done.look_up_inputs(&ids, |index, _: MappedFile| is_new[places[index]] = false).await?;
        let listed = is_new.len() as u64;
        let mut is_new = is_new.into_iter();
        listing.splits.retain(|_| is_new.next() == Some(true));
        let counts = ListedCounts { new: listing.splits.len() as u64, done: listed - listing.splits.len() as u64 };
        let status = IncrementalStatus { splits: Some(counts), ..IncrementalStatus::default() };
        Ok((Plan::from_source(listing), Increment { status, ..Increment::default() }))
    }
}
