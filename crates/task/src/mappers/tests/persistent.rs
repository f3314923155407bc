use std::time::{Duration, Instant};

use super::*;

/// The attempts of one runner, each over one of `inputs`.
fn run_each(case: Case, inputs: &[&str]) -> Vec<Ran> {
    let mut case = case.with("mapper.protocol", "Persistent");
    let runner = case.pipeline();
    let run = |input: &&str| {
        case.files = vec![input.as_bytes().into()];
        case.run_with(&runner, |_| {})
    };
    inputs.iter().map(run).collect()
}

/// A mapper that runs `each` for a record in `$line`, and `last` before it prints the end of a split.
fn looping(each: &str, last: &str) -> Case {
    let script = format!(
        r#"while read -r line; do if [ "$line" = "$MAPJOB_END_OF_SPLIT" ]; then {last}; echo "$line"; else {each}; fi; done"#
    );
    Case::shell(&script, "")
}

fn texts(runs: &[Ran]) -> Vec<&str> {
    runs.iter().map(Ran::text).collect()
}

#[test]
fn cat_is_a_persistent_mapper() {
    let large = numbers(0..200_000);
    let inputs = ["a\n", "", &large, "b\n"];
    assert!(texts(&run_each(Case::shell("cat", ""), &inputs)) == inputs);
    let runs = run_each(Case::shell("cat", "").with("mapper.processes", 3), &inputs);
    assert!(runs.iter().zip(inputs).all(|(ran, input)| sorted(ran.text()) == sorted(input)));
    let delimited = Case { terminator: b"+-", ..Case::shell("cat", "") };
    let delimited = delimited.with("input.files", json!({"paths": ["x"], "delimiter": "+-"}));
    assert_eq!(texts(&run_each(delimited, &["a+-b+-", "c+-"])), ["a+-b+-\n", "c+-\n"]);
}

#[test]
fn one_process_gives_each_split_its_own_buffered_lines_counters_and_status() {
    let last = r#"echo "$held$$"; printf 'reporter:counter:g,n,%s\nreporter:status:%s' $n "$held" >&2; held= n=0"#;
    let runs = run_each(looping(r#"held="$held$line " n=$((n + 1))"#, last), &["a\nb\n", "c\n"]);
    let process = runs[0].text().strip_prefix("a b ").unwrap();
    assert_eq!(runs[1].text(), format!("c {process}"));
    let said: Vec<_> = runs.iter().map(|ran| (ran.counters.user["g"]["n"], ran.status.as_deref().unwrap())).collect();
    assert_eq!(said, [(2, "a b"), (1, "c")]);
}

#[test]
fn a_process_that_exits_between_two_splits_is_replaced_however_late() {
    for pause in ["0", "0.2"] {
        let script = format!(r#"read -r line; read -r end; echo "$line"; echo "$end"; sleep {pause}; exit 3"#);
        assert_eq!(texts(&run_each(Case::shell(&script, ""), &["a\n", "b\n", "c\n"])), ["a\n", "b\n", "c\n"]);
    }
}

#[test]
fn a_failed_attempt_costs_its_process_and_a_bad_record_only_itself() {
    let case = || looping(r#"[ "$line" != poison ] || exit 9; echo "$line""#, ":");
    let runs = run_each(case(), &["a\npoison\n", "b\n"]);
    runs[0].failure(Reason::MapperFailed, "exited with code 9");
    assert_eq!(runs[1].text(), "b\n");
    let runs = run_each(case().with("badRecords.max", 5), &["a\n", "b\npoison\nc\nd\n", "poison\n", "e\n"]);
    assert_eq!(texts(&runs), ["a\n", "b\nc\nd\n", "", "e\n"]);
    assert_eq!(runs[1].kept_records(), ["poison"]);
}

#[test]
fn a_mapper_that_breaks_the_protocol_is_told_how() {
    for (script, reason, how) in [
        (r#"while read -r line; do echo "got $line"; done"#, Reason::BadOutput, "with other text on it"),
        (r#"read -r a; read -r end; printf '%s\n%s\n' "$end" "$a"; cat"#, Reason::BadOutput, "printed more after"),
        ("read -r a; read -r end", Reason::MapperFailed, "exited with code 0 before it printed"),
        ("echo $MAPJOB_END_OF_SPLIT; sleep 9", Reason::MapperFailed, "before it had read that line"),
    ] {
        run_each(Case::shell(script, ""), &["a\n"])[0].failure(reason, how);
    }
    let late = r#"read -r a; read -r end; echo "$end"; sleep 0.2; echo "$a"; sleep 9"#;
    run_each(Case::shell(late, ""), &["a\n", "b\n"])[1].failure(Reason::BadOutput, "a part may lack lines");
}

/// Runs until `has_stalled` holds, and then cancels the attempt.
fn stall(case: Case, has_stalled: impl Fn(&Reporter) -> bool + Send + Sync) {
    let runner = case.pipeline();
    let ran = case.run_with(&runner, |reporter| {
        let started = Instant::now();
        while !has_stalled(reporter) && started.elapsed() < Duration::from_secs(30) {
            std::thread::sleep(Duration::from_millis(10));
        }
        reporter.cancel(Error::new(Reason::Interrupted, format!("{} {}", has_stalled(reporter), reporter.backlog())));
    });
    ran.failure(Reason::Interrupted, "true");
}

#[test]
fn a_timeout_would_say_what_the_mapper_has_not_done() {
    for (script, words) in [("sleep 99", "has read no input"), ("sort", "has not printed it back")] {
        let case = Case::shell(script, "a\n").with("mapper.protocol", "Persistent");
        stall(case, |reporter| reporter.wait().is_some_and(|why| why.contains(words)));
    }
}

#[test]
fn records_that_wait_in_the_pipe_count_as_not_taken() {
    let script = "for n in $(seq 29); do read -r line; done; sleep 0.3; read -r line; sleep 99";
    for protocol in ["Stream", "Persistent"] {
        let case = Case::shell(script, numbers(100..200)).with("mapper.protocol", protocol);
        stall(case, |reporter| reporter.counters().input_records == 100 && (70..=71).contains(&reporter.backlog()));
    }
}
