//! Every test that needs a program or a server, in one binary.
//!
//! Only modules named `cluster*`, `chaos*` or `plugin*` need a kubelet, and `schema*` an API server.

mod any_input;
mod chains;
mod chaos;
mod cli;
mod cluster;
mod cluster_lab_chains;
mod cluster_lab_disks;
mod cluster_lab_examples;
mod cluster_lab_inputs;
mod cluster_lab_python;
mod cluster_lab_runner;
mod cluster_lab_services;
mod cluster_mappers;
mod cluster_outages;
mod cluster_scheduling;
mod cluster_tables;
mod commit;
mod csv_layouts;
mod datasets;
mod examples;
mod formats;
mod hints;
mod incremental;
mod json_input;
mod late_requests;
mod library;
mod listing;
mod mappers;
mod outages;
mod persistent;
mod planning;
mod plugin;
mod publishing;
mod python;
mod resume;
mod s3;
mod scheduling;
mod schema;
mod secrets;
mod services;
mod store_settings;
mod stored;
pub mod support;
pub mod tables;
mod workflows;
