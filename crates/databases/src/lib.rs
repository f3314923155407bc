//! Tables in and out: PostgreSQL, MySQL and MariaDB.
//!
//! Between the two halves of this crate a value is its engine's own text, in a form that session settings fix. So
//! `postgres` and `mysql` hold only connections, catalogs and errors, while `input`, `output` and `values` serve both.

mod address;
mod backend;
mod catalog;
mod connect;
mod create;
mod database;
mod dialect;
mod failure;
mod fragment;
mod input;
mod lineage;
mod locks;
mod mysql;
mod output;
mod postgres;
mod reply;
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
