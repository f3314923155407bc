//! What one mapper gets of another.

use mapjob_engine::local::LocalJob;
use mapjob_engine::map::{MapResult, Mapper, Output};
use serde_json::{Value, json};

use super::{Job, python, rows, shell};
use crate::support::Ran;
use crate::support::cluster::merged;

fn tells_types() -> Value {
    python("def map(record): return type(record).__name__ + ' ' + str(record)")
}

#[test]
fn a_printed_object_is_a_row_and_any_other_line_is_text() {
    let lines = "{\"a\":1}\n12\n[1]\n{x}\n\n";
    let after = |first: Value| Job::new("lines", json!([first, tells_types()])).file("a", lines).output();
    assert_eq!(after(shell("cat")), "dict {'a': 1}\nstr 12\nstr [1]\nstr {x}\nstr \n");
    assert_eq!(after(python("def map(line): return line")), after(shell("cat")));
    assert_eq!(after(json!({"grep": "a"})), "str {\"a\":1}\n");
}

#[test]
fn a_printed_object_that_is_not_json_is_a_bad_record_for_python() {
    let broken =
        [r#"{"a":}"#, r#"{"a" 1}"#, r#"{"a":[1,]}"#, r#"{"a":1,}"#, r#"{"a":trve}"#, r#"{"a":1} 2"#, r#"{"a":"#];
    let job = Job::new("lines", json!([shell("cat"), tells_types()]))
        .file("a", broken.join("\n") + "\n{ \"a\" : [ 1 , { } ] } \n")
        .with(json!({"badRecords": {"max": 10, "path": "bad"}}));
    assert_eq!(job.output(), "dict {'a': [1, {}]}\n");
    assert_eq!(job.kept().iter().map(|kept| kept["record"].as_str().unwrap()).collect::<Vec<_>>(), broken);
}

#[test]
fn a_filter_gives_values_unless_it_asks_for_raw_text() {
    let after = |filter: &str| {
        Job::new("jsonl", json!([{"jq": filter}, tells_types()])).file("a", "{\"raw\":\"1\"}\n").output()
    };
    assert_eq!(after(".raw, (.raw | tonumber), [.raw]"), "str 1\nint 1\nlist ['1']\n");
    assert_eq!(after(".raw | raw"), "str 1\n");
}

#[test]
fn a_later_command_runs_for_each_file_or_once_for_no_input() {
    let counts = shell("echo ${mapreduce_map_input_file##*/} $(wc -l)");
    let job = |pattern: &str| Job::new("lines", json!([{"grep": pattern}, counts])).file("a", "x\ny\nx\n");
    assert_eq!(job("x").file("b", "x\n").output(), "a 2\nb 1\n");
    assert_eq!(job("z").output(), "a 0\n");
}

#[test]
fn each_mapper_has_its_own_variables() {
    let with = |mapper: Value, value: &str| merged(mapper, json!({"env": [{"name": "WORD", "value": value}]}));
    let mappers = json!([
        with(shell("sed s/$/$WORD/"), "1"),
        shell("sed s/$/${WORD:-none}/"),
        with(python("import os\ndef map(line): return line + os.environ['WORD']"), "3"),
    ]);
    assert_eq!(Job::new("lines", mappers).file("a", "x\n").output(), "x1none3\n");
}

#[test]
fn whole_files_give_lines_to_the_next_mapper() {
    let mappers = |first: Value| json!([first, {"jq": "[(input_filename | split(\"/\") | last), .]"}]);
    let job = |first: Value| Job::new("file", mappers(first)).file("a", "one").file("b", "three");
    assert_eq!(job(shell("wc -c")).output(), "[\"a\",3]\n[\"b\",5]\n");
    assert_eq!(job(python("def map(path): return str(path.stat().st_size)")).output(), "[\"a\",3]\n[\"b\",5]\n");
}

#[test]
fn a_limit_counts_the_input_and_plan_shows_the_pipeline() {
    let job = Job::new("jsonl", json!([{"jq": "., ."}, shell("cat"), {"jq": ".id"}])).file("a", rows(0..9));
    let preview = Ran::from(job.workspace.job("run", &job.spec).args(["--limit", "2"]).output().unwrap());
    assert_eq!(preview.stdout, "0\n0\n1\n1\n", "{preview}");
    let plan = Ran::from(job.workspace.job("plan", &job.spec).output().unwrap());
    let pipeline = "JSON lines -> jq over JSON values -> command over JSON values -> jq over lines or rows -> lines";
    assert!(plan.stdout.contains(pipeline), "{plan}");
}

#[derive(Clone)]
struct Reverse;

impl Mapper for Reverse {
    type Input<'a> = &'a str;

    fn map(&mut self, line: &str, output: &mut Output) -> MapResult {
        Ok(output.emit(line.chars().rev().collect::<String>().as_bytes())?)
    }
}

#[test]
fn a_programs_own_mapper_takes_the_place_of_the_native_one() {
    let run = |middle: Value| {
        let job = Job::new("lines", json!([{"grep": "a"}, middle, shell("sed s/$/!/")])).file("a", "abc\nd\n");
        let [input, output] = ["in", "out"].map(|folder| job.workspace.path().join(folder));
        let job = job.with(json!({"input": {"files": {"paths": [input]}}, "output": {"files": {"path": output}}}));
        let local = LocalJob::new("own", serde_json::from_value(job.spec.clone()).unwrap(), Default::default());
        let status = tokio::runtime::Runtime::new().unwrap().block_on(local.runner(Reverse).run(|_, _| {}));
        (status.message, job.workspace.parts("out"))
    };
    assert_eq!(run(json!({"command": ["own"], "protocol": "Native"})), (None, b"cba!\n".into()));
    assert!(run(json!({"grep": "b"})).0.unwrap().contains("protocol: Native"));
}
