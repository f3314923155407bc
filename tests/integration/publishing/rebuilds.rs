//! `Replace` and `expect`, into a folder.

use serde_json::json;

use super::{published, shell, spec, visible, with_output};
use crate::support::Running;
use crate::support::Workspace;
use crate::support::cluster::merged;

#[test]
fn a_rebuild_that_fails_in_any_way_leaves_every_old_byte() {
    let workspace = with_output();
    let old = visible(&workspace, "out");
    for (mapper, reason) in [
        (json!({"mapper": {"python": {"source": "def map(r:"}}}), None),
        (json!({"mapper": {"command": ["no-such-program"]}}), Some("MapperNotFound")),
        (shell("sed s/^/new-/ | grep -v new-c"), Some("MapperFailed")),
        (json!({"mapper": {"grep": "nothing"}}), Some("ExpectationFailed")),
    ] {
        let ran = workspace.run(spec("Replace", mapper));
        assert!(ran.code != 0 && reason.is_none_or(|reason| ran.status["reason"] == reason), "{ran}");
        assert_eq!(visible(&workspace, "out"), old);
    }
    workspace.run(spec("Fail", json!({}))).assert_failed("OutputExists", "already used");
    std::fs::remove_file(workspace.path().join("in/a")).unwrap();
    workspace.run(spec("Replace", shell("sed s/^/new-/"))).assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["new-b", "new-c"]);
    assert_eq!(workspace.names("out/_mapjob/runs").len(), 1);
}

#[test]
fn resume_publishes_a_failed_rebuild_without_mapping_its_committed_splits_again() {
    let workspace = with_output();
    workspace.run(spec("Replace", shell("sed s/^/first-/ | grep -v first-c"))).assert_failed("MapperFailed", "");
    let each_split = json!({"output": {"publish": "EachSplit"}});
    workspace.run(spec("Resume", each_split)).assert_failed("OutputExists", "output.publish");
    workspace.run(spec("Resume", shell("sed s/^/second-/"))).assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["first-a", "first-b", "second-c"]);
}

#[test]
fn a_changed_condition_maps_nothing_again_and_a_changed_mapper_everything() {
    let workspace = with_output();
    let expecting = |condition: &str, script| merged(shell(script), json!({"output": {"expect": [condition]}}));
    let (strict, only_a) = (".outputRecords >= 0.9 * .previous.outputRecords", "echo >>calls; grep a || true");
    workspace.run(spec("Replace", expecting(strict, only_a))).assert_failed("ExpectationFailed", strict);
    workspace.run(spec("Resume", expecting(strict, only_a))).assert_failed("ExpectationFailed", strict);
    assert_eq!(published_beside_staged(&workspace), ["a", "b", "c"]);
    let ran = workspace.run(spec("Resume", expecting(".outputRecords == 1", only_a)));
    assert!(ran.assert_succeeded().status["message"].is_null(), "{ran}");
    assert_eq!(published(&workspace, "out"), ["a"]);
    assert_eq!(workspace.read("calls").len(), 3);

    workspace.run(spec("Replace", shell("cat >/dev/null"))).assert_failed("ExpectationFailed", "empty");
    workspace.run(spec("Resume", shell("sed s/^/new-/"))).assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["new-a", "new-b", "new-c"]);
}

fn published_beside_staged(workspace: &Workspace) -> Vec<String> {
    super::lines_of(&visible(workspace, "out"))
}

#[test]
fn an_empty_output_replaces_an_empty_one_and_any_other_if_the_job_says_so() {
    let workspace = with_output();
    let empty = json!({"mapper": {"grep": "nothing"}});
    let unrelated = merged(empty.clone(), json!({"output": {"expect": [".badRecords == 0"]}}));
    workspace.run(spec("Replace", unrelated)).assert_failed("ExpectationFailed", "empty");
    workspace.run(spec("Replace", merged(empty.clone(), json!({"output": {"expect": ["true"]}})))).assert_succeeded();
    assert_eq!(published(&workspace, "out"), [""; 0]);
    workspace.run(spec("Replace", empty)).assert_succeeded();
}

