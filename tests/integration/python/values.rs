use fastrand::Rng;
use serde_json::{Value, json};

use super::{CURRENT, Job, OLDEST, PYPY};
use crate::mappers::json_lines;
use crate::tables::server::{Db, Server};

const SAME: &str = "def map(record): return record";

fn random_value(rng: &mut Rng, depth: u32) -> Value {
    let text = |rng: &mut Rng| -> String {
        let length = [0, 1, 2, 300][rng.usize(..4)];
        (0..length).map(|_| rng.choice(['a', '"', '\\', '\n', '\0', '\x7f', 'é', '😀']).unwrap()).collect()
    };
    let length = if depth < 2 && rng.u8(..200) == 0 { 1001 } else { rng.usize(..5) };
    match rng.u8(..if depth > 3 { 6 } else { 9 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => (rng.i64(..) >> rng.u32(..64)).into(),
        3 => rng.u64(..).into(),
        4 => Some(f64::from_bits(rng.u64(..))).filter(|float| float.is_finite()).unwrap_or(0.5).into(),
        5 => text(rng).into(),
        6 => (0..length).map(|_| random_value(rng, depth + 1)).collect(),
        _ => (0..length).map(|index| (format!("{}{index}", text(rng)), random_value(rng, depth + 1))).collect(),
    }
}

#[test]
fn any_json_comes_back_as_it_went_in() {
    let mut rng = Rng::with_seed(1);
    let input: String = (0..1500).map(|_| format!("{}\n", json!({ "v": random_value(&mut rng, 0) }))).collect();
    let as_python_reads_it = "import json\ndef map(line): return json.loads(line)";
    for python in [OLDEST, CURRENT, PYPY] {
        let (output, _) = Job::new(python, "jsonl", SAME).file("a", &input).output();
        assert!(output == Job::new(python, "lines", as_python_reads_it).file("a", &input).output().0);
        assert!(json_lines(output.as_bytes()) == json_lines(input.as_bytes()));
    }
}

#[test]
fn a_number_that_no_float_holds_keeps_its_digits_until_it_is_computed_with() {
    let row = r#"{"a":0.12345678901234567890123,"b":[-123456789012345678901234567890123456789012,1e999],"c":170141183460469231731687303715884105727}"#;
    let source = "def map(row): return {**row, 'twice': row['a'] * 2, 'kind': isinstance(row['a'], float)}";
    let (output, _) = Job::new(OLDEST, "jsonl", source).file("a", format!("{row}\n{row}\n")).output();
    assert_eq!(output, format!("{},\"twice\":0.24691357802469135,\"kind\":true}}\n", &row[..row.len() - 1]).repeat(2));
}

#[test]
fn dates_decimals_bytes_and_numpy_values_are_spelled_as_the_type_tables_say() {
    let cases = [
        ("date(2026, 1, 31)", r#""2026-01-31""#),
        ("datetime.min", r#""0001-01-01T00:00:00""#),
        ("datetime.max.replace(tzinfo=timezone.utc)", r#""9999-12-31T23:59:59.999999+00:00""#),
        (
            "{date(2026, 10, 20): datetime(2026, 10, 20, 0, 0, 10, 10, fold=1)}",
            r#"{"2026-10-20":"2026-10-20T00:00:10.00001"}"#,
        ),
        ("datetime(2026, 1, 31, 12, 0, 0, 500000)", r#""2026-01-31T12:00:00.5""#),
        ("datetime(2026, 1, 31, 12, 0, 10, tzinfo=timezone(timedelta(hours=2)))", r#""2026-01-31T10:00:10+00:00""#),
        ("(time(12), timedelta(seconds=90), -timedelta(seconds=0.5))", r#"["12:00:00","PT90S","PT-0.5S"]"#),
        ("-timedelta(hours=300_000, microseconds=1)", r#""PT-300000H-0.000001S""#),
        ("[Decimal('240.00'), Decimal('1E-8'), Decimal('NaN')]", r#"[240.00,0.00000001,"NaN"]"#),
        ("[b'\\xff', bytearray(b'a'), bytearray(), b'']", r#"["/w==","YQ==","",""]"#),
        ("[float('nan'), -float('inf'), 1.0, (), (1,)]", r#"["NaN","-Infinity",1.0,[],[1]]"#),
        ("{1: 2, None: 3, 'a': 4, (1, 'b'): 5}", r#"{"1":2,"null":3,"a":4,"[1,\"b\"]":5}"#),
        (
            "[UUID(int=1), Path('a/b'), Counter('aa'), HTTPStatus.OK]",
            r#"["00000000-0000-0000-0000-000000000001","a/b",{"a":2},200]"#,
        ),
        ("array.array('i', [1, 2])", "[1,2]"),
        ("[np.float32(0.1), np.float64(0.1), np.int8(-3), np.bool_(1), np.str_('a')]", r#"[0.1,0.1,-3,true,"a"]"#),
        ("np.array([[0.1, np.nan], [1e20, 2]], 'float32').T", r#"[[0.1,1e+20],["NaN",2.0]]"#),
        (
            "[np.arange(2), np.array(7), np.array([], 'float32'), np.ma.array([1, 2], mask=[0, 1])]",
            "[[0,1],7,[],[1,null]]",
        ),
        ("np.array(['2026-01-31T00:00:00.000000001', 'NaT'], 'M8[ns]')", r#"["2026-01-31T00:00:00.000000001",null]"#),
        ("[np.datetime64('2026-01-31'), np.timedelta64(-1500, 'ms')]", r#"["2026-01-31","PT-1.5S"]"#),
        ("[pd.NA, pd.NaT, pd.Timestamp('2026-01-31 00:00:00.25')]", r#"[null,null,"2026-01-31T00:00:00.25"]"#),
    ];
    let source = "import array, numpy as np, pandas as pd\nfrom collections import Counter\nfrom datetime import *\n\
                  from decimal import Decimal\nfrom http import HTTPStatus\nfrom pathlib import Path\n\
                  from uuid import UUID\ndef map(line): return {'v': eval(line)}";
    let (output, _) = Job::new(CURRENT, "lines", source).file("a", cases.map(|(code, _)| code).join("\n")).output();
    assert_eq!(output.lines().collect::<Vec<_>>(), cases.map(|(_, json)| format!("{{\"v\":{json}}}")));
}

#[test]
fn a_table_passes_through_unchanged() {
    for server in [Server::Postgres, Server::MySql] {
        let db = Db::new(server);
        let columns = "id bigint PRIMARY KEY, amount decimal(38, 10), day date, note text";
        db.sql(&format!("CREATE TABLE t ({columns}); CREATE TABLE copy ({columns})"));
        db.sql("INSERT INTO t VALUES (9007199254740993, 1234567890123456789012345678.0123456789, '2026-01-31', 'é')");
        db.sql("INSERT INTO t VALUES (1, 0.0000000001, NULL, '')");
        let mapper = json!({ "python": { "source": SAME, "interpreter": OLDEST.path() } });
        let [input, output] = ["t", "copy"].map(|table| Db::spec(json!({ "table": table })));
        db.workspace.run(json!({ "input": input, "mapper": mapper, "output": output })).assert_succeeded();
        let [copy, original] =
            ["copy", "t"].map(|table| crate::tables::server::sorted(db.export(json!({ "table": table }))));
        assert_eq!(copy, original);
    }
}

#[test]
fn a_date_column_takes_no_time_with_an_offset_though_it_is_midnight_in_utc() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql(&format!("CREATE TABLE t (day date, at {})", server.pick("timestamp", "datetime")));
        let load = |column: &str, time: &str| {
            db.workspace.write("in", time);
            let source =
                format!("import datetime\ndef map(line): return dict({column}=datetime.datetime.fromisoformat(line))");
            let mapper = json!({ "python": { "source": source, "interpreter": OLDEST.path() } });
            let input = json!({ "files": { "paths": ["in"], "format": "lines" } });
            db.workspace.run(json!({ "input": input, "mapper": mapper, "output": Db::spec(json!({ "table": "t" })) }))
        };
        for time in ["2026-03-01T19:00:00-05:00", "2026-03-02T00:00:00+01:00"] {
            let ran = load("day", time);
            assert!(ran.code == 1 && ran.to_string().contains("which a date cannot hold"), "{ran}");
        }
        load("day", "2026-03-05T00:00:00+00:00").assert_succeeded();
        load("at", "2026-03-01T19:00:00-05:00").assert_succeeded();
        assert_eq!(db.sql("SELECT day FROM t WHERE at IS NULL"), ["2026-03-05"]);
        assert_eq!(db.sql("SELECT at FROM t WHERE day IS NULL"), ["2026-03-02 00:00:00"]);
    }
}

#[test]
fn json_is_read_as_json_loads_reads_it() {
    let rows = "{\"v\": NaN, \"w\": [Infinity, -Infinity, -1], \"s\": \"NaN \\\" \\udcb2\"}\n";
    let source = "def map(row): return [ascii(row), row]";
    let expected = r#"{'v': nan, 'w': [inf, -inf, -1], 's': 'NaN " \udcb2'}
{"v":"NaN","w":["Infinity","-Infinity",-1],"s":"NaN \" \udcb2"}
"#;
    for (format, columns) in [("jsonl", json!(null)), ("json", json!(null)), ("jsonl", json!(["v", "w", "s"]))] {
        let job = Job::new(OLDEST, format, source).file("a", rows);
        assert_eq!(job.with(json!({ "input": { "files": { "columns": columns } } })).output().0, expected);
    }
    let job = Job::new(OLDEST, "jsonl", "").file("a", "{\"v\":NaN,\"w\":-Infinity}\n").with(json!({ "mapper": null }));
    assert_eq!(job.output().0, "{\"v\":\"NaN\",\"w\":\"-Infinity\"}\n");
    let job = job.with(json!({ "mapper": { "jq": "[(.v | isnan), .w < -1e300]" } }));
    assert_eq!(job.output().0, "[true,true]\n");
}

#[test]
fn a_column_that_is_spelled_otherwise_than_its_key_is_not_null() {
    let job = Job::new(OLDEST, "jsonl", SAME).file("Day=1/a", "{\"user_id\":1,\"day\":2}\n");
    assert_eq!(job.output().0, "{\"user_id\":1,\"day\":2}\n");
    let job = job.with(json!({ "input": { "files": { "columns": ["userId"] } } }));
    job.run().assert_failed("TooManyBadRecords", "has the key \"user_id\", and not \"userId\"");
}

#[test]
fn pypy_writes_what_cpython_does() {
    let source = "import datetime, decimal\ndef map(line):\n  \
                  return {'v': (b'a', bytearray(b'b'), bytearray(), decimal.Decimal('1.50'), datetime.date.min), 'w': eval(line)}";
    for python in [OLDEST, PYPY] {
        let job =
            Job::new(python, "lines", source).file("a", "{1}\n2**70\n").with(json!({ "badRecords": { "max": 1 } }));
        assert_eq!(
            job.output().0,
            "{\"v\":[\"YQ==\",\"Yg==\",\"\",1.50,\"0001-01-01\"],\"w\":1180591620717411303424}\n"
        );
    }
}
