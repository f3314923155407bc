//! Printers that file formats, databases and jq share. They append to a buffer, and allocate nothing else.

pub mod json;
pub mod time;
