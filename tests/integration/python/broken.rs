//! A process that an exception has left broken.

use serde_json::json;

use super::{CURRENT, Job, OLDEST};
use crate::mappers::numbers;

/// A library that fails on every call after one on a number of `POISON`.
const LIBRARY: &str = "
import asyncio, mapjob, os
def setup(): mapjob.count('g', 'setups'); os.chdir('/'); assert 'USED' not in os.environ; os.environ['USED'] = '1'
is_dead = False
def infer(line):
    global is_dead
    is_dead = is_dead or int(line) in POISON
    if is_dead: raise ERROR('device-side assert')
    mapjob.count('g', 'mapped')
    return line
";
const MAP: &str = "map = infer";
const MAP_BATCH: &str = "def map_batch(lines): return [infer(line) for line in lines]";
const ASYNC_MAP: &str = "async def map(line): await asyncio.sleep(int(line) % 3 / 1000); return infer(line)";

fn job(function: &str, error: &str, poison: &[u32]) -> Job {
    let source = format!("POISON = {poison:?}\nERROR = {error}{LIBRARY}{function}");
    Job::new(OLDEST, "lines", &source)
        .file("a", numbers(0..600))
        .with(json!({ "badRecords": { "max": 600, "path": "bad" } }))
}

#[track_caller]
fn assert_only_bad(job: &Job, poison: &[u32]) {
    let (output, counters) = job.output();
    let bad: Vec<u32> = job.kept().iter().map(|kept| kept["record"].as_str().unwrap().parse().unwrap()).collect();
    assert_eq!(sorted(bad), poison, "{}", job.spec);
    let good: Vec<_> = (0..600).filter(|number| !poison.contains(number)).map(|number| number.to_string()).collect();
    assert_eq!(output.lines().collect::<Vec<_>>(), good);
    assert_eq!(counters["user"]["g"]["mapped"], good.len());
    assert!(counters["user"]["g"]["setups"].as_u64().unwrap() <= 2 * poison.len() as u64 + 2, "{counters}");
}

fn sorted(mut numbers: Vec<u32>) -> Vec<u32> {
    numbers.sort_unstable();
    numbers
}

#[test]
fn only_the_records_that_break_a_library_are_bad() {
    let poison = [0, 95, 96, 97, 599];
    for function in [MAP, MAP_BATCH, ASYNC_MAP] {
        assert_only_bad(&job(function, "RuntimeError", &poison), &poison);
        assert_only_bad(&job(function, "ValueError", &[95]).with(json!({ "mapper": { "journal": true } })), &[95]);
    }
    assert_only_bad(&job(MAP, "ValueError", &poison).with(json!({ "mapper": { "processes": 2 } })), &poison);
}

#[test]
fn a_call_that_needs_no_library_does_not_pass_for_its_health() {
    let function = "def map(line): return infer(line) if int(line) % 2 else mapjob.count('g', 'mapped') or line";
    for error in ["RuntimeError", "ValueError"] {
        assert_only_bad(&job(function, error, &[95]), &[95]);
    }
    let function = "def map(line): return infer(line) if line != '98' else mapjob.count('g', 'mapped') or line";
    assert_only_bad(&job(function, "KeyError", &[95, 96, 97]), &[95, 96, 97]);
}

#[test]
fn an_exception_that_was_harmless_costs_few_processes_and_no_good_record_when_it_breaks_the_library() {
    let source = "def map(line):\n  global is_dead\n  is_dead = is_dead or int(line) in POISON\n  \
                  if is_dead or int(line) % 10 == 9: raise ERROR\n  return line";
    let (output, counters) = job(source, "ValueError", &[]).output();
    let good: String = (0..600).filter(|n| n % 10 != 9).map(|n| format!("{n}\n")).collect();
    assert_eq!((output, &counters["user"]["g"]["setups"]), (good, &json!(3)));
    job(source, "ValueError", &[302]).run().assert_failed("MapperFailed", "good ones may have been taken for bad");
}

#[test]
fn a_call_that_fails_before_the_one_that_broke_the_library_is_not_blamed() {
    let function = "async def map(line):\n  await asyncio.sleep(0)\n  try: return infer(line)\n  \
                    finally: await asyncio.sleep(0.05 * (int(line) in POISON))";
    let is_earliest = "async def map(line):\n  await asyncio.sleep(0.02 * (line == '0'))\n  try: return infer(line)\n  \
                       finally: await asyncio.sleep(0.1 * (line != '0' and is_dead))";
    for journal in [false, true] {
        let journal = json!({ "mapper": { "journal": journal } });
        assert_only_bad(&job(function, "RuntimeError", &[95]).with(journal.clone()), &[95]);
        assert_only_bad(&job(is_earliest, "RuntimeError", &[1]).with(journal), &[1]);
    }
}

#[test]
fn typed_batches_go_on_in_the_new_process() {
    let function = "def map_arrow(rows): [infer(n) for n in rows['n'].to_pylist()]; return rows";
    let job = job(function, "RuntimeError", &[95]).file("a", format!("n\n{}", numbers(0..600)));
    let job = job.python(json!({ "interpreter": CURRENT.path(), "batchSize": 50 }));
    let (output, _) = job.with(json!({ "input": { "files": { "format": "csv" } } })).output();
    let expected: String = (0..600).filter(|n| *n != 95).map(|n| format!("{{\"n\":\"{n}\"}}\n")).collect();
    assert_eq!(output, expected);
}

#[test]
fn with_no_bad_record_allowed_the_failure_names_the_right_one() {
    let job = job(MAP_BATCH, "RuntimeError", &[5]).with(json!({ "badRecords": null }));
    job.run().assert_failed("TooManyBadRecords", "a at 10: map_batch raised RuntimeError");
}

#[test]
fn a_long_run_of_bad_records_costs_few_processes_and_is_never_guessed_at() {
    let run: Vec<u32> = (100..400).collect();
    let harmless = job("def map(line): return 1 / 0 if int(line) in POISON else line", "None", &run);
    let (output, counters) = harmless.output();
    assert_eq!(output, numbers((0..100).chain(400..600)));
    assert!(counters["user"]["g"]["setups"].as_u64() < Some(16), "{counters}");
    job(MAP, "RuntimeError", &run[..10]).run().assert_failed("MapperFailed", "good ones may have been taken for bad");
}
