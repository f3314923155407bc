//! A chain gives what its mappers give as separate jobs.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Job, python, shell};
use crate::support::service::Service;

/// Each takes rows with a number `n` and a text `s`, and gives such rows.
fn any_mapper(random: &mut fastrand::Rng, service: &Service) -> Value {
    let k = random.u32(2..6);
    match random.u32(..12) {
        0 => json!({"jq": format!("select(.n % {k} != 0)")}),
        1 => json!({"jq": format!("., (.n += {k})"), "processes": random.u32(1..4)}),
        2 => json!({"jq": "{s, n}"}),
        3 => json!({"grep": format!("[0-{k}]")}),
        4 => json!({"replace": {"pattern": "a+", "with": "<$0>"}}),
        5 => python(&format!("def map(row): return [{{**row, 'n': row['n'] * 2}}] * (row['n'] % {k})")),
        6 => python("def map_batch(rows): return [{**row, 's': row['s'].upper()} for row in rows]"),
        7 => python("async def map(row): return {**row, 'n': row['n'] + 1} if row['n'] % 7 else None"),
        8 => shell("sed s/b/bb/"),
        9 => json!({"command": ["cat"], "protocol": "Persistent"}),
        10 => json!({"http": {"url": service.url, "batchSize": 50, "result": ".[] | .s += \"!\""}}),
        _ => json!({"jq": "tojson | raw"}),
    }
}

#[test]
fn generated_chains_equal_their_mappers_as_separate_jobs() {
    let service = Service::echo(Duration::ZERO);
    for seed in 0..12 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mappers: Vec<_> = (0..random.u32(2..=5)).map(|_| any_mapper(&mut random, &service)).collect();
        let split_size = [4000, 1 << 20][random.usize(..2)];
        let mut job = Job::new("jsonl", json!(mappers)).with(json!({"input": {"files": {"splitSize": split_size}}}));
        let mut input_records = 0;
        for file in 0..random.u32(1..4) {
            let count = random.u32(1..300);
            let mut row = |_| {
                let text: String =
                    (0..random.u32(..8)).map(|_| random.choice(['a', 'b', 'é', '"', '\n']).unwrap()).collect();
                format!("{}\n", json!({"n": random.u32(..1000), "s": text}))
            };
            job = job.file(&file.to_string(), (0..count).map(&mut row).collect::<String>());
            input_records += count;
        }
        let counters = job.run().assert_succeeded().status["counters"].clone();

        let mut folder = "in".to_owned();
        for (place, mapper) in mappers.iter().enumerate() {
            let input = std::mem::replace(&mut folder, format!("step-{place}"));
            let input = json!({"files": {"paths": [input], "format": "jsonl"}});
            job.workspace
                .run(json!({"input": input, "mapper": mapper, "output": {"files": {"path": folder}}}))
                .assert_succeeded();
        }
        let expected = job.workspace.parts(&folder);
        assert!(job.workspace.parts("out") == expected, "seed {seed}: {mappers:?}");
        assert_eq!(counters["inputRecords"], input_records, "seed {seed}");
        assert_eq!(counters["outputRecords"], expected.iter().filter(|byte| **byte == b'\n').count(), "seed {seed}");
    }
}

#[test]
fn a_list_of_one_is_that_mapper_to_the_ledger_too() {
    let job = Job::new("lines", json!([{"grep": "a"}])).file("a", "a\nb\n");
    let digests = |job: &Job| {
        assert_eq!(job.output(), "a\n");
        let manifest: Value = serde_json::from_slice(&job.workspace.read("out/_SUCCESS")).unwrap();
        manifest["mappers"].as_object().unwrap().values().next().unwrap()["mapper"].clone()
    };
    let alone = Job::new("lines", json!([])).with(json!({"mapper": {"grep": "a"}})).file("a", "a\nb\n");
    assert_eq!(digests(&job), digests(&alone));
    let chain = |second: &str| Job::new("lines", json!([{"grep": "a"}, {"grep": second}])).file("a", "a\nb\n");
    assert_eq!(digests(&chain("."))["kind"], "grep,grep");
    assert_ne!(digests(&chain("."))["digest"], digests(&chain("a"))["digest"]);
}
