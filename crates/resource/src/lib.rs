//! The MapJob and CronMapJob custom resources: their Rust types, their definitions and their schema for editors.

mod cron;
mod definition;
mod fixed;
mod job;
pub mod names;
mod schedule;

pub use cron::{CRON_KIND, cron_name, cron_resource, cron_uid, mark_as_catch_up, scheduled_job, triggered_job};
pub use definition::{CRON_CRD_NAME, crd, cron_crd, cron_editor_schema, editor_schema};
pub use fixed::is_fixed;
pub use job::MapJob;
pub use schedule::Schedule;
