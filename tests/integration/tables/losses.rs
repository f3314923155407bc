//! Wherever a server would drop or change a value, a row or a column, it is kept, refused or announced.

use mapjob_model::Reason;
use serde_json::json;

use super::server::{Db, Server, field};
use crate::support::{Ran, unique};

/// How many warnings of a job that succeeded have these words.
fn count(ran: &Ran, words: &str) -> usize {
    ran.assert_succeeded().stderr.matches(words).count()
}

fn with_invisible_column(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE t (secret varchar(9) NOT NULL DEFAULT 'none' INVISIBLE, id int PRIMARY KEY, n int)");
    db.sql("INSERT INTO t (secret, id, n) VALUES ('a', 1, 10), ('b', 2, 20)");
    db
}

#[test]
fn a_table_with_an_invisible_column_is_copied_whole() {
    for server in Server::MYSQLS {
        let db = with_invisible_column(server);
        db.sql("CREATE TABLE copy LIKE t");
        let input = Db::spec(json!({"table": "t", "splits": 2}));
        for on_conflict in ["Fail", "Update"] {
            let output = Db::spec(json!({"table": "copy", "onConflict": on_conflict}));
            db.workspace.run(json!({"input": input, "output": output})).assert_succeeded();
            assert_eq!(db.sql("SELECT secret, id, n FROM copy ORDER BY id"), ["a|1|10", "b|2|20"]);
            db.sql("UPDATE copy SET secret = 'old'");
        }
        assert_eq!(db.export(json!({"table": "t", "columns": ["id"]})), [r#"{"id":1}"#, r#"{"id":2}"#]);
    }
}

#[test]
fn a_plan_of_the_first_release_still_reads_just_the_visible_columns() {
    for server in Server::MYSQLS {
        let db = with_invisible_column(server);
        let fields = json!({"table": "t"});
        let mut range = db.plan(&fields).ranges.remove(0);
        range.bounds = json!({"version": 1, "key": ["id"], "columns": 2, "fingerprint": "cfb32119f2d333a2"});
        assert_eq!(db.read(&fields, &range, None).unwrap(), [r#"{"id":1,"n":10}"#, r#"{"id":2,"n":20}"#]);
    }
}

#[test]
fn invisible_columns_that_the_server_fills_are_named_and_read_only_on_request() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql(
            "CREATE TABLE t (my_row_id bigint unsigned AUTO_INCREMENT INVISIBLE PRIMARY KEY, n int, \
             twice int AS (n * 2) VIRTUAL INVISIBLE); INSERT INTO t (n) VALUES (4)",
        );
        let (all, chosen) = (json!({"table": "t"}), json!({"table": "t", "columns": ["my_row_id", "twice"]}));
        assert_eq!(db.splits(&all), [[r#"{"n":4}"#]]);
        assert!(db.plan(&all).notes.concat().contains("(my_row_id, twice)"));
        assert_eq!(db.splits(&chosen), [[r#"{"my_row_id":1,"twice":8}"#]]);
        assert_eq!(db.plan(&chosen).notes.concat(), "");
    }
}

#[test]
fn rows_and_columns_that_the_user_may_not_see_are_announced() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let user = unique("user").replace('-', "_");
        db.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 10), (2, 20)");
        db.sql(&format!("CREATE USER {user} {} 'few'", server.pick("PASSWORD", "IDENTIFIED BY")));
        db.sql(&server.pick(
            format!(
                "GRANT SELECT ON t TO {user}; ALTER TABLE t ENABLE ROW LEVEL SECURITY; \
                 CREATE POLICY first ON t USING (id = 1); CREATE VIEW v AS TABLE t; ALTER VIEW v OWNER TO {user}"
            ),
            format!("GRANT SELECT (id) ON t TO {user}"),
        ));
        let table = json!({"table": "t", "splits": 2});
        assert_eq!(db.plan(&table).notes.concat(), "");
        let uri = db.uri();
        let (scheme, place) = (uri.split_once("//").unwrap().0, uri.rsplit_once('@').unwrap().1);
        db.workspace.secret("db", [("uri", format!("{scheme}//{user}:few@{place}"))]);
        let others = [json!({"table": "v"}), json!({"query": "SELECT * FROM t"})];
        for input in [table].into_iter().chain(others.into_iter().filter(|_| server == Server::Postgres)) {
            let (ran, out) = db.try_export(input);
            let note = server.pick("is under row-level security", "has columns that this user may not read");
            assert!(ran.assert_succeeded().stderr.contains(note), "{ran}");
            let seen = server.pick("{\"id\":1,\"n\":10}\n", "{\"id\":1}\n{\"id\":2}\n");
            assert_eq!(db.workspace.parts(&out), seen.as_bytes());
        }
        db.sql(&format!("{}DROP USER {user}", server.pick(format!("DROP OWNED BY {user}; "), String::new())));
    }
}

#[test]
fn a_result_that_meets_a_limit_of_mysqls_is_whole_or_fails() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        let joined = format!("SELECT GROUP_CONCAT(REPEAT('x', 1000) SEPARATOR '') AS x FROM {}", db.numbers(1100));
        assert!(field(&db.export(json!({"query": joined})), "x") == ["x".repeat(1_100_000)]);

        let mut limited = vec![("SELECT REPEAT('x', @@max_allowed_packet + 1) AS x", "max_allowed_packet")];
        if server == Server::MariaDb {
            let deep =
                "WITH RECURSIVE r AS (SELECT 1 AS n UNION ALL SELECT n + 1 FROM r WHERE n < 5000) SELECT n FROM r";
            limited.push((deep, "max_recursive_iterations"));
        }
        for (query, limit) in limited {
            let fields = json!({"query": query});
            let error = db.read(&fields, &db.plan(&fields).ranges[0], None).unwrap_err();
            assert!(error.reason == Reason::QueryFailed && error.message.contains(limit), "{error}");
        }
        let (ran, _) = db.try_export(json!({"query": "SELECT CAST(CONCAT('pri', 'vate') AS SIGNED) AS n"}));
        assert!(!ran.assert_failed("QueryFailed", "warning 1292").to_string().contains("private"), "{ran}");
        assert_eq!(db.export(json!({"query": "SELECT 1 / 0 AS n, 1 && 1 AS old"})), [r#"{"n":null,"old":1}"#]);
    }
}

#[test]
fn a_document_that_jsonb_cannot_hold_is_named_by_line_column_and_cause() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE DOMAIN paper AS jsonb; CREATE TABLE t (plain json, doc jsonb, docs jsonb[], sheet paper)");
    let fine = r#"{"plain":{"a":"\u0000"},"doc":{"a":"\\u0000"}}"#;
    for (line, column, cause) in [
        (r#"{"doc":{"a":"private\u0000"}}"#, "doc", r"\u0000"),
        (r#"{"doc":{"private\u0000":1}}"#, "doc", r"\u0000"),
        (r#"{"doc":"private\u0000"}"#, "doc", r"\u0000"),
        (r#"{"doc":"[\"private\\u0000\"]"}"#, "doc", r"\u0000"),
        (r#"{"docs":[{"a":"private\u0000"}]}"#, "docs", r"\u0000"),
        (r#"{"sheet":["private\u0000"]}"#, "sheet", r"\u0000"),
        (r#"{"doc":["mapjob_stage 7 mapjob_c0 private\u0000"]}"#, "doc", r"\u0000"),
        (r#"{"doc":["private\ud800"]}"#, "doc", "half of a surrogate pair"),
    ] {
        let ran = db.load(&[fine, "", line, fine], json!({"table": "t"}));
        ran.assert_failed("BadOutput", &format!("record 3: column {column:?}: the document has {cause}"));
        assert!(!ran.to_string().contains("private"), "{ran}");
    }
    db.load(&[fine], json!({"table": "t"})).assert_succeeded();
    assert_eq!(db.sql("SELECT plain, doc FROM t"), [r#"{"a":"\u0000"}|{"a": "\\u0000"}"#]);
}

/// A type, a value in JSON that it keeps, and one that it changes.
type Fit = (&'static str, &'static str, &'static str);

const EVERYWHERE: &[Fit] = &[
    ("decimal(4,2)", "1.500", "1.005"),
    ("decimal(4)", "\"12\"", "\"12.5\""),
    ("float4", "1.2345678", "16777217"),
    ("float8", "0.30000000000000004", "9007199254740993"),
    ("time(1)", r#""10:00:00.50""#, r#""10:00:00.55""#),
    ("timestamp(0) NULL", r#""2026-01-01T10:00:00.000Z""#, r#""2026-01-01T10:00:00.6+01:00""#),
    ("timestamp(6) NULL", r#""2016-12-31T23:59:59.123456Z""#, r#""2017-01-01T00:59:60+01:00""#),
];

const POSTGRES: &[Fit] = &[
    ("money", "1.01", "1.005"),
    ("numeric(2,-1)", "10", "12"),
    ("timestamptz", r#""2026-01-01T10:00:00.123456000Z""#, r#""2026-01-01T10:00:00.123456789Z""#),
    ("interval", r#""PT90.000001S""#, r#""PT90.0000001S""#),
    ("numeric(4,2)[]", "[[1.5],[null]]", "[[1.5],[1.005]]"),
    ("prices", "[1.5]", "[1.005]"),
];

const MYSQL: &[Fit] = &[("double(5,2)", "1.25", "1.239"), ("double", "5e-300", "1e-999")];

#[test]
fn a_value_that_its_column_changes_is_counted_and_its_column_named() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let cases = [EVERYWHERE, server.pick(POSTGRES, MYSQL)].concat();
        if server == Server::Postgres {
            db.sql("CREATE DOMAIN price AS numeric(4,2); CREATE DOMAIN prices AS price[]");
        }
        let each = |form: &dyn Fn(usize, &Fit) -> String| {
            cases.iter().enumerate().map(|(at, case)| form(at, case)).collect::<Vec<_>>().join(",")
        };
        db.sql(&format!("CREATE TABLE t ({})", each(&|at, case| format!("c{at} {}", case.0))));
        let kept = format!("{{{}}}", each(&|at, case| format!("\"c{at}\":{}", case.1)));

        let ran = db.load(&[&kept], json!({"table": "t"}));
        assert_eq!(count(&ran, "ValueChanged"), 0, "{ran}");
        // Only the first three warnings of a reason are shown.
        for first in (0..cases.len()).step_by(3) {
            let shown = first..cases.len().min(first + 3);
            let changed = each(&|at, case| format!("\"c{at}\":{}", if shown.contains(&at) { case.2 } else { case.1 }));
            let changed = format!("{{{changed}}}");
            let ran = db.load(&[&kept, &changed, &changed], json!({"table": "t"}));
            for at in shown {
                assert_eq!(count(&ran, &format!("ValueChanged: column \"c{at}\": ")), 1, "{:?}: {ran}", cases[at]);
            }
        }

        // What a table holds fits it.
        let exported = db.export(json!({"table": "t"}));
        let ran = db.load(&exported, json!({"table": "t"}));
        assert_eq!(count(&ran, "ValueChanged"), 0, "{ran}");
    }
}

#[test]
fn a_value_that_would_become_another_is_refused() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        let (a, b) = server.pick(("name", "\"char\""), ("enum('1','2','5')", "set('4','8')"));
        db.sql(&format!("CREATE TABLE t (a {a}, b {b}, seen {})", server.pick("timestamp", "datetime")));
        let cause = server.pick("the value is too long", "the number is not one of the labels");
        for (record, cause) in [
            (json!({"a": server.pick(json!("x".repeat(64)), json!(3))}), cause),
            (json!({"b": server.pick("ab", "1")}), cause),
            (json!({"seen": "2026-01-01 10:30.5"}), "ISO 8601"),
        ] {
            db.load(&[record.to_string()], json!({"table": "t"})).assert_failed("BadOutput", cause);
        }
        db.load(&[r#"{"a":2,"b":"8"}"#], json!({"table": "t"})).assert_succeeded();
        assert_eq!(db.sql("SELECT a, b FROM t"), ["2|8"]);
    }
}

#[test]
fn a_value_that_would_be_cut_or_reinterpreted_is_refused() {
    let cases: [Fit; 10] = [
        ("varchar(3)", r#""éé ""#, r#""abc ""#),
        ("binary(2)", r#""AQI=""#, r#""AQ==""#),
        ("year", "1969", "69"),
        ("bit(64)", "1", "-1"),
        ("time", r#""-100:00:00""#, r#""2026-01-01 10:00:00""#),
        ("time", r#""123000""#, "1230"),
        ("enum('no','yes')", r#""yes""#, "1"),
        ("set('a','b')", r#""b,a""#, "3"),
        ("timestamp NOT NULL DEFAULT CURRENT_TIMESTAMP", r#""2026-01-01""#, "null"),
        ("json", "[18446744073709551615,0.1]", "[18446744073709551617]"),
    ];
    for (server, count) in [(Server::Postgres, 1), (Server::MariaDb, 9), (Server::MySql, 10)] {
        let db = Db::new(server);
        for (at, (kind, kept, other)) in cases[..count].iter().enumerate() {
            db.sql(&format!("CREATE TABLE t{at} (c {kind})"));
            let records = [kept, other].map(|value| format!(r#"{{"c":{value}}}"#));
            db.load(&records, json!({"table": format!("t{at}")})).assert_failed("BadOutput", "record 2: column \"c\"");
        }
    }
}

#[test]
fn an_update_never_goes_to_the_row_of_another_key() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE, v int); INSERT INTO t VALUES (1, 10, 0)");
        let records = [r#"{"id":2,"code":20,"v":2}"#, r#"{"id":3,"code":10,"v":3}"#];
        let ran = db.load(&records, json!({"table": "t", "onConflict": "Update"}));
        ran.assert_failed("BadOutput", "record 2: duplicate key");
        assert_eq!(db.sql("SELECT * FROM t"), ["1|10|0"]);
    }
}

#[test]
fn bytes_load_from_the_hex_that_postgresql_exports() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE t (id int, raw {})", server.pick("bytea", "blob")));
        db.workspace.write("in.csv", "id,raw\n1,\\x0a0B\n2,Cgs=\n3,\\x\n");
        let input = json!({"files": {"paths": ["in.csv"], "format": "csv"}});
        db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"}))})).assert_succeeded();
        let hex = server.pick("encode(raw, 'hex')", "lower(hex(raw))");
        assert_eq!(db.sql(&format!("SELECT {hex} FROM t ORDER BY id")), ["0a0b", "0a0b", ""]);
        db.load(&[r#"{"raw":"\\x0a0"}"#], json!({"table": "t"})).assert_failed("BadOutput", "hex digits");
    }
}

#[test]
fn a_value_for_a_computed_column_and_a_row_that_a_trigger_drops_are_announced() {
    let db = Db::new(Server::Postgres);
    db.sql(
        "CREATE TABLE t (n int, twice int GENERATED ALWAYS AS (n * 2) STORED); \
         CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'; \
         CREATE TRIGGER negative BEFORE INSERT ON t FOR EACH ROW WHEN (NEW.n < 0) EXECUTE FUNCTION drop_row()",
    );
    let ran = db.load(&[r#"{"n":1,"twice":7}"#, "", r#"{"n":2,"twice":null}"#, r#"{"n":-1}"#], json!({"table": "t"}));
    assert_eq!((count(&ran, "ValueChanged: column \"twice\""), count(&ran, "RowsNotStored")), (1, 1), "{ran}");
    assert_eq!(count(&ran, "took 2 of a split's 3 rows"), 1, "{ran}");
    assert_eq!(db.sql("SELECT * FROM t ORDER BY n"), ["1|2", "2|4"]);
}

#[test]
fn a_duration_in_parquet_loads_as_the_same_interval_in_every_unit() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (s interval, ms interval, us interval, ns interval)");
    db.workspace.write("in.parquet", include_bytes!("../../../crates/formats/src/tests/data/durations.parquet"));
    let input = json!({"files": {"paths": ["in.parquet"], "format": "parquet"}});
    db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "t"}))})).assert_succeeded();
    assert_eq!(db.sql("SELECT * FROM t ORDER BY s"), ["-00:01:30", "00:01:30"].map(|time| [time; 4].join("|")));
}
