//! MySQL and MariaDB.

mod catalog;
mod creating;
mod cursors;
mod dialect;
mod failure;
mod link;
mod loading;
mod reading;
mod replication;
mod types;
mod unseen_keys;

#[cfg(test)]
pub(crate) use dialect::MYSQL;
pub(crate) use dialect::MySql;
