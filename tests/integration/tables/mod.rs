//! Tables in and out, on real servers.

mod commits;
mod connections;
mod conversions;
mod creating;
mod direct;
mod examples;
mod given_ids;
mod hidden_input;
mod loading;
mod locks;
mod losses;
mod managed;
mod mysql_loads;
mod order;
mod own_table;
pub mod publishing;
mod reading;
pub mod relay;
mod repeats;
mod rights;
mod runs;
pub mod server;
pub mod snapshots;
mod splitting;
mod types;
