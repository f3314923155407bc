//! The mapping of types to JSON and Parquet, and back.

use serde_json::json;

use super::server::{Db, Server, lines};

/// A type, a value in SQL, and its JSON.
type Case = (&'static str, &'static str, &'static str);

const POSTGRES: &[Case] = &[
    ("boolean", "true", "true"),
    ("smallint", "-32768", "-32768"),
    ("bigint", "9223372036854775807", "9223372036854775807"),
    ("numeric", "123456789012345678901234567890123456789012.50", "123456789012345678901234567890123456789012.50"),
    ("numeric", "'NaN'", r#""NaN""#),
    ("numeric(12,4)", "-0.05", "-0.0500"),
    ("real", "3.4028235e38", "3.4028235e+38"),
    ("float8", "0.1::float8 + 0.2", "0.30000000000000004"),
    ("float8", "'-Infinity'", r#""-Infinity""#),
    ("money", "1234.56", "1234.56"),
    ("text", "''", r#""""#),
    ("text", r"E'a\tb\n\\N \x01 ''é'' 😀\r\\.'", r#""a\tb\n\\N \u0001 'é' 😀\r\\.""#),
    ("char(3)", "'a'", r#""a  ""#),
    ("bytea", r"'\x00ff5c'", r#""AP9c""#),
    ("bytea", "''", r#""""#),
    ("date", "'2024-02-03'", r#""2024-02-03""#),
    ("date", "'0044-03-15 BC'", r#""0044-03-15 BC""#),
    ("time", "'23:59:59.000001'", r#""23:59:59.000001""#),
    ("timetz", "'10:00+05:45'", r#""10:00:00+05:45""#),
    ("timestamp", "'2026-03-29 02:30:00.5'", r#""2026-03-29T02:30:00.5""#),
    ("timestamptz", "'2026-01-02 03:04:05+02'", r#""2026-01-02T01:04:05+00:00""#),
    ("timestamptz", "'0044-03-15 12:00+00 BC'", r#""0044-03-15T12:00:00+00:00 BC""#),
    ("interval", "'1 year -2 days +03:00:00.5'", r#""P1Y-2DT3H0.5S""#),
    ("uuid", "'A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11'", r#""a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11""#),
    ("inet", "'10.0.0.1/8'", r#""10.0.0.1/8""#),
    ("varbit", "B''", r#""""#),
    ("mood", "'so, so'", r#""so, so""#),
    ("positive", "7", "7"),
    ("pair", "ROW(1, 'a b')", r#""(1,\"a b\")""#),
    ("tstzrange", "'[2026-01-02 03:00+02,)'", r#""[\"2026-01-02 01:00:00+00\",)""#),
    ("jsonb", r#"'{"a": [1e30, "\n"]}'"#, r#"{"a": [1000000000000000000000000000000, "\n"]}"#),
    ("json", r#"'{"b":1, "b":2}'"#, r#"{"b":1, "b":2}"#),
    ("jsonb", r#"'"plain"'"#, r#""plain""#),
    ("jsonb", r#"'"123"'"#, r#""\"123\"""#),
    ("int[]", "'{}'", "[]"),
    ("int[][]", "'{{1,NULL},{3,4}}'", "[[1,null],[3,4]]"),
    ("text[]", r#"ARRAY['', 'NULL', NULL, 'a"\,{}']"#, r#"["","NULL",null,"a\"\\,{}"]"#),
    ("mood[]", "'{fine}'", r#"["fine"]"#),
    ("bytea[]", r"ARRAY['\x00ff'::bytea]", r#"["AP8="]"#),
    ("timestamptz[]", "ARRAY['2026-01-02 03:00+02'::timestamptz]", r#"["2026-01-02T01:00:00+00:00"]"#),
];

/// Values that JSON holds, but that Parquet's type for them does not or that its reader shows in another way.
const POSTGRES_JSON_ONLY: &[Case] = &[
    ("numeric(5,2)", "'NaN'", r#""NaN""#),
    ("timestamptz", "'infinity'", r#""infinity""#),
    ("date", "'12345-01-01'", r#""12345-01-01""#),
    ("int[]", "'[0:1]={5,6}'", r#""[0:1]={5,6}""#),
    ("jsonb", "'null'", r#""null""#),
    ("jsonb", r#"'"12"'"#, r#""\"12\"""#),
    ("jsonb", r#"'""'"#, r#""\"\"""#),
    ("jsonb[]", "ARRAY['[1]', '{}', 'null', NULL]::jsonb[]", r#"["[1]",{},"null",null]"#),
];

const MYSQL: &[Case] = &[
    ("boolean", "true", "1"),
    ("tinyint unsigned", "255", "255"),
    ("int(5) zerofill", "42", "42"),
    ("int unsigned", "4294967295", "4294967295"),
    ("bigint unsigned", "18446744073709551615", "18446744073709551615"),
    ("decimal(65,30)", "-1.000000000000000000000000000001", "-1.000000000000000000000000000001"),
    ("decimal(12,4)", "-0.05", "-0.0500"),
    ("float", "1.2345678", "1.2345678"),
    ("float", "3.4028234e38", "3.4028235e+38"),
    ("double", "0.1e0 + 0.2e0", "0.30000000000000004"),
    ("bit(64)", "18446744073709551615", "18446744073709551615"),
    ("bit(1)", "0", "0"),
    ("year", "0", "0"),
    ("text", "''", r#""""#),
    ("text", r"'a\tb\n\\N \0 ''é'' 😀\r?'", r#""a\tb\n\\N \u0000 'é' 😀\r?""#),
    ("char(3) CHARACTER SET latin1", "'é'", r#""é""#),
    ("varchar(3) COLLATE utf8mb4_bin", "'a '", r#""a ""#),
    ("blob", "X'00ff5c'", r#""AP9c""#),
    ("varbinary(2)", "''", r#""""#),
    ("point", "POINT(1, 2)", r#""AAAAAAEBAAAAAAAAAAAA8D8AAAAAAAAAQA==""#),
    ("date", "'2024-02-03'", r#""2024-02-03""#),
    ("time(1)", "'-838:59:58.5'", r#""-838:59:58.5""#),
    ("datetime(6)", "'2026-03-29 02:30:00.5'", r#""2026-03-29T02:30:00.500000""#),
    ("timestamp NULL", "'2026-01-02 06:49:05'", r#""2026-01-02T01:04:05+00:00""#),
    ("enum('2', '1')", "'1'", r#""1""#),
    ("set('a', 'b')", "''", r#""""#),
    ("json", r#"'{"a": [1, "x"]}'"#, r#"{"a": [1, "x"]}"#),
];

const MYSQL_JSON_ONLY: &[Case] = &[
    ("date", "'0000-00-00'", r#""0000-00-00""#),
    ("datetime", "'0000-00-00'", r#""0000-00-00T00:00:00""#),
    ("json", "'null'", r#""null""#),
];

/// Makes `t`, with a row of the values and a row of NULLs, and an empty `copy`. Returns the rows' JSON.
fn fill(db: &Db, cases: &[Case]) -> [String; 2] {
    if db.server.pick(true, false) {
        let odd = ["timezone = 'Asia/Kathmandu'", "datestyle = 'SQL, DMY'", "intervalstyle = sql_standard"];
        for setting in odd.into_iter().chain(["extra_float_digits = -3", "bytea_output = escape"]) {
            db.sql(&format!("ALTER DATABASE {} SET {setting}", db.name));
        }
        db.sql("CREATE TYPE mood AS ENUM ('fine', 'so, so'); CREATE TYPE pair AS (a int, b text)");
        db.sql("CREATE DOMAIN positive AS int CHECK (VALUE > 0)");
    }
    let each = |form: &dyn Fn(usize, &Case) -> String| -> String {
        cases.iter().enumerate().map(|(at, case)| form(at, case)).collect()
    };
    let columns = each(&|at, case| format!(", c{at} {}", case.0));
    db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY{columns}); CREATE TABLE copy (id int PRIMARY KEY{columns})"));
    db.sql(&format!(
        "INSERT INTO t VALUES (1{}); INSERT INTO t (id) VALUES (2)",
        each(&|_, case| format!(", {}", case.1))
    ));
    [
        format!("{{\"id\":1{}}}", each(&|at, case| format!(",\"c{at}\":{}", case.2))),
        format!("{{\"id\":2{}}}", each(&|at, _| format!(",\"c{at}\":null"))),
    ]
}

#[track_caller]
fn assert_copied(db: &Db) {
    assert_eq!(db.sql("SELECT * FROM copy ORDER BY id"), db.sql("SELECT * FROM t ORDER BY id"));
    // The server shows a FLOAT in too few digits to compare it by the above alone.
    assert_eq!(db.splits(&json!({"table": "copy"})), db.splits(&json!({"table": "t"})));
}

#[test]
fn every_type_has_its_documented_json_and_loads_back_whatever_the_servers_settings() {
    for server in Server::ALL {
        let db = Db::new(server);
        let expected = fill(&db, &server.pick([POSTGRES, POSTGRES_JSON_ONLY], [MYSQL, MYSQL_JSON_ONLY]).concat());
        let exported = db.export(json!({"table": "t"}));
        assert_eq!(exported, expected);
        db.load(&exported, json!({"table": "copy"})).assert_succeeded();
        assert_copied(&db);
    }
}

#[test]
fn every_type_is_copied_from_table_to_table_on_its_own() {
    let db = Db::new(Server::Postgres);
    let cases = [POSTGRES, POSTGRES_JSON_ONLY].concat();
    fill(&db, &cases);
    // One column of a type that goes as text would take the others with it.
    for (place, case) in cases.iter().enumerate() {
        let query = format!("SELECT id, c{place} FROM t");
        let output = json!({"database": {"secretName": "db", "table": "copy"}, "ifExists": "Append"});
        db.workspace.run(json!({"input": Db::spec(json!({"query": query})), "output": output})).assert_succeeded();
        let copied = db.sql(&format!("WITH gone AS (DELETE FROM copy RETURNING *) SELECT id, c{place} FROM gone"));
        assert_eq!(copied, db.sql(&query), "{case:?}");
    }
}

#[test]
fn random_numbers_and_times_come_out_as_postgres_itself_prints_them() {
    let db = Db::new(Server::Postgres);
    db.sql(
        "SELECT setseed(0.5); CREATE TABLE t AS SELECT n AS id, ((random() - 0.5) * 65000)::smallint AS small, \
           round(((random() - 0.5) * 10 ^ (n % 60 - 30))::numeric, n % 41) AS exact, random() * 10 ^ (n % 50 - 25) AS float, \
           date '2000-01-01' + ((random() - 0.25) * 9000000)::int AS day, md5(n::text)::uuid AS uuid,  \
           timestamp(6) '2000-01-01' + round(((random() - 0.3) * 7 * 10 ^ (n % 12))::numeric, n % 7) * interval '1 s' AS time, \
           to_timestamp(random() * 4e9) AS instant, '10.0.0.1'::inet + n AS address, n % 2 = 0 AS even \
         FROM generate_series(1, 5000) AS n",
    );
    db.sql("INSERT INTO t (id, exact, day, time) VALUES (0, 0, '0001-12-31 BC', '-infinity'), (-1, 1e40, '0001-01-01', 'epoch')");
    let exported = db.splits(&json!({"table": "t", "splitBy": ["id"]})).concat();
    let printed = db.sql("SET timezone = 'UTC'; SELECT row_to_json(t) FROM t ORDER BY id");
    assert_eq!(exported.len(), printed.len());
    exported.iter().zip(&printed).for_each(|(ours, theirs)| assert_eq!(ours, theirs));
}

#[test]
fn a_query_gives_the_same_json_as_its_table() {
    for server in [Server::PgBouncer, Server::MySql] {
        let db = Db::new(server);
        let expected = fill(&db, server.pick(POSTGRES, MYSQL));
        assert_eq!(db.export(json!({"query": "SELECT * FROM t", "splitBy": ["id"], "splits": 2})), expected);
    }
}

#[test]
fn a_json_document_with_line_ends_stays_one_record() {
    let db = Db::new(Server::Postgres);
    assert_eq!(db.export(json!({"query": r#"SELECT E'{\r\n\t"a": 1\n}'::json AS j"#})), [r#"{"j":{   "a": 1 }}"#]);
}

#[test]
fn a_table_goes_to_parquet_and_back_unchanged() {
    for server in Server::ENGINES {
        let db = Db::new(server);
        // Parquet's reader numbers years before 1 as ISO 8601 does, which PostgreSQL does not read.
        let cases = server.pick(POSTGRES, MYSQL).iter().filter(|case| !case.1.contains(" BC"));
        fill(&db, &cases.copied().collect::<Vec<_>>());
        let output = json!({"files": {"path": "out", "format": "parquet"}});
        db.workspace
            .run(json!({"input": Db::spec(json!({"table": "t", "splits": 2})), "output": output}))
            .assert_succeeded();
        let input = json!({"files": {"paths": ["out"], "format": "parquet"}});
        db.workspace.run(json!({"input": input, "output": Db::spec(json!({"table": "copy"}))})).assert_succeeded();
        assert_copied(&db);
    }
}

#[test]
fn typed_rows_keep_the_sources_types_even_when_there_are_none() {
    use mapjob_mapper::{Block, Shape};
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (a int, b numeric(9,2), c numeric, d date, e timestamp, f bytea, g uuid, h real)");
    let fields = json!({"table": "t"});
    let mut reader = db.open(&fields, &db.plan(&fields).ranges[0], None, Shape::Rows).unwrap();
    let Some(Block::Rows(batch)) = reader.next_block().unwrap() else { panic!("no batch came") };
    let types: Vec<_> = batch.schema().fields().iter().map(|field| field.data_type().to_string()).collect();
    let expected = "Int32; Decimal128(9, 2); Utf8; Date32; Timestamp(µs); Binary; FixedSizeBinary(16); Float32";
    assert_eq!((batch.num_rows(), types.join("; ").as_str()), (0, expected));
}

#[test]
fn a_value_that_parquet_cannot_hold_is_a_bad_record_and_never_a_null() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, tags int[], day date)");
    db.sql("INSERT INTO t VALUES (1, '{1}', '2026-01-01'), (2, '{2}', 'infinity'), (3, '{3}', NULL)");
    let job = |path: &str, max: u32| {
        let output = json!({"files": {"path": path, "format": "parquet"}});
        db.workspace
            .run(json!({"input": Db::spec(json!({"table": "t"})), "output": output, "badRecords": {"max": max}}))
    };
    job("strict", 0).assert_failed("TooManyBadRecords", "column \"day\"");
    job("lenient", 1).assert_succeeded();
    let input = json!({"files": {"paths": ["lenient"], "format": "parquet"}});
    db.workspace.run(json!({"input": input, "output": {"files": {"path": "json"}}})).assert_succeeded();
    let kept = [r#"{"id":1,"tags":[1],"day":"2026-01-01"}"#, r#"{"id":3,"tags":[3],"day":null}"#];
    assert_eq!(lines(&db.workspace.parts("json")), kept);
}
