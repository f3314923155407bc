//! What a run says of the CSV files that it reads, and how `separator: auto` meets an earlier run.

use serde_json::{Value, json};

use crate::formats::job;
use crate::support::cluster::merged;
use crate::support::{Ran, Workspace};

fn csv_job(csv: Value) -> Value {
    job(json!({"paths": ["in"], "format": "csv", "csv": csv, "maxFilesPerSplit": 1}), json!({"path": "out"}))
}

fn plan(workspace: &Workspace, spec: &Value) -> Ran {
    workspace.job("plan", spec).output().unwrap().into()
}

#[test]
fn each_file_has_its_own_separator_and_the_plan_tells_them() {
    let workspace = Workspace::new();
    let rows = |separator: &str| -> String { (0..40).map(|n| format!("{n}{separator}\"x\n{n}\"\n")).collect() };
    workspace.write("in/a.csv", format!("id,note\n{}", rows(",")));
    workspace.write("in/b.csv", format!("Sales\nid;note\n{}", rows(";")));
    workspace.write("in/c.csv", format!("id, note\n{}", rows(", ")));
    let mut spec = csv_job(json!({}));
    spec["input"]["files"]["splitSize"] = 53.into();
    let planned = plan(&workspace, &spec);
    for choice in ["chose \",\" for", "chose \";\", passing over 1 row", "chose \",\" and the space after it"] {
        assert!(planned.stdout.contains(choice), "{planned}");
    }
    let ran = workspace.run(spec);
    assert!(ran.assert_succeeded().stderr.contains("chose \";\"") && !ran.stderr.contains("a.csv"), "{ran}");
    let lines: String = (0..40).map(|n| format!("{{\"id\":\"{n}\",\"note\":\"x\\n{n}\"}}\n")).collect();
    assert_eq!(String::from_utf8(workspace.parts("out")).unwrap(), lines.repeat(3));
}

#[test]
fn two_candidates_stop_the_plan_unless_the_job_may_leave_a_file_out() {
    let workspace = Workspace::new();
    workspace.write("in/a.csv", "a;b\n1;2\n");
    workspace.write("in/b.csv", "a;b|c\n1;2|3\n");
    let mut spec = csv_job(json!({}));
    let planned = plan(&workspace, &spec);
    assert!(planned.code == 1 && planned.stderr.contains("`csv.separator: \"|\"`"), "{planned}");
    spec["maxFailedSplits"] = 1.into();
    assert_eq!(workspace.run(spec).assert_succeeded().status["failedSplits"], json!([1]));
    assert_eq!(workspace.parts("out"), b"{\"a\":\"1\",\"b\":\"2\"}\n");
}

