//! A failure and a bad record name their mapper, and the input that they come from.

use std::time::Duration;

use serde_json::{Value, json};

use super::{Job, python, rows, shell};
use crate::support::cluster::merged;
use crate::support::service::Service;

#[test]
fn a_bad_record_has_the_file_and_the_key_of_its_input() {
    let service = Service::echo(Duration::ZERO);
    let same = "def map(row): return [row, {'id': 99}] if row['id'] % 2 else None";
    let by_record = [
        json!({"jq": "select(.id > 1) | {id}, {id: 99}", "processes": 2}),
        json!({"grep": "[13579]"}),
        json!({"replace": {"pattern": "x", "with": "y"}}),
        python(same),
        python(&format!("async {same}")),
        merged(python(same), json!({"journal": true})),
        json!({"http": {"url": service.url}}),
    ];
    let by_file = [shell("cat"), python("def map_batch(rows): return rows")];
    let cases = by_record.map(|first| (first, json!(30))).into_iter().chain(by_file.map(|first| (first, Value::Null)));
    for (first, offset) in cases {
        let job = Job::new("jsonl", json!([first, {"jq": "."}, {"jq": "if .id == 13 then error else .id end"}]))
            .file("a", rows(0..10))
            .file("b", rows(10..20))
            .with(json!({"badRecords": {"max": 1, "path": "bad"}}));
        assert!(job.output().contains("15\n"), "{first}");
        let [kept] = &job.kept()[..] else { panic!("{first}: {:?}", job.kept()) };
        assert!(kept["source"].as_str().unwrap().ends_with("in/b"), "{first}: {kept}");
        assert_eq!((&kept["mapper"], &kept["offset"]), (&json!("mappers[2]"), &offset), "{first}");
    }
}

#[test]
fn a_record_that_cannot_be_read_is_no_mappers_fault() {
    let job = Job::new("csv", json!([{"grep": "."}, {"jq": ".a"}])).file("a", "a,b\n1,2\n3,4,5\n6,7\n");
    let job = job.with(json!({"badRecords": {"max": 1, "path": "bad"}}));
    assert_eq!(job.output(), "\"1\"\n\"6\"\n");
    assert_eq!(job.kept()[0]["mapper"], Value::Null);
}

#[test]
fn a_failure_of_any_mapper_stops_the_others_and_commits_nothing() {
    let input = rows(0..99).repeat(3000);
    for place in 0..3 {
        let mut mappers = vec![shell("cat"); 3];
        mappers[place] = shell("head -n 50000; exit 3");
        let job = Job::new("jsonl", json!(mappers)).file("a", &input);
        job.run().assert_failed("MapperFailed", &format!("mappers[{place}]: "));
        assert_eq!(job.workspace.parts("out"), b"");
    }
}

#[test]
fn a_mistake_in_a_later_mapper_is_found_before_anything_runs() {
    let refusal = |second: Value, words: &str| {
        let job = Job::new("csv", json!([{"jq": "select(.a != \"\")"}, second])).file("a", "a,month\n1,2\n");
        job.run().assert_failed("InvalidSpec", words);
        assert_eq!(job.workspace.names("out"), [""; 0]);
    };
    refusal(json!({"jq": "{"}), "mappers[1]: mapper.jq is not a valid filter");
    refusal(json!({"jq": ".Month"}), "\"Month\", which is not among the columns");
    refusal(python("def map(row)"), "mappers[1]: ");
    refusal(json!({"grep": "a", "journal": true}), "spec.mappers[1].journal");
}

#[test]
fn a_later_filter_is_guarded_as_a_first_one() {
    let job =
        |first: &str, second: &str| Job::new("csv", json!([{"jq": first}, {"jq": second}])).file("a", "a,month\n1,2\n");
    job("select(.a != null)", "select(.month >= 4)").run().assert_failed("InvalidSpec", "tonumber");
    job(". + {b: 1}", "select(.month >= 4)").run().assert_failed("InvalidSpec", "tonumber");
    job("del(.month)", "{month}").run().assert_failed("InvalidSpec", "not among the columns");
    assert_eq!(job(".month |= tonumber", "select(.month < 4) | .month").output(), "2\n");
}

#[test]
fn one_name_cannot_have_the_values_of_two_secrets() {
    let from = |secret: &str| json!({"grep": "a", "env": [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": secret, "key": "k"}}}]});
    Job::new("lines", json!([from("a"), from("b")])).file("a", "a\n").run().assert_failed("InvalidSpec", "KEY has two");
}
