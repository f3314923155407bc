//! What a built-in function can see beside its input and arguments.

use std::cell::OnceCell;

use super::search::Cache;
use crate::Host;
use crate::cells::{CellRules, Cells};
use crate::value::{Object, Value};

/// What one thread keeps from record to record.
pub(crate) struct Globals {
    /// `$ENV`.
    pub environment: Value<'static>,
    pub cells: CellRules,
    pub(super) searches: Cache,
    pub(super) zone: OnceCell<Option<jiff::tz::TimeZone>>,
}

impl Globals {
    pub fn new(environment: impl IntoIterator<Item = (String, String)>) -> Self {
        let environment: Object = environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self {
            environment: environment.into(),
            cells: CellRules::default(),
            searches: Cache::default(),
            zone: OnceCell::new(),
        }
    }
}

/// What a function can see beside its input and arguments.
pub(crate) struct Context<'a> {
    pub globals: &'a Globals,
    pub host: &'a dyn Host,
    /// The JSON that the cells come from. It is empty in a batch, where any string may be a part of the record.
    pub record: &'a str,
}

impl<'a> Context<'a> {
    #[inline]
    pub fn cells(&self) -> Cells<'a> {
        Cells { rules: &self.globals.cells, host: self.host, record: self.record }
    }
}
