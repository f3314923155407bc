//! PostgreSQL. All work happens inside transactions and sets nothing for the session, so a pooler may stand between.

pub(crate) mod binary;
mod catalog;
pub(crate) mod encode;
mod failure;
mod link;
mod tls;

pub(crate) use catalog::{MONEY, columns, table};
pub(crate) use link::{Field, Link};

/// Starts a COPY into a user's table, so that another session can tell whose transaction holds its locks.
pub(crate) const DIRECT_COPY: &str = "/* MapJob's split */ COPY";

/// Words for the transaction of a row of `pg_stat_activity`.
pub(crate) const OPEN_TRANSACTION: &str = "concat('the open transaction of process ', pid, ' (user ', usename, \
    ', application ' || nullif(application_name, ''), ', open since ' || date_trunc('second', xact_start), ')')";

/// Fixes the text of values, and lifts the timeouts that would take a slow mapper for a forgotten session.
/// The last two exist only in later versions. The connection check stops a query whose client is gone; without it,
/// the query runs until it has something to send.
pub(crate) const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; \
    SET LOCAL IntervalStyle = 'iso_8601'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; \
    SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on; SET LOCAL statement_timeout = 0; \
    SET LOCAL idle_in_transaction_session_timeout = 0; \
    SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) <> '0'; \
    SELECT set_config('client_connection_check_interval', '1s', true) \
    WHERE current_setting('client_connection_check_interval', true) = '0' AND version() LIKE '%linux%'";
