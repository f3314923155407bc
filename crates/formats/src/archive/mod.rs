//! The members of tar and zip archives, in the order in which they are stored.

mod content;
mod entries;
mod hard_links;
mod read_ahead;
mod sparse;
mod stream;
mod tar;
mod zip;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use mapjob_model::Result;

use self::entries::Entries;
pub use self::entries::{Member, MemberKind};
use self::hard_links::HardLinks;
use self::stream::Stream;
use crate::Source;
use crate::archive_name::is_zip;
use crate::error::{corrupt, naming};

/// Up to `length` bytes from the start of a tar, unpacked.
pub(crate) fn start_of_tar(source: Arc<dyn Source>, length: usize) -> Result<Vec<u8>> {
    let mut bytes = vec![0; length];
    let read = Stream::decompressed(source)?.read_most(&mut bytes)?;
    bytes.truncate(read);
    Ok(bytes)
}

pub struct Archive {
    name: String,
    source: Arc<dyn Source>,
    range: Range<u64>,
    scratch: PathBuf,
    entries: Box<dyn Entries>,
    hard_links: Option<HardLinks>,
}

impl Archive {
    /// Opens the members that start in `range`, whose ends are those of the file or of [`Member::start`]. It blocks.
    pub fn open(name: &str, source: Arc<dyn Source>, range: Range<u64>, scratch: PathBuf) -> Result<Self> {
        let entries: Result<Box<dyn Entries>> = match is_zip(name) {
            _ if source.size() == 0 => Err(corrupt("the archive has no bytes, so it may be cut off")),
            true => zip::Zip::open(source.clone(), range.clone()).map(|zip| Box::new(zip) as _),
            false => tar::Tar::open(source.clone(), range.clone()).map(|tar| Box::new(tar) as _),
        };
        let entries = entries.map_err(|error| naming(error, name))?;
        Ok(Self { name: name.into(), source, range, scratch, entries, hard_links: None })
    }

    /// The length below which a range costs more to open than to read. `None` if the archive cannot be cut.
    pub fn least_range(&self) -> Option<u64> {
        self.entries.least_range()
    }

    pub fn next_member(&mut self) -> Result<Option<Member>> {
        self.entries.next().map_err(|error| naming(error, &self.name))
    }

    /// `ARCHIVE!/PATH`.
    pub fn name_of(&self, member: &Member) -> String {
        format!("{}!/{}", self.name, member.path)
    }

    /// The latest member's bytes. A large one must be read from its start, and before the next member is asked for,
    /// unless it is asked for `in_any_order`, which copies it to scratch.
    pub fn source_of(&mut self, member: &Member, in_any_order: bool) -> Result<Arc<dyn Source>> {
        self.open_member(member, in_any_order).map_err(|error| naming(error, &self.name_of(member)))
    }

    fn open_member(&mut self, member: &Member, in_any_order: bool) -> Result<Arc<dyn Source>> {
        if !matches!(member.kind, MemberKind::HardLink(_)) {
            return content::source(self.entries.bytes()?, member.size, in_any_order.then_some(&self.scratch));
        }
        let links = match self.hard_links.take() {
            Some(links) => links,
            None => HardLinks::collect(&self.source, self.range.clone(), &self.scratch)?,
        };
        self.hard_links.insert(links).source_of(member)
    }
}