#[test]
fn a_first_output_is_unseen_until_its_conditions_hold_and_its_job_can_simply_run_again() {
    let workspace = Workspace::new();
    workspace.write("in/a", "a\n");
    let job = spec("Fail", json!({"output": {"expect": [".outputRecords == 2", ".previous.outputRecords > 5"]}}));
    workspace.run(job.clone()).assert_failed("ExpectationFailed", ".outputRecords == 2");
    assert!(visible(&workspace, "out").is_empty());
    workspace.write("in/b", "b\n");
    workspace.run(job).assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["a", "b"]);
}

#[test]
fn a_rebuild_that_is_overtaken_by_one_that_fails_leaves_the_old_output() {
    let workspace = with_output();
    let old = visible(&workspace, "out");
    let held = shell("read x; echo new-$x; [ $x != c ] || { echo held >&2; while [ ! -e go ]; do sleep 0.05; done; }");
    let mut first = Running::start(&workspace, &mut workspace.job("run", &spec("Replace", held)));
    first.says("held");
    assert_eq!(visible(&workspace, "out"), old);
    workspace.run(spec("Replace", shell("exit 1"))).assert_failed("MapperFailed", "");
    workspace.write("go", "");
    first.end().assert_failed("Superseded", "");
    assert_eq!(visible(&workspace, "out"), old);
    assert_eq!(workspace.names("out/_mapjob/staging"), [""; 0]);
}

#[test]
fn each_split_shows_a_rebuild_as_it_goes() {
    let workspace = with_output();
    let job = merged(shell("sed s/^/new-/ | grep -v new-c"), json!({"output": {"publish": "EachSplit"}}));
    workspace.run(spec("Replace", job)).assert_failed("MapperFailed", "");
    assert_eq!(visible(&workspace, "out").into_values().collect::<Vec<_>>(), ["new-a\n", "new-b\n"]);
}

#[test]
fn whole_files_and_bad_records_are_replaced_at_the_end_too() {
    let workspace = Workspace::new();
    for name in ["a", "b"] {
        workspace.write(&format!("in/{name}"), "old\n{}\n");
    }
    let bad = json!({"mapper": {"jq": "."}, "badRecords": {"max": 9, "path": "bad"}});
    workspace.run(spec("Fail", bad.clone())).assert_succeeded();
    let old = visible(&workspace, "bad");
    let rejected = merged(bad.clone(), json!({"output": {"expect": [".badRecords == 0"]}}));
    workspace.run(spec("Replace", rejected)).assert_failed("ExpectationFailed", "");
    assert_eq!(visible(&workspace, "bad"), old);
    workspace.run(spec("Replace", bad)).assert_succeeded();
    let new = visible(&workspace, "bad");
    assert!(new.len() == 2 && new.keys().all(|name| !old.contains_key(name)), "{new:?}");

    let whole = |script| merged(shell(script), json!({"input": {"files": {"format": "file"}}}));
    workspace.run(spec("Replace", whole("echo first"))).assert_succeeded();
    let old = visible(&workspace, "out");
    workspace
        .run(spec("Replace", whole("[ ! -e once ] && touch once && echo second")))
        .assert_failed("MapperFailed", "");
    assert_eq!(visible(&workspace, "out"), old);
    assert_eq!(old.keys().collect::<Vec<_>>(), ["_SUCCESS", "a", "b"]);
}

#[test]
fn a_file_in_the_way_of_a_new_folder_is_named_before_anything_changes() {
    let workspace = Workspace::new();
    workspace.write("in/a", "a\n");
    let job = |if_exists, name| {
        let named = json!({"input": {"files": {"format": "file"}}, "output": {"files": {"name": name}}});
        workspace.run(spec(if_exists, merged(shell("cat"), named)))
    };
    job("Fail", "{name}").assert_succeeded();
    let old = visible(&workspace, "out");
    job("Replace", "{name}/text").assert_failed("OutputExists", "a folder where the old one has a file");
    assert_eq!(visible(&workspace, "out"), old);
    std::fs::remove_file(workspace.path().join("out/a")).unwrap();
    job("Resume", "{name}/text").assert_succeeded();
    assert_eq!(published(&workspace, "out"), ["a"]);
}
