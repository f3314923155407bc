//! PostgreSQL's spellings and capabilities.

use crate::dialect::{Dialect, Engine, list};

pub(crate) struct Postgres;

/// Starts a COPY into a user's table, so that another session can tell whose transaction holds its locks.
pub(super) const DIRECT_COPY: &str = "/* MapJob's split */ COPY";

/// Words for the transaction of a row of `pg_stat_activity`.
pub(super) const OPEN_TRANSACTION: &str = "concat('the open transaction of process ', pid, ' (user ', usename, \
    ', application ' || nullif(application_name, ''), ', open since ' || date_trunc('second', xact_start), ')')";

/// Fixes the text of values, and lifts the timeouts that would take a slow mapper for a forgotten session.
/// The last two exist only in later versions. The connection check stops a query whose client is gone; without it,
/// the query runs until it has something to send.
pub(super) const SETTINGS: &str = "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO'; \
    SET LOCAL IntervalStyle = 'iso_8601'; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; \
    SET LOCAL standard_conforming_strings = on; SET LOCAL array_nulls = on; SET LOCAL statement_timeout = 0; \
    SET LOCAL idle_in_transaction_session_timeout = 0; \
    SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) <> '0'; \
    SELECT set_config('client_connection_check_interval', '1s', true) \
    WHERE current_setting('client_connection_check_interval', true) = '0' AND version() LIKE '%linux%'";

/// How long a split may keep others waiting for its rows while its client sends nothing.
const STALLED_SECONDS: u32 = 10;

