//! MySQL and MariaDB.

mod catalog;
mod failure;
mod link;
mod types;

pub(crate) use catalog::{JSON_TEXT, table};
pub(crate) use link::Link;

/// Fixes the text of values, and lifts the timeouts that would take a slow mapper for a dead client.
pub(crate) const SETTINGS: &str = "SET NAMES utf8mb4; SET time_zone = '+00:00', autocommit = 1, completion_type = 0, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, \
    net_write_timeout = 2147483, wait_timeout = 2147483, max_sort_length = 16384, \
    sort_buffer_size = 8388608";

/// Sorting looks only at `max_sort_length` bytes of a value's weights, so a longer key may come out of order.
pub(crate) const LONGEST_SORTED_KEY: usize = 2048;
