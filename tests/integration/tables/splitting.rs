//! Every row is in exactly one split, and splits hold about equal rows.

use serde_json::{Value, json};

use super::server::{Db, Server, field, sorted};
use crate::support::wait_for;

/// Checks that the splits of table `t`, in order, are the server's own ordered SELECT. Returns their sizes.
#[track_caller]
fn assert_tiles(db: &Db, key: &[&str], splits: u32) -> Vec<usize> {
    let parts = db.splits(&json!({"table": "t", "splitBy": key, "splits": splits, "columns": ["id"]}));
    let expected = db.sql(&format!("SELECT id FROM t ORDER BY {}, id", key.join(", ")));
    assert!(field(&parts.concat(), "id") == expected, "by {key:?} in {splits}: {parts:?} is not {expected:?}");
    parts.iter().map(Vec::len).collect()
}

/// Makes `t` anew with a serial `id` and a column `k` of these values.
fn table_of(db: &Db, kind: &str, values: &[&str]) {
    db.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, k {kind})"));
    for (id, value) in values.iter().enumerate() {
        db.sql(&format!("INSERT INTO t VALUES ({id}, {value})"));
    }
}

#[test]
fn null_keys_and_empty_tables_give_every_row_once() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        for (values, sizes) in [(&["1", "2", "NULL"][..], &[1, 1, 1][..]), (&["NULL", "NULL"], &[2]), (&[], &[0])] {
            table_of(&db, "int", values);
            assert_eq!(assert_tiles(&db, &["k"], 3), sizes);
        }
    }
}

#[test]
fn unsigned_keys_past_63_bits_keep_their_digits() {
    let keys = ["1", "9223372036854775908", "9223372036854775909", "18446744073709551615"];
    for server in Server::MYSQLS {
        let db = Db::new(server);
        table_of(&db, "bigint unsigned", &keys);
        let splits = db.splits(&json!({"table": "t", "splitBy": ["k"], "columns": ["k"], "rowsPerSplit": 1}));
        assert_eq!(splits, keys.map(|key| [format!("{{\"k\":{key}}}")]));
    }
}

#[test]
fn text_keys_follow_a_case_blind_collation() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let blind = "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false)";
        db.sql(server.pick(blind, "DO 0"));
        let kind = server.pick("text COLLATE blind", "varchar(9) COLLATE utf8mb4_general_ci");
        table_of(&db, kind, &["'0000'", "'aaaa'", "'ZZZZ'", "'o''x'", "'AAAA'"]);
        assert_eq!(assert_tiles(&db, &["k"], 9), [1, 2, 1, 1]);
    }
}

#[test]
fn a_zero_date_key_is_read_once() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        table_of(&db, "date NOT NULL", &["'0000-00-00'", "'2020-00-00'", "'2020-01-01'", "'2021-01-01'"]);
        assert_eq!(assert_tiles(&db, &["k"], 4), [1, 1, 1, 1]);
        let view = json!({"query": "SELECT id, id DIV 9 AS g, k FROM t", "splitBy": ["g", "k"], "splits": 4});
        assert_eq!(field(&db.splits(&view).concat(), "id"), ["0", "1", "2", "3"]);
    }
}

/// Types for a key, each with values that are close together, far apart or awkward to quote.
fn key_types(server: Server) -> Vec<(&'static str, Vec<&'static str>)> {
    let texts = ["''", "' '", "'a'", "'A'", "'a '", "'o''x'", "'é'", "'$$?'", "'%_'", server.pick("'\\'", "'\\\\'")];
    let times = ["'1971-01-01 00:00:00'", "'2026-03-29 02:30:00.000001'", "'2026-03-29 02:30:00.000002'"];
    let mut types = vec![
        ("bigint", vec!["-9223372036854775807", "-1", "0", "9007199254740992", "9007199254740993"]),
        ("decimal(30,10)", vec!["-0.0000000001", "0", "99999999999999999999.0000000001", "99999999999999999999"]),
        ("date", vec!["'1000-01-01'", "'2024-02-29'", "'9999-12-31'"]),
        ("varchar(9)", texts.to_vec()),
        ("char(4)", texts.to_vec()),
        (server.pick("timestamp", "datetime(6)"), times.to_vec()),
        (server.pick("timestamptz", "timestamp(6) NULL"), times.to_vec()),
    ];
    let uuids = vec!["'00000000-0000-4000-8000-000000000001'", "'ffffffff-0000-4000-8000-000000000000'"];
    types.extend(server.pick(
        vec![
            ("uuid", uuids.clone()),
            ("bytea", vec!["''", "'\\x00'", "'\\x27ff'"]),
            ("float8", vec!["'NaN'", "'-Infinity'", "0.1", "0.10000000000000002"]),
            ("boolean", vec!["true", "false"]),
            ("text COLLATE \"und-x-icu\"", texts.to_vec()),
        ],
        vec![
            (if server == Server::MariaDb { "uuid" } else { "char(36)" }, uuids),
            ("varbinary(4)", vec!["''", "X'00'", "X'27ff'"]),
            ("varchar(9) CHARACTER SET latin1", texts.to_vec()),
            ("time", vec!["'-100:00:00'", "'-09:00:00'", "'09:00:00'", "'100:00:00'"]),
            ("year", vec!["0", "1901", "2155"]),
        ],
    ));
    types
}

