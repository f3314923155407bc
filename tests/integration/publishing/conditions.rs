//! `output.expect`: which conditions are taken, and what a false one says.

use serde_json::{Value, json};

use super::{lines_of, published, shell, spec, visible, with_output};
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

const COUNTS: &str = "echo >>calls; echo reporter:counter:rows,short,2 >&2; cat";

fn expecting(if_exists: &str, conditions: &[&str]) -> Value {
    spec(if_exists, merged(shell(COUNTS), json!({"output": {"expect": conditions}})))
}

fn assert_refused(cases: &[(&str, &str)]) {
    let workspace = Workspace::new();
    workspace.write("in/a", "a\n");
    for (condition, why) in cases {
        let job = expecting("Fail", &["true", condition]);
        workspace.run(job.clone()).assert_failed("InvalidSpec", why);
        let planned = Ran::from(workspace.job("plan", &job).output().unwrap());
        assert!(planned.stderr.contains(why) && planned.stderr.contains("output.expect"), "{planned}");
    }
    assert!(!workspace.path().join("calls").exists() && !workspace.path().join("out").exists());
}

#[test]
fn a_condition_that_checks_nothing_is_refused_before_anything_is_mapped() {
    assert_refused(&[
        (".outputRecords >", "not a valid condition"),
        (".badRecrods < 10", "no counter .badRecrods; choose from"),
        (".previous | .outputRecord > 0", "no counter .previous.outputRecord;"),
        (". as $all | $all.calls.retry == 0", "no counter .calls.retry"),
        (".outputRecords", "a number where true or false is needed"),
        (".outputRecords and true", "a number where true or false is needed"),
        (".user.rows < 5", "the object .user.rows where a number is needed"),
        (".outputRecords > \"5\"", "a string"),
        (".badRecords == 0, .outputRecords > 0", "an entry of its own"),
    ]);
}

#[test]
fn a_condition_cannot_loop_build_large_values_or_read_the_environment() {
    assert_refused(&[
        ("def f: f; f", "it may use only"),
        ("def abs: 1 + abs; (1 | abs) > 0", "it may use only"),
        ("[range(1e9)] | add > 0", "it may use only"),
        ("until(false; .)", "it may use only"),
        ("(\"x\" * 1e9) > 0", "a string"),
        ("(1 | @text) * 1e9 > 0", "it may use only"),
        ("[1, 2] | [., .] | add > 0", "a list of numbers where a number is needed"),
        ("[1, 2] | [.[], .[]] | add > 0", "it may use only"),
        ("$ENV.PATH == null", "it may use only"),
        ("env.PATH == null", "it may use only"),
    ]);
    let squares = format!("99999999 as $a | {}$a > 0", "($a * $a) as $a | ".repeat(25));
    with_output().run(expecting("Replace", &[&squares])).assert_failed("ExpectationFailed", "10,000 digits");
}

#[test]
fn counters_that_were_never_raised_are_zero() {
    let conditions = [
        ".user.rows.short == 6 and .user.rows.long == 0 and .user[\"no-group\"].any == 0",
        ".calls.retries == 0 and .previous.calls.requests == 0 and .previous.user.rows.short == 0",
        "(.user.errors | add) == 0 and ([.user.rows[], 1] | max) == 6",
        "(.user.rows.long // 1) == 0 and (-.outputRecords | abs) == 3 and (.previous == null | not)",
        "if .previous then .previous.inputRecords == 3 else false end",
    ];
    with_output().run(expecting("Replace", &conditions)).assert_succeeded();
}

#[test]
fn every_false_condition_is_shown_with_the_figures_that_it_reads() {
    let conditions =
        [".outputRecords > .previous.outputRecords", ".inputBytes > 0", ".user.rows.long > 0", "1 / .badRecords > 0"];
    let ran = with_output().run(expecting("Replace", &conditions));
    let first = "`.outputRecords > .previous.outputRecords` is false (.outputRecords is 3, .previous.outputRecords is 3); \
                 `.user.rows.long > 0` is false (.user.rows.long is 0); `1 / .badRecords > 0` cannot be computed";
    for part in [first, "(.badRecords is 0)", "`ifExists: Resume`"] {
        ran.assert_failed("ExpectationFailed", part);
    }
    assert!(!ran.status["message"].to_string().contains("inputBytes"), "{ran}");
}

#[test]
fn a_run_that_began_without_conditions_is_held_to_those_that_it_is_continued_with() {
    let workspace = Workspace::new();
    for name in ["a", "b"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    workspace.run(spec("Fail", shell("grep a"))).assert_failed("MapperFailed", "");
    let ran = workspace.run(expecting("Resume", &[".outputRecords > 2"]));
    ran.assert_failed("ExpectationFailed", "(.outputRecords is 2). Readers see what the run has committed");
    let seen = visible(&workspace, "out");
    assert!(!seen.contains_key("_SUCCESS") && lines_of(&seen) == ["a", "b"], "{seen:?}");
    workspace.run(expecting("Resume", &[".outputRecords == 2"])).assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["a", "b"]);
}
