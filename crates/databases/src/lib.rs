//! Tables in and out: PostgreSQL, MySQL and MariaDB.
//!
//! Between the two halves of this crate a value is its engine's own text, in a form that session settings fix. So
//! `input`, `output` and `values` serve every engine. An engine's module has its `Dialect` and implements the traits of
//! `adapter`, and `engines` lists it.

mod adapter;
mod address;
mod backend;
mod binary_copy;
mod catalog;
mod connect;
mod create;
mod database;
mod dialect;
mod engines;
mod failure;
mod fragment;
mod input;
mod lineage;
mod locks;
mod mysql;
mod output;
mod postgres;
mod protocol;
mod sequence;
mod session;
mod sql_type;
mod table;
mod values;
mod watch;

pub use create::{NewTable, TableDesign};
pub use database::Database;
pub use input::{
    Overlap, Snapshot, TableIncrement, TablePlan, design_of, open_reader, plan, plan_increment, recut, resolved_name,
    updates_in_place,
};
pub use output::{Commit, Gaps, Publication, Removal, StagedRun, StagedSplit, TableName, TableOutput, TableWriter};
