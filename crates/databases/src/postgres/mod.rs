//! PostgreSQL. All work happens inside transactions and sets nothing for the session, so a pooler may stand between.

mod catalog;
mod creating;
mod cursors;
mod dialect;
mod failure;
mod link;
mod loading;
mod reading;
mod tls;

#[cfg(test)]
pub(crate) use dialect::POSTGRES;
pub(crate) use dialect::Postgres;