#[test]
fn files_of_text_whose_first_rows_all_differ_are_refused_unless_one_is_plainly_a_header() {
    let workspace = Workspace::new();
    for (name, row) in [("a", "Ann,Paris"), ("b", "Bob,Rome"), ("c", "Eve,Oslo")] {
        workspace.write(&format!("in/{name}.csv"), format!("{row}\n{name},x\n"));
    }
    for csv in [json!({}), json!({"separator": ","})] {
        workspace.run(csv_job(csv)).assert_failed("CorruptInput", "`csv.header: false`");
    }
    assert_eq!(plan(&workspace, &csv_job(json!({"trustHeader": true}))).code, 0);
    workspace.run(csv_job(json!({"header": false}))).assert_succeeded();
    assert!(workspace.parts("out").starts_with(br#"{"column1":"Ann","column2":"Paris"}"#));

    for header in ["name,city", "Ann,Land"] {
        let spec = merged(csv_job(json!({})), json!({"output": {"ifExists": "Replace"}}));
        workspace.write("in/c.csv", format!("{header}\nc,x\n"));
        workspace.run(spec).assert_succeeded();
    }
}

#[test]
fn a_warning_is_shown_for_a_few_files_and_kept_in_the_manifest() {
    let workspace = Workspace::new();
    for index in 0..5 {
        workspace.write(&format!("in/{index}.tsv"), "id\tsize\n\t\n1\t5\n");
    }
    let spec = csv_job(json!({"separator": "\t"}));
    let sample = Ran::from(workspace.job("run", &spec).args(["--limit", "1"]).output().unwrap());
    assert!(sample.stderr.contains("csv.keepEmptyRows"), "{sample}");
    let ran = workspace.run(spec);
    assert_eq!(ran.assert_succeeded().stderr.matches("csv.keepEmptyRows").count(), 3, "{ran}");
    let manifest: Value = serde_json::from_slice(&workspace.read("out/_SUCCESS")).unwrap();
    let first = &manifest["warnings"][0];
    assert!(first["reason"] == "EmptyRows" && first["message"].as_str().unwrap().contains("0.tsv"), "{manifest}");
}

/// Runs the first of two files with `csv`, and returns what resumes the run with other settings.
fn half_done(workspace: &Workspace, csv: Value) -> impl Fn(Value) -> Ran {
    workspace.write("in/a.csv", "id, name\n1, a\n");
    workspace.write("in/b.csv", "id, name\n2, b\n");
    let mut spec = csv_job(csv);
    (spec["mapper"], spec["maxFailedSplits"]) = (json!({"command": ["grep", "1"]}), 1.into());
    spec["maxAttempts"] = 1.into();
    assert_eq!(workspace.run(spec).assert_succeeded().status["failedSplits"], json!([1]));
    move |csv| {
        let mut spec = csv_job(csv);
        spec["output"]["ifExists"] = "Resume".into();
        workspace.run(spec)
    }
}

#[test]
fn a_run_that_began_with_the_comma_keeps_it_when_a_job_with_the_default_resumes_it() {
    let workspace = Workspace::new();
    let resume = half_done(&workspace, json!({"separator": ","}));
    for other in [json!({"quote": ""}), json!({"escape": "\\"}), json!({"comment": "#"}), json!({"separator": ";"})] {
        resume(other).assert_failed("OutputExists", "input.files.csv is different");
    }
    resume(json!({})).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"{\"id\":\"1\",\" name\":\" a\"}\n{\"id\":\"2\",\" name\":\" b\"}\n");
}

#[test]
fn a_run_is_resumed_only_with_the_null_values_that_it_began_with() {
    let workspace = Workspace::new();
    let resume = half_done(&workspace, json!({"nullValues": ["a", "b"]}));
    for other in [json!({}), json!({"nullValues": ["a"]})] {
        resume(other).assert_failed("OutputExists", "input.files.csv is different");
    }
    resume(json!({"nullValues": ["a", "b"]})).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"{\"id\":\"1\",\"name\":null}\n{\"id\":\"2\",\"name\":null}\n");
    half_done(&Workspace::new(), json!({}))(json!({"nullValues": ["b"]}))
        .assert_failed("OutputExists", "csv is different");
}

#[test]
fn a_null_and_an_empty_cell_stay_apart_from_csv_to_csv() {
    let workspace = Workspace::new();
    workspace.write("in/a.csv", "id,a,b\n1,\\N,\n");
    let mut spec = csv_job(json!({"nullValues": ["\\N"]}));
    spec["output"]["files"]["format"] = "csv".into();
    workspace.run(spec).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"id,a,b\n1,,\"\"\n");
}

#[test]
fn a_run_that_a_row_of_totals_stopped_is_resumed_with_the_setting_that_it_names() {
    let workspace = Workspace::new();
    let rows: String = (0..20).map(|n| format!("{n},1\n")).collect();
    workspace.write("in/a.csv", format!("id,n\n{rows}Total,20\n"));
    let run = |csv: Value| {
        let mut spec = csv_job(csv);
        spec["input"]["files"]["splitSize"] = 30.into();
        spec["output"]["ifExists"] = "Resume".into();
        workspace.run(spec)
    };
    run(json!({})).assert_failed("CorruptInput", "`csv.totalsRow: Skip`");
    run(json!({"totalsRow": "Skip"})).assert_succeeded();
    let lines: String = (0..20).map(|n| format!("{{\"id\":\"{n}\",\"n\":\"1\"}}\n")).collect();
    assert_eq!(String::from_utf8(workspace.parts("out")).unwrap(), lines);
}

#[test]
fn a_run_that_began_with_auto_is_resumed_only_with_it() {
    let workspace = Workspace::new();
    let resume = half_done(&workspace, json!({}));
    resume(json!({"separator": ","})).assert_failed("OutputExists", "input.files.csv.separator is different");
    resume(json!({"separator": "auto"})).assert_succeeded();
    assert_eq!(workspace.parts("out"), b"{\"id\":\"1\",\"name\":\"a\"}\n{\"id\":\"2\",\"name\":\"b\"}\n");
}
