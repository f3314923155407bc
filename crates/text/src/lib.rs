//! Printers and scanners that file formats, databases and jq share. A printer appends to a buffer, and allocates nothing else.

pub mod ascii;
pub mod json;
mod leads;
pub mod time;

pub use leads::Leads;
