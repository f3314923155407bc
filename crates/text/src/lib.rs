//! Printers and scanners that file formats, databases and jq share. A printer appends to a buffer, and allocates nothing else.

pub mod ascii;
pub mod json;
mod key_cache;
pub mod scan;
pub mod time;

pub use key_cache::KeyCache;
