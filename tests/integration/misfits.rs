//! Output records that do not fit the schema or the table are bad records.

use serde_json::{Value, json};

use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};
use crate::tables::server::{Db, Server, lines};

const PRICES: &str = "id,day,price\n1,a,1.5\n2,a,\"0,5\"\n3,b,2.5\n4000000000,b,1\n5,b,3.5\n";

fn job(input: Value, output: Value) -> Value {
    json!({"input": {"files": input}, "output": output, "badRecords": {"max": 100_000, "path": "bad"}})
}

fn prices(files: Value) -> Value {
    let schema = [("id", "int32"), ("day", "string"), ("price", "float64")];
    let schema = schema.map(|(name, kind)| json!({"name": name, "type": kind}));
    let files = merged(json!({"path": "out", "schema": schema}), files);
    job(json!({"paths": ["in.csv"], "format": "csv"}), json!({"files": files}))
}

fn parsed(bytes: &[u8]) -> Vec<Value> {
    lines(bytes).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The kept records, by their offsets.
fn kept(workspace: &Workspace) -> Vec<Value> {
    let names = workspace.names("bad").into_iter().filter(|name| !name.starts_with(['_', '.']));
    let mut kept: Vec<_> = names.flat_map(|name| parsed(&workspace.read(&format!("bad/{name}")))).collect();
    kept.sort_by_key(|record| record["offset"].as_u64());
    kept
}

#[track_caller]
fn assert_kept(workspace: &Workspace, ran: &Ran, written: u64, source: &str, expected: &[(Option<usize>, &str)]) {
    let counters = &ran.assert_succeeded().status["counters"];
    assert_eq!([&counters["outputRecords"], &counters["badRecords"]], [&json!(written), &json!(expected.len())]);
    let kept = kept(workspace);
    assert_eq!(kept.len(), expected.len(), "{kept:?}");
    for (record, (offset, words)) in kept.iter().zip(expected) {
        assert!(record["source"].as_str().unwrap().ends_with(source), "{record}");
        assert!(record["offset"] == json!(offset) && record["error"].as_str().unwrap().contains(words), "{record}");
    }
}

fn read_back(workspace: &Workspace, format: &str, filter: &str) -> Vec<String> {
    let input = json!({"files": {"paths": ["out"], "format": format}});
    let output = json!({"files": {"path": "back", "format": "jsonl"}});
    workspace.run(json!({"input": input, "mapper": {"jq": filter}, "output": output})).assert_succeeded();
    lines(&workspace.parts("back"))
}

#[test]
fn a_value_that_misses_the_schema_is_left_out_with_its_source() {
    let python = json!({"python": {"source": "def map(row):\n    return row\n"}});
    for (format, files, mapper) in [
        ("parquet", json!({}), None),
        ("parquet", json!({"partitionBy": ["day"]}), None),
        ("parquet", json!({}), Some(json!({"jq": "{id, day, price: (.price + \"\")}"}))),
        ("parquet", json!({"partitionBy": ["day"]}), Some(python)),
        ("csv", json!({}), None),
        ("csv", json!({"partitionBy": ["day"]}), Some(json!({"jq": "select(.id != \"0\")"}))),
    ] {
        let workspace = Workspace::new();
        workspace.write("in.csv", PRICES);
        let mut spec = prices(merged(files, json!({"format": format})));
        mapper.into_iter().for_each(|mapper| spec["mapper"] = mapper);
        let ran = workspace.run(spec);
        let expected = [(PRICES.find("2,a"), "column \"price\""), (PRICES.find("4000"), "column \"id\"")];
        assert_kept(&workspace, &ran, 3, "in.csv", &expected);
        assert!(kept(&workspace)[0]["record"].as_str().unwrap().contains("\"0,5\""));
        let rows = read_back(&workspace, format, r#""\(.id) \(.day) \(.price)" | [.]"#);
        assert_eq!(rows, [r#"["1 a 1.5"]"#, r#"["3 b 2.5"]"#, r#"["5 b 3.5"]"#]);
    }
}

#[test]
fn nothing_stays_of_a_record_that_fails_inside_a_nested_value() {
    let workspace = Workspace::new();
    let good = [r#"{"s":"a","b":true,"l":[1,2]}"#, r#"{"s":"c","b":false,"l":[4]}"#];
    let text = format!("{}\n{}\n7\n{}\n", good[0], r#"{"s":"b","b":true,"l":[3,"x"]}"#, good[1]);
    workspace.write("in", &text);
    let schema = [("s", "string"), ("b", "bool"), ("l", "list<int64>")];
    let schema = schema.map(|(name, kind)| json!({"name": name, "type": kind}));
    let output = json!({"files": {"path": "out", "format": "parquet", "schema": schema}});
    let ran = workspace.run(job(json!({"paths": ["in"], "format": "jsonl"}), output));
    let expected = [(text.find(r#"{"s":"b""#), "column \"l\""), (text.find('7'), "is not a JSON object")];
    assert_kept(&workspace, &ran, 2, "in", &expected);
    assert_eq!(read_back(&workspace, "parquet", "."), good);
}

#[test]
fn a_line_that_is_no_json_or_names_no_folder_is_left_out() {
    let text = "oops\n{\"k\":\"a\",\"n\":\"1\"}\n{\"k\":[],\"n\":\"2\"}\n{\"k\":\"b\",\"n\":\"3\"}\n";
    let schema = json!([{"name": "k", "type": "string"}, {"name": "n", "type": "string"}]);
    let long = text.replace("[]", &format!("\"{}\"", "x".repeat(300)));
    for (files, text, numbers) in [
        (json!({"format": "jsonl"}), text, "123"),
        (json!({"format": "csv", "schema": schema}), &long, "123"),
        (json!({"format": "jsonl", "partitionBy": ["k"]}), text, "13"),
        (json!({"format": "csv", "partitionBy": ["k"], "schema": schema}), &long, "13"),
        (json!({"format": "parquet", "partitionBy": ["k"], "schema": schema}), &long, "13"),
    ] {
        let workspace = Workspace::new();
        workspace.write("in", text);
        let output = json!({"files": merged(json!({"path": "out"}), files.clone())});
        let mut spec = job(json!({"paths": ["in"]}), output);
        spec["mapper"] = json!({"python": {"source": "def map(line):\n    return line\n"}});
        let ran = workspace.run(spec);
        let expected = [(Some(0), "JSON"), (Some(23), "cannot name a partition's folder")];
        assert_kept(&workspace, &ran, numbers.len() as u64, "in", &expected[..4 - numbers.len()]);
        assert_eq!(read_back(&workspace, files["format"].as_str().unwrap(), ".n | tonumber").concat(), numbers);
    }
}

#[test]
fn a_misfit_names_its_own_file_through_several_mappers() {
    let workspace = Workspace::new();
    workspace.write("a.csv", "id,day,price\n7,c,1\n");
    workspace.write("in.csv", PRICES);
    let mut spec = prices(json!({"format": "csv"}));
    spec["input"]["files"]["paths"] = json!(["a.csv", "in.csv"]);
    spec["mappers"] = json!([{"jq": "select(.id != \"1\")"}, {"jq": ".day += \"x\""}]);
    let expected = [(PRICES.find("2,a"), "column \"price\""), (PRICES.find("4000"), "column \"id\"")];
    assert_kept(&workspace, &workspace.run(spec), 3, "in.csv", &expected);
    assert_eq!(read_back(&workspace, "csv", ".id | tonumber"), ["7", "3", "5"]);
}

#[test]
fn a_preview_prints_only_what_fits() {
    let workspace = Workspace::new();
    workspace.write("in.csv", PRICES);
    let mut command = workspace.job("run", &prices(json!({"format": "parquet"})));
    let ran = Ran::from(command.args(["--limit", "5"]).output().unwrap());
    let ids: Vec<_> = parsed(ran.stdout.as_bytes()).iter().map(|row| row["id"].clone()).collect();
    assert!(ran.code == 0 && ids == ["1", "3", "5"], "{ran}");
}

#[test]
fn too_many_misfits_and_a_schema_that_fits_nothing_fail_the_job() {
    let all_bad = |count| format!("id,day,price\n{}", "1,a,\"0,5\"\n".repeat(count));
    for (text, max, reason, words) in [
        (PRICES.into(), 0, "BadOutput", "column \"price\""),
        (PRICES.into(), 1, "TooManyBadRecords", "column \"id\""),
        (all_bad(10), 100_000, "BadOutput", "none of a split's 10 output records fits"),
        (all_bad(1000) + "1,a,1\n", 100_000, "BadOutput", "none of the first 1000 output records fits"),
    ] {
        let workspace = Workspace::new();
        workspace.write("in.csv", text);
        let ran = workspace.run(merged(prices(json!({"format": "parquet"})), json!({"badRecords": {"max": max}})));
        let message = ran.assert_failed(reason, words).status["message"].as_str().unwrap();
        assert!(message.contains("in.csv") && !message.contains("0,5"), "{message}");
    }
}

fn load(db: &Db, text: &str, on_conflict: &str, publish: &str) -> Ran {
    db.workspace.write("in.jsonl", text);
    let output = merged(Db::spec(json!({"table": "t", "onConflict": on_conflict})), json!({"publish": publish}));
    db.workspace.run(job(json!({"paths": ["in.jsonl"], "format": "jsonl"}), output))
}

#[test]
fn a_record_that_misses_the_table_is_left_out_with_its_source() {
    let records = [
        (r#"{"id":1,"name":"a","day":"2026-01-02"}"#, None),
        (r#"{"id":1,"name":null}"#, Some("name")),
        (r#"{"id":2,"name":"b","size":"0,5"}"#, Some("size")),
        (r#"{"id":3,"name":"long"}"#, Some("name")),
        (r#"{"id":4,"name":"d","size":70000}"#, Some("size")),
        (r#"{"id":5,"name":"e","day":"2026-02-30"}"#, Some("day")),
        ("[6]", Some("JSON object")),
        (r#"{"id":7,"name":"g","size":7}"#, None),
    ];
    Server::at_once(Server::ENGINES, |server| {
        for on_conflict in ["Fail", "Ignore", "Update"] {
            for publish in ["EachSplit", "AtEnd"] {
                let db = Db::new(server);
                db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3) NOT NULL, size smallint, day date)");
                let mut records = records.to_vec();
                if on_conflict != "Update" {
                    records.push((r#"{"id":8}"#, Some("name")));
                }
                let text: String = records.iter().map(|(line, _)| format!("{line}\n")).collect();
                let expected: Vec<_> =
                    records.iter().filter_map(|(line, words)| Some((text.find(line), (*words)?))).collect();
                assert_kept(&db.workspace, &load(&db, &text, on_conflict, publish), 2, "in.jsonl", &expected);
                assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|a|∅|2026-01-02", "7|g|7|∅"]);
            }
        }
    });
}

#[test]
fn a_misfit_of_an_earlier_batch_keeps_its_place() {
    let line = |id| {
        let name = if id % 1500 == 700 { "long" } else { "a" };
        format!("{{\"id\":{id},\"name\":\"{name}\",\"note\":\"{}\"}}\n", "x".repeat(800))
    };
    let text: String = (0..4000).map(line).collect();
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3), note text)");
        let expected = [700, 2200, 3700].map(|id| (text.find(&line(id)), "name"));
        assert_kept(&db.workspace, &load(&db, &text, "Fail", "EachSplit"), 3997, "in.jsonl", &expected);
        assert_eq!(db.sql("SELECT count(*), sum(id) FROM t"), [format!("3997|{}", 3999 * 2000 - 6600)]);
    });
}

#[test]
fn a_null_that_a_trigger_fills_is_no_misfit_and_a_duplicate_key_fails_the_job() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3) NOT NULL)");
        db.sql(server.pick(
            "CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS \
             $$BEGIN NEW.name = coalesce(NEW.name, 'x'); RETURN NEW; END$$; \
             CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill()",
            "CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW SET NEW.name = coalesce(NEW.name, 'x')",
        ));
        load(&db, "{\"id\":1,\"name\":null}\n{\"id\":2,\"name\":\"b\"}\n", "Fail", "EachSplit").assert_succeeded();
        load(&db, "{\"id\":3,\"name\":\"c\"}\n{\"id\":1,\"name\":null}\n", "Fail", "EachSplit")
            .assert_failed("BadOutput", "duplicate");
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|x", "2|b"]);
    });
}

#[test]
fn a_row_whose_update_does_not_fit_stays_as_it_was() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3) NOT NULL)");
        db.sql("INSERT INTO t VALUES (1, 'a'), (2, 'b'), (3, 'c')");
        let ran = db.workspace.run(json!({
            "input": Db::spec(json!({"table": "t"})),
            "mapper": {"jq": r#".name = [null, null, "x", "long"][.id]"#},
            "output": Db::spec(json!({"table": "t", "onConflict": "Update"})),
            "badRecords": {"max": 2},
        }));
        assert_eq!(ran.assert_succeeded().status["counters"]["badRecords"], 2);
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|a", "2|x", "3|c"]);
    });
}

#[test]
fn a_table_is_replaced_by_the_records_that_fit() {
    let text = "{\"id\":1,\"name\":null}\n{\"id\":2,\"name\":\"long\"}\n{\"id\":3,\"name\":\"c\"}\n";
    Server::at_once(Server::ALL, |server| {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, name varchar(3) NOT NULL)");
        db.sql("INSERT INTO t VALUES (1, 'old'), (3, 'old')");
        let replace = |text: &str| {
            db.workspace.write("in.jsonl", text);
            let output = merged(Db::spec(json!({"table": "t"})), json!({"ifExists": "Replace"}));
            db.workspace.run(job(json!({"paths": ["in.jsonl"], "format": "jsonl"}), output))
        };
        replace(&text.replace("\"c\"", "null")).assert_failed("ExpectationFailed", "the new output is empty");
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|old", "3|old"]);
        assert_kept(&db.workspace, &replace(text), 1, "in.jsonl", &[(Some(0), "name"), (Some(21), "name")]);
        assert_eq!(db.sql("SELECT * FROM t"), ["3|c"]);
    });
}
