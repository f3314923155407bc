//! The spellings and capabilities of MySQL and MariaDB.

use crate::dialect::{Dialect, Engine, list};

pub(crate) struct MySql;

/// Fixes the text of values, and lifts the timeouts that would take a slow mapper for a dead client.
pub(super) const SETTINGS: &str = "SET NAMES utf8mb4; SET time_zone = '+00:00', autocommit = 1, completion_type = 0, \
    sql_select_limit = 18446744073709551615, sql_big_selects = 1, sql_safe_updates = 0, \
    net_write_timeout = 2147483, wait_timeout = 2147483, max_sort_length = 16384, \
    sort_buffer_size = 8388608";

/// Strict, so that no value is cut or replaced, yet taking the zero dates and zero ids that a table can hold.
const WRITER_MODE: &str = "STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO,ERROR_FOR_DIVISION_BY_ZERO,NO_ENGINE_SUBSTITUTION";

/// Follows [`SETTINGS`] in a session that reads or writes a job's rows.
pub(super) const NO_LIMITS: &str = "group_concat_max_len = 1073741824; \
    /*!50708 SET max_execution_time = 0 */ /*M! SET max_statement_time = 0 */";

pub(crate) static MYSQL: Engine = Engine(&Dialect {
    schemes: &["mysql", "mariadb"],
    port: 3306,
    parameters: &["sslmode", "connect_timeout"],
    names_database_after_user: false,

    quote: "`",
    folds_names: false,
    escaped_literal: |text| format!("_utf8mb4 X'{}'", hex::encode(text)),
    has_backslash_escapes: true,
    has_dollar_quotes: false,
    nests_comments: false,
    starts_line_comment: |sql| {
        sql.starts_with('#')
            || sql.strip_prefix("--").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    },

    prints_bytes_in_hex: false,
    has_eras: false,
    utc_suffix: "",
    has_clock_durations: true,
    widens_floats: true,
    has_nan: false,
    // MariaDB's does.
    has_lax_json: true,
    nul_refusal: None,
    sorts_null_last: false,
    infers_literal_types: false,
    unordered_types: "ENUM, SET, BIT, float, JSON and geometry columns",
    // Sorting looks only at `max_sort_length` bytes of a value's weights.
    longest_sorted_key: 2048,

    // `IS NULL` also matches the date 0000-00-00 in a NOT NULL column.
    null_test: "<=> NULL",
    integer_division: "DIV",
    hash: |value| format!("CRC32({value})"),
    widen_hash: "",
    digest: |columns| {
        let cells = columns.iter().map(|column| format!("COALESCE(SHA2(CAST({column} AS BINARY), 256), '')"));
        format!("SHA2(CONCAT_WS(',', {}), 256)", list(cells))
    },
    hex_to_number: |digits| format!("CAST(CONV({digits}, 16, 10) AS UNSIGNED)"),
    exact_text: |value| format!("CAST({value} AS BINARY)"),
    is_same: |one, other| format!("{one} <=> {other} AND CAST({one} AS BINARY) <=> CAST({other} AS BINARY)"),
    concatenate: |column| format!("group_concat({column} SEPARATOR '')"),
    nth: |place, items| format!("elt({place}, {items})"),
    time_type: "DATETIME(6)",
    number_type: "DECIMAL(65, 30)",

    // The server locks the rows that it scans.
    join_in_order: "STRAIGHT_JOIN",
    cross_join_in_order: "STRAIGHT_JOIN",
    subquery_fence: "",
    ascending: "",
    // MariaDB does.
    drops_inner_order: true,
    random: "RAND(1)",
    seed: "",
    now_in_micros: "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', NOW(6))",
    // A schema is a database.
    default_schema: "SELECT '', DATABASE()",
    view_definition: |name| format!("SELECT view_definition FROM information_schema.views WHERE {}", row_of(name)),
    write_counts: "SELECT sum(count_update), sum(count_delete) \
        FROM performance_schema.table_io_waits_summary_by_table WHERE (object_schema, object_name)",
    refresh_counts: None,

    ping: "DO 0",
    backend_id: "CONNECTION_ID()",
    server_identity: "concat(@@hostname, ':', @@port)",
    working_backend: |id, idle_seconds| {
        format!("information_schema.processlist WHERE id = {id} AND NOT (command = 'Sleep' AND time >= {idle_seconds})")
    },
    // MySQL's row locks, MariaDB's, and a lock on a whole table, whose holder neither names.
    lock_holders: |id| {
        let connection =
            |id, user| format!("concat('the open transaction of connection ', {id}, ' (user ', {user}, ')')");
        vec![
            format!(
                "{} FROM performance_schema.data_lock_waits \
                     JOIN performance_schema.threads waiter ON waiter.thread_id = requesting_thread_id \
                     JOIN performance_schema.threads holder ON holder.thread_id = blocking_thread_id \
                     WHERE waiter.processlist_id = {id}",
                connection("holder.processlist_id", "holder.processlist_user")
            ),
            format!(
                "{} FROM information_schema.innodb_lock_waits \
                     JOIN information_schema.innodb_trx waiter ON waiter.trx_id = requesting_trx_id \
                     JOIN information_schema.innodb_trx holder ON holder.trx_id = blocking_trx_id \
                     JOIN information_schema.processlist ON id = holder.trx_mysql_thread_id \
                     WHERE waiter.trx_mysql_thread_id = {id} AND id <> {id} AND holder.trx_rows_locked > 0",
                connection("id", "user")
            ),
            format!(
                "'another connection' FROM information_schema.processlist \
                     WHERE id = {id} AND state LIKE 'Waiting for %lock'"
            ),
        ]
    },
    end_stalled_splits: None,
    try_lock: |key| format!("SELECT GET_LOCK('mapjob-{key}', 0)"),
    statement_timeout: |_| String::new(),
    lock_timeout: |seconds| format!("SET innodb_lock_wait_timeout = {seconds}"),
    longest_lock_timeout: 1 << 26,
    silence_timeout: |seconds| format!("SET wait_timeout = {seconds}"),
    end_silence_timeout: "SET wait_timeout = 2147483",
    // It takes no right and no lock.
    read_uncommitted: Some("COMMIT; SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED; START TRANSACTION"),

    writer_settings: |lock_seconds| {
        format!(
            "{SETTINGS}, sql_mode = '{WRITER_MODE}', lock_wait_timeout = {lock_seconds}, {NO_LIMITS}; \
             SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"
        )
    },
    begin_attempt: |_| String::new(),
    stages_in_transaction: false,
    has_copy: false,
    // That is well within the smallest usual `max_allowed_packet`.
    direct_batch_mebibytes: 1,
    packet_size: "SELECT @@max_allowed_packet",
    // For a timestamp, MariaDB always does, and MySQL does unless `explicit_defaults_for_timestamp` is on.
    fills_in_nulls: true,
    transactional_table: "an InnoDB table, which can roll back",
    // `sql_require_primary_key` holds for temporary tables too.
    temporary_options: |key| format!("({key}) ENGINE = InnoDB"),
    drop_temporary: "DROP TEMPORARY TABLE",
    ascii_options: "ENGINE = InnoDB COLLATE = ascii_bin",
    as_ascii: |value| format!("CONVERT({value} USING ascii) COLLATE ascii_bin"),
    stage_needs_indexes: false,
    analyze: |_| "DO 0".into(),
    may_insert: None,
    override_identity: "",
    has_on_conflict: false,
    has_returning: false,
    updates_by_join: true,
    check_deferred: "",
    last_drawn: None,
    lock_and_sum: |value, join, _| format!("SELECT count(*), sum({value}) FROM {join} FOR UPDATE"),
    lock_and_count: |table| format!("SELECT count(*) FROM {table} FOR UPDATE"),
    // Keys are checked row by row.
    delete_together: |delete| format!("SET foreign_key_checks = 0; {delete}; SET foreign_key_checks = 1"),
    unfiltered: |query| query.into(),

    create_ledger: "CREATE TABLE IF NOT EXISTS mapjob_ledger (run varchar(64), name varchar(128), \
        value longtext NOT NULL, PRIMARY KEY (run, name)) ENGINE = InnoDB COLLATE = utf8mb4_bin",
    begin_on_ledger: "BEGIN",
    begin_on_notes: SETTINGS,
    share_lock: "LOCK IN SHARE MODE",
    own_tables: "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name",
    staging_rights: "CREATE, DROP, SELECT and INSERT on its default database",

    // With the old defaults, a TIMESTAMP in the key would be set to the present time by each update.
    creator_settings: |lock_seconds| {
        format!(
            "{SETTINGS}, sql_mode = 'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION', lock_wait_timeout = {lock_seconds} \
             /*!80002 , explicit_defaults_for_timestamp = 1 */ /*M!101000 , explicit_defaults_for_timestamp = 1 */"
        )
    },
    with_brief_wait: |sql, lock_seconds| {
        (format!("SET lock_wait_timeout = 1; {sql}"), format!("SET lock_wait_timeout = {lock_seconds}"))
    },
    table_options: " ENGINE = InnoDB ROW_FORMAT = DYNAMIC",
    name_fault: |name| match name {
        _ if name.chars().count() > 64 => Some("is longer than the 64 characters that the server allows"),
        _ if name.ends_with(|last: char| last.is_ascii_whitespace()) => Some("ends in white space"),
        _ => name.chars().any(|mark| mark.len_utf8() == 4).then_some("holds a character above U+FFFF"),
    },
    system_columns: &[],
    ignores_case_of_columns: true,
});

/// The condition on a table of `information_schema`.
pub(super) fn row_of((schema, table): &(String, String)) -> String {
    format!("table_schema = {} AND table_name = {}", MYSQL.literal(schema), MYSQL.literal(table))
}