pub(crate) static POSTGRES: Engine = Engine(&Dialect {
    schemes: &["postgres", "postgresql"],
    port: 5432,
    parameters: &[
        "sslmode",
        "connect_timeout",
        "application_name",
        "options",
        "target_session_attrs",
        "channel_binding",
    ],
    names_database_after_user: true,

    quote: "\"",
    folds_names: true,
    escaped_literal: |text| format!("E'{}'", text.replace('\'', "''").replace('\\', "\\\\")),
    has_backslash_escapes: false,
    has_dollar_quotes: true,
    nests_comments: true,
    starts_line_comment: |sql| sql.starts_with("--"),

    prints_bytes_in_hex: true,
    has_eras: true,
    utc_suffix: "+00",
    has_clock_durations: false,
    widens_floats: false,
    has_nan: true,
    has_lax_json: false,
    nul_refusal: Some("PostgreSQL text cannot hold U+0000"),
    sorts_null_last: true,
    infers_literal_types: true,
    unordered_types: "JSON and row types",
    longest_sorted_key: usize::MAX,

    null_test: "IS NULL",
    integer_division: "/",
    hash: |value| format!("hashtext({value}::text)"),
    widen_hash: "::bigint",
    digest: |columns| format!("encode(sha256(convert_to(ROW({})::text, 'UTF8')), 'hex')", list(columns)),
    hex_to_number: |digits| format!("('x' || {digits})::bit(60)::bigint"),
    exact_text: |value| format!("({value}::text COLLATE \"C\")"),
    is_same: |one, other| format!("{one}::text COLLATE \"C\" IS NOT DISTINCT FROM {other}::text"),
    concatenate: |column| format!("string_agg({column}, '')"),
    nth: |place, items| format!("(ARRAY[{items}])[{place}]"),
    time_type: "timestamp",
    number_type: "numeric",

    join_in_order: "JOIN",
    cross_join_in_order: "CROSS JOIN",
    subquery_fence: " OFFSET 0",
    // For an extension's type, that operator may not be the default.
    ascending: " USING <",
    drops_inner_order: false,
    random: "random()",
    seed: "SET LOCAL seed = 0",
    now_in_micros: "SELECT (extract(epoch FROM statement_timestamp()) * 1000000)::bigint",
    default_schema: "SELECT current_database(), current_schema()",
    view_definition: |(schema, view)| {
        let [schema, view] = [schema, view].map(|part| POSTGRES.literal(part));
        format!("SELECT definition FROM pg_views WHERE schemaname = {schema} AND viewname = {view}")
    },
    write_counts: "SELECT sum(n_tup_upd), sum(n_tup_del) FROM pg_stat_all_tables WHERE (schemaname, relname)",
    // A transaction would otherwise keep seeing the counts that it saw first.
    refresh_counts: Some("SELECT pg_stat_clear_snapshot()"),

    ping: "SELECT 1",
    backend_id: "pg_backend_pid()",
    server_identity: "extract(epoch FROM pg_postmaster_start_time())",
    working_backend: |id, idle_seconds| {
        format!(
            "pg_stat_activity WHERE pid = {id} AND pid <> pg_backend_pid() AND \
             (state LIKE 'idle%' AND state_change < now() - interval '{idle_seconds}s') IS NOT TRUE"
        )
    },
    lock_holders: |id| {
        vec![format!(
            "{OPEN_TRANSACTION} FROM unnest(pg_blocking_pids({id})) AS pid LEFT JOIN pg_stat_activity USING (pid)"
        )]
    },
    // No timeout reaches into a COPY.
    end_stalled_splits: Some(|id, server| {
        format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = ANY (pg_blocking_pids({id})) \
             AND starts_with(query, {}) AND wait_event = 'ClientRead' \
             AND state_change < now() - interval '{STALLED_SECONDS}s' AND {}::text = {}",
            POSTGRES.literal(DIRECT_COPY),
            POSTGRES.server_identity,
            POSTGRES.literal(server)
        )
    }),
    try_lock: |key| format!("SELECT pg_try_advisory_xact_lock({key})"),
    statement_timeout: |millis| format!("SET LOCAL statement_timeout = {millis}"),
    lock_timeout: |seconds| format!("SET LOCAL lock_timeout = '{seconds}s'"),
    longest_lock_timeout: 0,
    silence_timeout: |seconds| format!("SET LOCAL idle_in_transaction_session_timeout = '{seconds}s'"),
    end_silence_timeout: "",
    read_uncommitted: None,

    writer_settings: |_| String::new(),
    // The transaction id tells an incremental job that reads this table that the transaction will write.
    // With the year first, a date such as 01/02/2026 is refused instead of guessed at.
    begin_attempt: |lock_seconds| {
        format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT txid_current(); {SETTINGS}; \
             SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL lock_timeout = '{lock_seconds}s'"
        )
    },
    // A pooler keeps a temporary table no longer.
    stages_in_transaction: true,
    has_copy: true,
    // Each COPY into a table costs more to start than one into the stage.
    direct_batch_mebibytes: 4,
    packet_size: "",
    fills_in_nulls: false,
    transactional_table: "a table, not a view or a foreign table",
    temporary_options: |_| "ON COMMIT DROP".into(),
    drop_temporary: "DROP TABLE",
    ascii_options: "",
    as_ascii: |value| value.into(),
    stage_needs_indexes: true,
    analyze: |table| format!("ANALYZE {table}"),
    may_insert: Some(|table, column| format!("has_column_privilege({table}, {column}, 'INSERT')")),
    override_identity: " OVERRIDING SYSTEM VALUE",
    has_on_conflict: true,
    has_returning: true,
    updates_by_join: false,
    check_deferred: "SET CONSTRAINTS ALL IMMEDIATE",
    last_drawn: Some(|table, column| {
        format!(
            "(SELECT coalesce(pg_sequence_last_value(own), nextval(own)) FROM (SELECT coalesce(pg_get_serial_sequence({table}, {column}), \
               (SELECT substring(pg_get_expr(adbin, adrelid) FROM '^nextval[(]''(.*)''::regclass[)]$') FROM pg_attrdef \
                JOIN pg_attribute ON (attrelid, attnum) = (adrelid, adnum) \
                WHERE adrelid = {table}::regclass AND attname = {column}))::regclass AS own) AS named)"
        )
    }),
    lock_and_sum: |value, join, alias| {
        format!(
            "SELECT count(*), sum(hash) FROM (SELECT {value} AS hash FROM {join} FOR NO KEY UPDATE OF {alias}) AS l"
        )
    },
    lock_and_count: |table| format!("LOCK TABLE {table} IN EXCLUSIVE MODE; SELECT count(*) FROM {table}"),
    delete_together: |delete| delete.into(),
    unfiltered: |query| format!("SET LOCAL row_security = off; {query}; SET LOCAL row_security = on"),

    create_ledger: "CREATE TABLE IF NOT EXISTS mapjob_ledger (run text COLLATE \"C\", name text COLLATE \"C\", \
        value text NOT NULL, PRIMARY KEY (run, name))",
    begin_on_ledger: "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0",
    begin_on_notes: "BEGIN; SET LOCAL statement_timeout = 0",
    share_lock: "FOR SHARE",
    own_tables: "SELECT relname FROM pg_class WHERE relkind = 'r' AND pg_table_is_visible(oid) AND relname",
    staging_rights: "CREATE on its default schema",

    creator_settings: |_| String::new(),
    with_brief_wait: |sql, _| (format!("BEGIN; SET LOCAL lock_timeout = '500ms'; {sql}; COMMIT"), "ROLLBACK".into()),
    table_options: "",
    name_fault: |name| (name.len() > 63).then_some("is longer than the 63 bytes that PostgreSQL keeps"),
    system_columns: &["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"],
    ignores_case_of_columns: false,
});