fn random_key_sets_tile(server: Server) {
    let db = Db::new(server);
    let types = key_types(server);
    for seed in 0..24 {
        let mut random = fastrand::Rng::with_seed(seed);
        let others = random.usize(0..3);
        let mut chosen = vec![&types[seed as usize % types.len()]];
        chosen.extend((0..others).map(|_| random.choice(&types).unwrap()));
        let key = &["a", "b", "c"][..chosen.len()];
        let columns: Vec<_> = key.iter().zip(&chosen).map(|(name, (kind, _))| format!("{name} {kind}")).collect();
        let index = if random.bool() { format!("; CREATE INDEX i ON t ({})", key.join(", ")) } else { String::new() };
        db.sql(&format!("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, {}){index}", columns.join(", ")));
        let rows = (0..random.u32(1..60)).map(|id| {
            let mut value = |values: &[&'static str]| *values.get(random.usize(..=values.len())).unwrap_or(&"NULL");
            format!("({id}, {})", chosen.iter().map(|(_, values)| value(values)).collect::<Vec<_>>().join(", "))
        });
        db.sql(&format!("INSERT INTO t VALUES {}", rows.collect::<Vec<_>>().join(", ")));
        println!("seed {seed}: {columns:?}");
        assert_tiles(&db, key, random.u32(2..10));
    }
}

#[test]
fn any_key_set_is_tiled_on_postgres() {
    random_key_sets_tile(Server::Postgres);
}

#[test]
fn any_key_set_is_tiled_on_mysql() {
    random_key_sets_tile(Server::MySql);
}

#[test]
fn any_key_set_is_tiled_on_mariadb() {
    random_key_sets_tile(Server::MariaDb);
}

#[test]
fn keys_1_2_and_6e17_make_three_splits() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        table_of(&db, "bigint", &["1", "2", "600000000000000000"]);
        assert_eq!(assert_tiles(&db, &["k"], 3), [1, 1, 1]);
    }
}

/// The rows of `t` that the server has read, by its own statistics.
fn rows_read(db: &Db) -> u64 {
    let name = &db.name;
    let sql = match db.server {
        Server::MySql => format!(
            "SELECT count_fetch FROM performance_schema.table_io_waits_summary_by_table \
             WHERE object_schema = '{name}' AND object_name = 't'"
        ),
        Server::MariaDb => {
            format!("SELECT rows_read FROM information_schema.table_statistics WHERE table_schema = '{name}'")
        }
        _ => {
            // A connection reports its reads as it ends, or else up to a second late.
            db.sql("SELECT pg_stat_force_next_flush()");
            let others =
                "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'mapjob'";
            wait_for("the planner to leave", || db.sql(others).is_empty().then_some(()));
            "SELECT seq_tup_read + (SELECT sum(idx_tup_read) FROM pg_stat_user_indexes) FROM pg_stat_user_tables".into()
        }
    };
    db.sql(&sql).first().map_or(0, |count| count.parse().unwrap())
}

/// 90% of each key's values lie in a sliver of its span. The table is never analysed.
fn skewed_keys_are_balanced_without_a_full_read(server: Server) {
    const ROWS: u32 = 150_000;
    let db = Db::new(server);
    let hash = server.pick("md5(n::text)", "sha2(n, 224)");
    let uuid = format!(
        "concat(CASE WHEN n % 10 = 0 THEN left({hash}, 8) ELSE '7fff0000' END, '-', left({hash}, 4), '-4000-8000-', \
         right({hash}, 12))"
    );
    db.sql(&format!(
        "CREATE TABLE t (id bigint PRIMARY KEY, u {} NOT NULL UNIQUE, s varchar(60) NOT NULL UNIQUE, pad text) {}; \
         INSERT INTO t SELECT CASE WHEN n > {ROWS} * 0.9 THEN n * 4000000000000 ELSE n END, {uuid}{}, \
           concat(CASE WHEN n % 10 = 0 THEN left({hash}, 30) ELSE 'https://example.com/item/' END, n), {} \
         FROM {} ORDER BY n",
        server.pick("uuid", "char(36)"),
        server.pick("WITH (autovacuum_enabled = false, fillfactor = 40)", "STATS_AUTO_RECALC = 0"),
        server.pick("::uuid", ""),
        "repeat('x', 40)",
        db.numbers(ROWS),
    ));
    for key in ["id", "u", "s"] {
        let fields = json!({"table": "t", "splitBy": [key], "columns": ["id"], "splits": 10});
        let before = rows_read(&db);
        let plan = db.plan(&fields);
        let read = rows_read(&db) - before;
        let splits: Vec<_> = plan.ranges.iter().map(|range| db.read(&fields, range, None).unwrap()).collect();
        let sizes: Vec<_> = splits.iter().map(Vec::len).collect();
        println!("{server:?} by {key}: planning read {read} rows; splits of {sizes:?}");
        assert!(read > 0 && read < u64::from(ROWS) / 2);
        assert!(sizes.len() == 10 && sizes.iter().all(|size| *size < ROWS as usize / 10 * 3 / 2));
        assert!(splits.concat() == db.sql(&format!("SELECT concat('{{\"id\":', id, '}}') FROM t ORDER BY {key}")));
    }
}

