//! The journal of a Python function.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Job, numbered};
use crate::python::{CURRENT, OLDEST, Python};
use crate::support::service::{Reply, Service};
use crate::support::{Workspace, wait_for};
use crate::tables::server::{Db, Server, lines};

/// Each notes its calls in a file, and counts them.
const PRELUDE: &str = "
import asyncio, mapjob, os, time
def note(n):
    with open('calls', 'a') as file: file.write(f'{n}\\n')
    mapjob.count('own', 'calls')
    if n == 60 and os.path.exists('poison'): raise ValueError('poison')
    if n == 60 and os.path.exists('crash'): os.remove('crash'); os._exit(3)
    return {'n': n}
";
const MAP: &str = "def map(record): time.sleep(0.01); return note(record['n'])";
const ASYNC_MAP: &str = "async def map(record): await asyncio.sleep(record['n'] % 5 / 10); return note(record['n'])";
const MAP_BATCH: &str = "def map_batch(records): time.sleep(0.1); return [note(record['n']) for record in records]";
const MAP_ARROW: &str =
    "def map_arrow(rows): time.sleep(0.1); [note(int(n)) for n in rows['n'].to_pylist()]; return rows";

fn job(python: Python, function: &str, more: Value) -> Job {
    let fields = crate::support::cluster::merged(
        json!({"source": format!("{PRELUDE}{function}"), "interpreter": python.path()}),
        more,
    );
    Job::new(&Service::start(|_| Reply::status(500)), numbered(0..200))
        .with(json!({"mapper": {"http": null, "journal": true, "python": fields}}))
}

fn calls(job: &Job) -> usize {
    std::fs::read_to_string(job.workspace.path().join("calls")).map_or(0, |calls| calls.lines().count())
}

#[test]
fn after_sigterm_no_function_is_called_again_and_its_counters_are_whole() {
    let (batches, two) = (json!({"batchSize": 10}), json!({"mapper": {"processes": 2}}));
    for job in [
        job(OLDEST, MAP, json!({})).with(two.clone()),
        job(OLDEST, ASYNC_MAP, json!({})),
        job(CURRENT, ASYNC_MAP, json!({"concurrency": 8})).with(two),
        job(OLDEST, MAP_BATCH, batches.clone()),
        job(CURRENT, MAP_ARROW, batches),
    ] {
        job.interrupt(Signal::TERM, || wait_for("40 calls", || (calls(&job) >= 40).then_some(())))
            .assert_failed("Interrupted", "");
        let counters = job.run().assert_succeeded().status["counters"].clone();
        assert_eq!((job.workspace.parts("out"), calls(&job)), (numbered(0..200).into(), 200), "{}", job.spec);
        assert!(
            counters["user"]["own"]["calls"] == 200 && counters["calls"]["reused"].as_u64() > Some(0),
            "{counters}"
        );
    }
}

#[test]
fn a_crash_or_an_exception_costs_only_its_own_call() {
    let job = job(OLDEST, MAP, json!({})).with(json!({"maxAttempts": 2}));
    job.workspace.write("crash", "");
    assert_eq!((job.output().0, calls(&job)), (numbered(0..200), 201));

    for function in [MAP, ASYNC_MAP] {
        let job = self::job(OLDEST, function, json!({}));
        let poison = job.workspace.write("poison", "");
        job.run().assert_failed("TooManyBadRecords", "ValueError");
        std::fs::remove_file(poison).unwrap();
        assert_eq!((job.output().0, calls(&job)), (numbered(0..200), 201));
    }
}

#[test]
fn other_code_gets_no_result_of_the_old() {
    let job = job(OLDEST, MAP, json!({}));
    job.workspace.write("poison", "");
    job.run().assert_failed("TooManyBadRecords", "ValueError");
    let job = job.with(json!({"mapper": {"python": {"source": "def map(record): return {'n': 0}"}}}));
    assert_eq!(job.output().0, numbered([0; 200]));
}

#[test]
fn typed_rows_and_whole_files_are_known_again() {
    let typed = job(CURRENT, MAP_ARROW, json!({"batchSize": 50}));
    typed.workspace.write("in/a", format!("n\n{}", (0..200).map(|n| format!("{n}\n")).collect::<String>()));
    let typed = typed.with(json!({"input": {"files": {"format": "csv"}}, "output": {"files": {"format": "parquet"}}}));
    let files = job(OLDEST, "def map(path): return note(int(path.read_text()))", json!({}))
        .with(json!({"input": {"files": {"format": "file"}}}));
    for (name, n) in [("a", 1), ("b", 2), ("c", 60)] {
        files.workspace.write(&format!("in/{name}"), n.to_string());
    }
    for (job, records, reused) in [(typed, 200, 1), (files, 3, 2)] {
        job.workspace.write("crash", "");
        let counters = job.with(json!({"maxAttempts": 2})).run().assert_succeeded().status["counters"].clone();
        assert!(counters["outputRecords"] == records && counters["calls"]["reused"] == reused, "{counters}");
    }
}

