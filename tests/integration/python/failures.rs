use serde_json::json;

use super::{Job, OLDEST};
use crate::mappers::numbers;

#[test]
fn an_exception_gives_its_traceback_the_records_place_and_the_way_on() {
    let source = "def price(row):\n    return float(row['price'])\n\ndef map(row):\n    return {'price': price(row)}\n";
    let ran = Job::new(OLDEST, "jsonl", source).file("a.jsonl", "{\"price\":1}\n{\"price\":\"x\"}\n").run();
    let message =
        ran.assert_failed("TooManyBadRecords", "a.jsonl at 12: map raised ValueError").status["message"].as_str();
    let (first, traceback) = message.unwrap().split_once('\n').unwrap();
    assert!(first.contains("badRecords.max"), "{first}");
    let expected = r#"Traceback (most recent call last):
  File "mapper.python.source", line 5, in map
    return {'price': price(row)}
  File "mapper.python.source", line 2, in price
    return float(row['price'])
ValueError: could not convert string to float: 'x'"#;
    assert_eq!(traceback, expected);
}

#[test]
fn a_bad_record_costs_only_its_own_results_and_counts() {
    let each = "import mapjob\ndef setup(): mapjob.count('g', 'setups')\n\
                def each(row):\n  mapjob.count('g', 'rows')\n  row['n'] += 1\n  yield str(row['n'] - 1)\n  \
                if row['n'] in (1, 1500, 1501, 3000): raise KeyError(row['n'])\n";
    for function in [
        "map = each",
        "def map_batch(rows): return [each(row) for row in rows]",
        "async def map(row): return each(row)",
    ] {
        let input: String = (0..3000).map(|n| format!("{{\"n\":{n}}}\n")).collect();
        let job = Job::new(OLDEST, "jsonl", &format!("{each}{function}")).file("a", input);
        let job = job.with(json!({ "badRecords": { "max": 4, "path": "bad" } }));
        let (output, counters) = job.output();
        assert!(output == numbers((0..3000).filter(|n| ![0, 1499, 1500, 2999].contains(n))), "{function}");
        // Only a new process shows that an earlier exception did no harm.
        let setups = if function.contains("map_batch") { 5 } else { 4 };
        assert_eq!(counters["user"]["g"], json!({ "rows": 2996, "setups": setups }), "{function}");
        let kept = job.kept();
        let records: Vec<_> = kept.iter().map(|kept| kept["record"].as_str().unwrap()).collect();
        assert_eq!(records, [r#"{"n":0}"#, r#"{"n":1499}"#, r#"{"n":1500}"#, r#"{"n":2999}"#]);
        assert!(kept[1]["error"].as_str().unwrap().ends_with("KeyError: 1500"));
    }
}

#[test]
fn a_result_or_a_record_with_no_form_is_refused_by_name() {
    for (function, why) in [
        ("def map(line): return 1", "and not int"),
        ("def map(line): return line, 1", "and not tuple"),
        ("def map(line): return {'a': 'x' * 100_000, 'b': {1}}", "a set has no JSON form"),
        ("def map(line): return {'a': object()}", "type object has no JSON form"),
        ("def map_batch(lines): return {'a': lines}", "an iterable of results, such as a list, not dict"),
        ("def map_batch(lines): pass", "not NoneType"),
    ] {
        Job::new(OLDEST, "lines", function).file("a", "a\n").run().assert_failed("TooManyBadRecords", why);
    }
    let job = Job::new(OLDEST, "lines", "def map(line): return line").file("a", b"a\n\xff\nb\n");
    job.run().assert_failed("TooManyBadRecords", "at 2: the record cannot be given to Python: it is not UTF-8");
    assert_eq!(job.with(json!({ "badRecords": { "max": 1 } })).output().0, "a\nb\n");
    let job = Job::new(OLDEST, "lines", "def map(line): return '\\ud800'").file("a", "a\n");
    job.run().assert_failed("BadOutput", "surrogate");
}

#[test]
fn what_is_no_fault_of_a_record_fails_the_attempt_whatever_the_budget() {
    for (source, reason, why) in [
        ("def setup(): 1 / 0\ndef map(line): pass", "MapperFailed", "setup raised ZeroDivisionError\nTraceback"),
        ("def map(line): import absent", "InvalidSpec", "add the package to mapper.python.requirements"),
        ("def map(line): open('/dev/full', 'wb', 0).write(b'x')", "IoError", "No space left"),
        ("import os\ndef map(line): os.abort()", "MapperFailed", "SIGABRT"),
        ("import sys\ndef map(line): sys.exit(0)", "MapperFailed", "exited with code 0"),
        ("def map(line): 1 / 0", "MapperFailed", "each of the first 1000 records"),
        ("import time\ntime.sleep(99)\ndef map(line): pass", "ProgressTimeout", "imports and setup()"),
        ("import time\ndef map(line): time.sleep(99)", "ProgressTimeout", "has not returned"),
    ] {
        let timeout = if reason == "ProgressTimeout" { "4s" } else { "1m" };
        let limits = json!({ "badRecords": { "max": 5000 }, "progressTimeout": timeout });
        Job::new(OLDEST, "lines", source).file("a", numbers(0..2000)).with(limits).run().assert_failed(reason, why);
    }
}

#[test]
fn a_slow_setup_that_reports_is_waited_for() {
    let source =
        "import time, mapjob\ndef setup():\n  for n in range(25): mapjob.status(n); time.sleep(0.2)\nmap = str";
    let job = Job::new(OLDEST, "lines", source).file("a", "a\n").with(json!({ "progressTimeout": "4s" }));
    assert_eq!(job.output().0, "a\n");
}

#[test]
fn a_batch_that_fails_with_no_record_to_blame_fails_the_attempt() {
    let source = "seen = set()\ndef map_batch(keys):\n  new = [key for key in keys if key not in seen]\n  \
                  seen.update(new)\n  return [str(12 // int(key)) for key in new]";
    let job = Job::new(OLDEST, "lines", source).file("a", numbers(0..5));
    job.run().assert_failed("MapperFailed", "no record is to blame\nTraceback");
}

#[test]
fn a_function_that_maps_no_record_of_a_split_fails_it_unless_they_are_few() {
    let source = "import asyncio\nasync def map(line): raise asyncio.CancelledError";
    let job = Job::new(OLDEST, "lines", source).file("a", "a\nb\n").with(json!({ "badRecords": { "max": 99 } }));
    assert_eq!(job.output().1["badRecords"], 2);
    job.file("a", numbers(0..10)).run().assert_failed("MapperFailed", "failed on all 10 records of the split");
}

#[test]
fn the_work_for_bad_records_does_not_grow_with_the_batch() {
    let source = "def map_batch(lines):\n  open('given', 'a').write('.' * len(lines))\n  \
                  return [str(int(line) + 0 // (int(line) % 50)) for line in lines]";
    let given = [500, 5000].map(|size| {
        let job = Job::new(OLDEST, "lines", source).file("a", numbers(1..5001)).python(json!({ "batchSize": size }));
        let job = job.with(json!({ "badRecords": { "max": 100 } }));
        assert_eq!(job.output().0, numbers((1..5001).filter(|n| n % 50 != 0)));
        job.workspace.read("given").len()
    });
    assert!(given[1] < given[0] * 5 / 4, "{given:?}");
}
