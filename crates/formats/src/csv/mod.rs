//! CSV, as RFC 4180 and spreadsheets write it.

mod dialect;
mod directives;
mod extra_rows;
mod figures;
mod first_rows;
mod header;
mod inspect;
mod layout;
mod quotes;
mod reader;
mod row;
mod sample;
mod scan;
mod shape;
mod words;
mod writer;

pub(crate) use self::dialect::{Dialect, check_separator};
pub(crate) use self::inspect::inspect_columns;
pub use self::inspect::{CsvLayout, inspect_csv, unproven_header};
pub(crate) use self::reader::CsvReader;
pub use self::scan::{CsvScan, CsvState, scan_csv};
pub(crate) use self::writer::CsvWriter;
