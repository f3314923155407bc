//! The piece of a file that one reader reads.

use std::ops::Range;
use std::sync::Arc;

use crate::{CsvState, ReadOptions, Shape, Source};

#[derive(Clone)]
pub(crate) struct FileSplit<'a> {
    pub options: &'a ReadOptions,
    pub name: &'a str,
    pub source: Arc<dyn Source>,
    pub range: Range<u64>,
    /// That of CSV at the start of the range.
    pub state: CsvState,
    pub shape: Shape,
}
