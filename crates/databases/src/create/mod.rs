//! `create: true`: makes the output table, and adds the columns that it lacks.

mod design;
mod names;
mod rounding;
mod statement;
mod table;

pub(crate) use design::NewColumn;
pub use design::TableDesign;
pub(crate) use names::name_to_be;
pub(crate) use rounding::Rounding;
pub use table::NewTable;
