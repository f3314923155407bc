//! What the incremental runs into one output have mapped and written, kept in its ledger.

mod author;
mod codec_endings;
mod done;
mod order;
mod pages;
mod record;
mod sorted_map;

pub use self::author::Author;
pub use self::codec_endings::{CODEC_ENDINGS, without_codec_ending};
pub use self::done::{Done, IncrementalInput};
#[cfg(feature = "databases")]
pub use self::order::Place;
pub use self::order::{Overtaken, pieces_of_gaps, put_gaps_first};
pub use self::pages::{Pages, epoch_of};
pub use self::record::{History, MappedFile, OutputFile};
pub use self::sorted_map::{Kind, SortedMap, entries_of};