#[test]
fn skewed_keys_are_balanced_without_a_full_read_on_postgres() {
    skewed_keys_are_balanced_without_a_full_read(Server::Postgres);
}

#[test]
fn skewed_keys_are_balanced_without_a_full_read_on_mysql() {
    skewed_keys_are_balanced_without_a_full_read(Server::MySql);
}

#[test]
fn skewed_keys_are_balanced_without_a_full_read_on_mariadb() {
    skewed_keys_are_balanced_without_a_full_read(Server::MariaDb);
}

#[test]
fn views_queries_partitions_and_conditions_are_split_by_the_rows_they_give() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let partitions = server.pick(
            "; CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (100); CREATE TABLE high PARTITION OF t DEFAULT",
            "(PARTITION low VALUES LESS THAN (100), PARTITION high VALUES LESS THAN MAXVALUE)",
        );
        db.sql(&format!(
            "CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id) {partitions}; INSERT INTO t SELECT n FROM {}; \
             CREATE VIEW v AS SELECT id FROM t WHERE id <= 300",
            db.numbers(900)
        ));
        let cases: [(Value, u32); 4] = [
            (json!({"table": "t", "rowsPerSplit": 300}), 900),
            (json!({"table": "t", "where": "id < 20 OR id <= 90", "rowsPerSplit": 30}), 90),
            (json!({"table": "v", "splitBy": ["id"], "splits": 3}), 300),
            (json!({"query": "SELECT a.id FROM t a JOIN v ON v.id = a.id * 10", "splitBy": ["id"], "splits": 3}), 30),
        ];
        for (fields, rows) in cases {
            let splits = db.splits(&fields);
            assert_eq!(field(&splits.concat(), "id"), (1..=rows).map(|id| id.to_string()).collect::<Vec<_>>());
            let even = |split: &Vec<String>| split.len().abs_diff(rows as usize / 3) <= rows as usize / 50;
            assert!(splits.len() == 3 && splits.iter().all(even), "{fields}");
        }
    }
}

#[test]
fn rows_added_beyond_the_planned_keys_are_still_read() {
    let db = Db::new(Server::Postgres);
    table_of(&db, "int", &["1", "2", "3"]);
    let fields = json!({"table": "t", "splitBy": ["k"], "splits": 3});
    let plan = db.plan(&fields);
    db.sql("INSERT INTO t VALUES (7, -5), (8, 99), (9, NULL)");
    let records: Vec<_> = plan.ranges.iter().flat_map(|range| db.read(&fields, range, None).unwrap()).collect();
    assert_eq!(field(&records, "k"), ["-5", "1", "2", "3", "99", "null"]);
}

#[test]
fn a_plan_says_how_to_do_better_when_it_cannot_balance() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE t AS SELECT n AS id, greatest(n, 90) AS k FROM {}", db.numbers(100)));
        let keyless = db.plan(&json!({"table": "t", "splits": 5}));
        assert_eq!(keyless.ranges.len(), 1);
        assert!(keyless.notes[0].contains("splitBy"), "{:?}", keyless.notes);
        assert_eq!(keyless.notes[0].contains("Snapshot"), server == Server::Postgres);
        assert_eq!(
            sorted(field(&db.splits(&json!({"table": "t"})).concat(), "id")),
            sorted(db.sql("SELECT id FROM t"))
        );
        assert!(db.plan(&json!({"table": "t", "splitBy": ["k"], "splits": 5})).notes[0].contains("add a column"));
        assert!(db.plan(&json!({"table": "t", "splitBy": ["k", "id"], "splits": 5})).notes.is_empty());
    }
}