#[test]
fn equal_rows_get_results_of_their_own() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE asked AS SELECT 1 AS n FROM generate_series(1, 5) UNION ALL SELECT 60");
    let function = "import uuid\ndef map(record): return {**note(record['n']), 'id': str(uuid.uuid4())}";
    let mut spec = job(OLDEST, function, json!({})).spec;
    spec["input"] = Db::spec(json!({"table": "asked", "splitBy": ["n"]}));
    let poison = db.workspace.write("poison", "");
    db.workspace.run(spec.clone()).assert_failed("TooManyBadRecords", "ValueError");
    std::fs::remove_file(poison).unwrap();
    assert_eq!(db.workspace.run(spec).assert_succeeded().status["counters"]["calls"]["reused"], 5);
    let rows = lines(&db.workspace.parts("out"));
    assert_eq!(rows.iter().collect::<std::collections::BTreeSet<_>>().len(), 6, "{rows:?}");
}

#[test]
fn an_exception_is_not_kept_and_nor_is_a_secret() {
    let function = "def map(record): return {**note(record['n']), 'key': os.environ['KEY']}";
    let env = json!([{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "api", "key": "KEY"}}}]);
    let job = job(OLDEST, function, json!({})).allowing_bad_records().with(json!({"mapper": {"env": env}}));
    job.workspace.write("in/a", numbered([1, 60, 2, 60, 60]));
    let run = |job: &Job| {
        let mut command = job.workspace.job("run", &job.spec);
        crate::support::Ran::from(command.arg("--json").env("KEY", "hush-hush").output().unwrap())
    };
    let poison = job.workspace.write("poison", "");
    let job = job.with(json!({"badRecords": {"max": 2}}));
    run(&job).assert_failed("TooManyBadRecords", "ValueError");
    assert!(job.journal().contains("key") && !job.journal().contains("hush"), "{}", job.journal());
    std::fs::remove_file(poison).unwrap();
    assert_eq!(run(&job).assert_succeeded().status["counters"]["calls"]["reused"], 2);
    let expected = [1, 60, 2, 60, 60].map(|n| json!({"n": n, "key": "hush-hush"}));
    assert_eq!(crate::mappers::json_lines(&job.workspace.parts("out")), expected);
}

/// The numbers that the function has been given, sorted.
fn noted(workspace: &Workspace) -> Vec<usize> {
    let mut numbers: Vec<_> = lines(&workspace.read("calls")).iter().map(|line| line.parse().unwrap()).collect();
    numbers.sort_unstable();
    numbers
}

#[test]
fn a_changed_rate_pays_for_no_batch_again_and_sets_the_size_of_the_others() {
    let rate = |count: u32| json!({"rateLimit": {"count": count, "per": "10ms"}});
    let head = "(rows):\n  print(len(rows), file=open('sizes', 'a'))\n  ";
    let batch = format!("def map_batch{head}return [note(row['n']) for row in rows]");
    let arrow = format!("def map_arrow{head}[note(int(n)) for n in rows['n'].to_pylist()]; return rows");
    for (function, count) in [(&batch, 70), (&batch, 500), (&arrow, 70), (&arrow, 500)] {
        let job = job(CURRENT, function, json!({"batchSize": 100})).with(rate(200));
        job.workspace.write("crash", "");
        job.run().assert_failed("MapperFailed", "");
        job.workspace.write("sizes", "");
        let job = job.with(rate(count));
        assert_eq!(job.output().0, numbered(0..200));
        assert_eq!(noted(&job.workspace), (0..=60).chain(60..200).collect::<Vec<_>>());
        assert_eq!(lines(&job.workspace.read("sizes"))[0], (count / 10).to_string());
    }
}

#[test]
fn a_deleted_row_changes_no_other_batch() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE asked AS SELECT n FROM generate_series(0, 69) n; ALTER TABLE asked ADD PRIMARY KEY (n)");
    let mut spec = job(OLDEST, MAP_BATCH, json!({"batchSize": 10})).spec;
    spec["input"] = Db::spec(json!({"table": "asked"}));
    db.workspace.write("crash", "");
    db.workspace.run(spec.clone()).assert_failed("MapperFailed", "");
    db.sql("DELETE FROM asked WHERE n = 12");
    db.workspace.write("calls", "");
    db.workspace.run(spec).assert_succeeded();
    assert_eq!(db.workspace.parts("out"), numbered((0..70).filter(|n| *n != 12)).into_bytes());
    assert_eq!(noted(&db.workspace), (10..12).chain(13..20).chain(60..70).collect::<Vec<_>>());
}
