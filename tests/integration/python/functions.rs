use serde_json::json;

use super::{CURRENT, Job, OLDEST};
use crate::mappers::numbers;
use crate::support::Ran;

#[test]
fn map_gives_none_one_or_many_results_and_prints_only_to_the_log() {
    let source = r#"
import os, mapjob
print("at import")
def many(row):
    for row["n"] in range(2):
        yield row
def map(line):
    os.system("echo from a child")
    mapjob.count("lines", os.path.basename(mapjob.input_file()))
    return {"none": None, "text": "é\n", "empty": "", "dict": {"a": [1]}, "list": ["x", None, {}], "many": many({})}[line]
"#;
    for python in [OLDEST, CURRENT] {
        let job = Job::new(python, "lines", source).file("a", "none\r\ntext\nempty\n").file("b", "dict\nlist\nmany");
        let ran = job.run();
        assert!(ran.stderr.contains("at import") && ran.stderr.contains("from a child"), "{ran}");
        let counters = &ran.assert_succeeded().status["counters"];
        assert_eq!(job.workspace.parts("out"), "é\n\n{\"a\":[1]}\nx\n{}\n{\"n\":0}\n{\"n\":1}\n".as_bytes());
        assert_eq!((&counters["user"], &counters["outputRecords"]), (&json!({"lines": {"a": 3, "b": 3}}), &json!(7)));
    }
}

const FUNCTIONS: [&str; 4] = [
    "def map(line): return line",
    "def map_batch(lines): return iter(lines)",
    "import asyncio\nasync def map(line):\n  await asyncio.sleep(int(line) % 3 / 5000)\n  return line",
    "async def map(line): yield line",
];

#[test]
fn each_process_is_set_up_once_and_the_order_is_kept() {
    for (function, processes) in FUNCTIONS.into_iter().zip([3, 2, 2, 1]) {
        let source = format!("import mapjob\ndef setup(): mapjob.count('mapper', 'setups')\n{function}");
        let job = Job::new(OLDEST, "lines", &source).file("a", numbers(10_000..20_000));
        let limits = json!({ "input": { "files": { "splitSize": 12_000 } }, "parallelism": 1 });
        let (output, counters) = job.with(limits).with(json!({ "mapper": { "processes": processes } })).output();
        assert!(output == numbers(10_000..20_000), "{function}");
        assert_eq!(counters["user"]["mapper"]["setups"], processes);
    }
}

#[test]
fn a_batch_is_as_large_as_asked_and_holds_one_files_records() {
    let source = "import mapjob\ndef map_batch(rows): return [f'{mapjob.input_file()[-5:]} {len(rows)} {rows[0]}']";
    let job = Job::new(OLDEST, "csv", source).file("a.csv", "id\n1\n2\n3\n").file("b.csv", "id\n4\n");
    let expected = "a.csv 2 {'id': '1'}\na.csv 1 {'id': '3'}\nb.csv 1 {'id': '4'}\n";
    assert_eq!(job.python(json!({ "batchSize": 2 })).output().0, expected);
}

#[test]
fn an_async_map_has_as_many_calls_under_way_as_asked_across_files() {
    let source = r#"
import asyncio, mapjob
lock, running, most = asyncio.Lock(), 0, 0
async def setup():
    global loop
    loop = asyncio.get_running_loop()
async def map(line):
    global running, most
    running += 1
    most = max(most, running)
    async with lock:
        await asyncio.sleep(0.001)
    running -= 1
    return f"{line} {mapjob.input_file()[-1]} {most} {loop is asyncio.get_running_loop()}"
"#;
    for python in [OLDEST, CURRENT] {
        let job = (0..9).fold(Job::new(python, "lines", source), |job, n| job.file(&n.to_string(), format!("{n}\n")));
        let expected: String = (0..9).map(|n| format!("{n} {n} 5 True\n")).collect();
        assert_eq!(job.python(json!({ "concurrency": 5 })).output().0, expected);
    }
}

#[test]
fn whole_files_come_as_paths_of_copies_in_batches_too() {
    for function in [
        "def map(path): return row(path, mapjob.input_file())",
        "def map_batch(paths): return [row(path, mapjob.input_file(path)) for path in paths if len(paths) == 2]",
    ] {
        let row = "def row(path, source): return f'{path.name} {path.read_bytes()} {source[-8:]} {path.unlink()}'";
        let job = Job::new(OLDEST, "file", &format!("import mapjob\n{row}\n{function}"));
        let job = job.file("x/a.gz", b"\xff").file("y/a.gz", "");
        assert_eq!(job.output().0, "a.gz b'\\xff' n/x/a.gz None\na.gz b'' n/y/a.gz None\n");
        assert_eq!(job.workspace.read("in/x/a.gz"), b"\xff");
    }
}

#[test]
fn a_sample_loads_the_mapper_once_and_commits_nothing() {
    let source = "def setup(): print('set up')\ndef map(line): return line + '!'";
    let job = Job::new(OLDEST, "lines", source).file("a", numbers(0..9));
    let ran = Ran::from(job.workspace.job("run", &job.spec).args(["--limit", "2"]).output().unwrap());
    assert_eq!((ran.stdout.as_str(), ran.stderr.matches("set up").count()), ("0!\n1!\n", 1), "{ran}");
    assert!(job.workspace.names("out").is_empty());
}

#[test]
fn the_starter_runs_as_it_is() {
    let workspace = crate::support::Workspace::new();
    workspace.write("input/a", "one\n");
    assert!(workspace.mapjob(["init", "--python", "job.yaml"]).status().unwrap().success());
    Ran::from(workspace.mapjob(["run", "job.yaml", "--json"]).output().unwrap()).assert_succeeded();
    assert_eq!(crate::mappers::json_lines(&workspace.parts("output"))[0]["record"], "one");
}
