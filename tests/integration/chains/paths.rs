//! A job gives the same by the typed path as by the text path, from every source into every sink.

use fastrand::Rng;
use serde_json::{Value, json};

use super::python;
use crate::support::cluster::merged;
use crate::support::{Ran, tries, unique};
use crate::tables::server::{Db, Server, lines, sorted};

/// Each has a name, its types in PostgreSQL, in MySQL and in a schema, and its value in the row `n`.
const COLUMNS: [[&str; 5]; 11] = [
    ["small", "smallint", "smallint", "int32", "(random() - 0.5) * 20000"],
    ["price", "numeric(14,3)", "decimal(14,3)", "decimal(14,3)", "(random() - 0.5) * 10 ^ (n % 9)"],
    ["ratio", "float8", "double", "float64", "(random() - 0.5) * 10 ^ (n % 30 - 15)"],
    ["name", "text", "text", "string", r#"(ARRAY['', 'a', E'a\tb\n\\N', 'é "😀"', repeat('long', 9)])[n % 5 + 1]"#],
    ["code", "varchar(8)", "varchar(8)", "string", "left(md5(n::text), n::int % 8)"],
    ["day", "date", "date", "date", "date '1600-01-01' + (random() * 300000)::int"],
    ["at", "timestamptz", "timestamp(6) NULL", "timestamp", "to_timestamp(100 + random() * 2e9)"],
    ["wall", "timestamp", "datetime(6)", "timestamp_local", "timestamp '1900-01-01' + random() * interval '200 years'"],
    ["data", "bytea", "blob", "binary", "substr(sha256(n::text::bytea), 1, n::int % 7)"],
    ["token", "uuid", "char(36)", "string", "md5(n::text)::uuid"],
    ["wide", "bigint", "bigint", "int64", "(random() - 0.5) * 10 ^ (n % 19)"],
];
const ROWS: u32 = 300;

/// Each takes rows with those columns, and gives rows that fit them.
fn any_stage(random: &mut Rng) -> Value {
    let k = random.u32(2..6);
    let filter = match random.u32(..13) {
        0 => return json!({"grep": format!("[0-{k}]5")}),
        1 => return python(&format!("def map(row): return {{**row, 'data': None}} if row['id'] % {k} else None")),
        2 => return json!({"replace": {"pattern": "long", "with": "wide"}}),
        3 => format!("select(.id % {k} == 0 or .ratio > 0)"),
        4 => format!(".small = (.id * {k} - 700)"),
        5 => format!(".ratio = (.price // 1) * 1.19 / {k}"),
        6 => r#".name = if .small > 0 then "up" elif .small then .name else null end"#.into(),
        7 => r#".code |= (. // "none" | ascii_upcase)"#.into(),
        8 => format!(". as $row | range(.id % {k}) | $row + {{small: .}}"),
        9 => ".wide = (.name // \"\" | length) + .id".into(),
        10 => ".price = .small".into(),
        11 => "with_entries(if .value == \"\" then .value = null end)".into(),
        _ => "., select(.name == \"a\")".into(),
    };
    json!({"jq": filter})
}

fn create(db: &Db, table: &str, more: &str) {
    let columns = COLUMNS.map(|column| format!("{} {}", column[0], db.server.pick(column[1], column[2]))).join(", ");
    db.sql(&format!("CREATE TABLE {table} (id bigint, {columns}{more})"));
}

/// The servers, with the same rows in the table `t` of each and in files beside the first.
struct Sources {
    postgres: Db,
    mysql: Db,
}

impl Sources {
    fn new() -> Self {
        let sources = Self { postgres: Db::new(Server::Postgres), mysql: Db::new(Server::MySql) };
        let Self { postgres, mysql } = &sources;
        postgres.workspace.secret("mysql", [("uri", mysql.uri())]);
        create(postgres, "t", "");
        create(mysql, "t", "");
        let values = COLUMNS.map(|column| format!("CASE WHEN random() > 0.1 THEN {} END", column[4])).join(", ");
        postgres.sql(&format!("SELECT setseed(0.5); INSERT INTO t SELECT n, {values} FROM {}", postgres.numbers(ROWS)));
        let outputs = ["parquet", "jsonl"].map(|format| json!({"files": {"path": format, "format": format}}));
        for output in outputs.into_iter().chain([table("mysql", "t")]) {
            sources.run(json!({"input": table("db", "t"), "output": output})).assert_succeeded();
        }
        sources
    }

    fn run(&self, spec: Value) -> Ran {
        self.postgres.workspace.run(merged(spec, json!({"maxAttempts": 1})))
    }

    /// What a job leaves in a new sink of this kind.
    fn output(&self, spec: &Value, sink: &str) -> Vec<String> {
        let name = unique("out").replace('-', "_");
        let run = |output: Value| {
            let ran = self.run(merged(spec.clone(), json!({"output": output})));
            assert_eq!(ran.code, 0, "{spec} into {sink}: {ran}");
        };
        let (db, secret, more) = match sink {
            "postgres" => (&self.postgres, "db", ""),
            "postgres with a default" => (&self.postgres, "db", ", extra int DEFAULT 7"),
            "mysql" => (&self.mysql, "mysql", ""),
            format => {
                let typed = COLUMNS.map(|column| json!({"name": column[0], "type": column[3]}));
                let schema = [&[json!({"name": "id", "type": "int64"})], &typed[..]].concat();
                run(json!({"files": {"path": name, "format": format, "schema": schema}}));
                let input = json!({"files": {"paths": [name], "format": format}});
                let text = format!("{name}_text");
                self.run(json!({"input": input, "output": {"files": {"path": text}}})).assert_succeeded();
                return lines(&self.postgres.workspace.parts(&text));
            }
        };
        create(db, &name, more);
        run(table(secret, &name));
        sorted(db.sql(&format!("SELECT * FROM {name}")))
    }
}

fn table(secret: &str, name: &str) -> Value {
    json!({"database": {"secretName": secret, "table": name}})
}

#[test]
fn generated_jobs_give_the_same_by_the_typed_path_and_through_text() {
    let sources = Sources::new();
    let files = |format: &str| json!({"files": {"paths": [format], "format": format}});
    let mut random = Rng::with_seed(3);
    let cat = [json!({"command": ["cat"]})];
    for input in [files("parquet"), files("jsonl"), table("db", "t"), table("mysql", "t")] {
        for sink in ["parquet", "csv", "postgres", "postgres with a default", "mysql"] {
            for count in (0..tries()).flat_map(|_| [0, 1, 1, 2]) {
                let mut stages = Vec::from_iter((0..count).map(|_| any_stage(&mut random)));
                // Typed values cannot pass from one function to another.
                stages.dedup_by(|one, other| one.get("python").and(other.get("python")).is_some());
                let typed = json!({"input": input, "mappers": stages});
                // After text, a function would not get Python's own values.
                let first = stages.iter().position(|stage| stage.get("python").is_some()).map_or(0, |place| place + 1);
                let by_text = [&stages[..first], &cat, &stages[first..], &cat].concat();
                let expected = sources.output(&json!({"input": input, "mappers": by_text}), sink);
                assert!(!expected.is_empty(), "{typed} gave nothing");
                let rows = sources.output(&typed, sink);
                let other = rows.iter().zip(&expected).find(|(row, expected)| row != expected);
                assert_eq!((other, rows.len()), (None, expected.len()), "{typed} into {sink}");
            }
        }
    }
}
