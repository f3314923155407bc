//! A `rerun` of an unpublished run whose input has changed.

use mapjob_commit::{Access, Job};
use mapjob_engine::Secrets;
use mapjob_model::task::JobId;
use mapjob_model::{Extent, SplitSet};
use mapjob_task::{Waiting, open_run};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{published, shell, spec, visible, with_output};
use crate::support::Workspace;
use crate::support::cluster::merged;

/// Fails a rebuild, edits its input, and opens its rerun. Returns how many splits that keeps, and the files that it
/// plans. A `Resume` then ends the run.
fn rerun(changes: &Value, reason: &str, edit: impl Fn(&Workspace)) -> (u32, String, Workspace) {
    let workspace = with_output();
    let [input, output] = ["in", "out"].map(|name| workspace.path().join(name));
    let paths = json!({"input": {"files": {"paths": [input]}}, "output": {"files": {"path": output}}});
    let rebuild = spec("Replace", merged(paths, changes.clone()));
    let old = visible(&workspace, "out");
    workspace.run(rebuild.clone()).assert_failed(reason, "");
    edit(&workspace);

    let last = workspace.names("out/_mapjob/owner").pop().unwrap();
    let owner: Value = serde_json::from_slice(&workspace.read(&format!("out/_mapjob/owner/{last}"))).unwrap();
    let id = JobId { rerun: 1, ..serde_json::from_value(owner["record"]["job"].clone()).unwrap() };
    let spec = serde_json::from_value(rebuild).unwrap();
    let job = Job { id, spec, secrets: Secrets::default(), access: Access::Host };
    let (kept, planned) = Runtime::new().unwrap().block_on(async {
        let run = open_run(&job, None, &Waiting::default()).await.unwrap();
        let mut planned = String::new();
        for split in 0..run.plan().splits {
            let Extent::Files(files) = run.split(split).await.unwrap().extent else { panic!("a split of files") };
            planned.extend(files[0].path.rsplit('/').next());
        }
        run.close(&SplitSet::default()).await.unwrap();
        (run.inherited().committed.len(), planned)
    });
    assert_eq!(visible(&workspace, "out"), old);
    (kept, planned, workspace)
}

#[test]
fn a_rerun_begins_anew_if_a_file_has_changed_or_gone_and_keeps_its_splits_if_not() {
    let failing = shell("grep -v c");
    let rejected = json!({"output": {"expect": [".outputRecords > 3"]}});
    let incremental = merged(rejected.clone(), json!({"incremental": {}, "output": {"onMissingInput": "Ignore"}}));
    for (changes, reason, committed, with_added) in [
        (failing, "MapperFailed", 2, (2, "abc")),
        (rejected, "ExpectationFailed", 3, (0, "abcd")),
        (incremental, "ExpectationFailed", 3, (3, "abc")),
    ] {
        let check = |edit: &dyn Fn(&Workspace), expected: (u32, &str)| {
            let (kept, planned, workspace) = rerun(&changes, reason, edit);
            assert_eq!((kept, &*planned), expected, "{changes}");
            workspace
        };
        check(&|_| {}, (committed, "abc"));
        check(&|workspace| drop(workspace.write("in/d", "d\n")), with_added);
        check(&|workspace| std::fs::remove_file(workspace.path().join("in/a")).unwrap(), (0, "bc"));
        let workspace = check(&|workspace| drop(workspace.write("in/a", "mended\n")), (0, "abc"));

        let input = json!({"files": {"paths": [workspace.path().join("in")]}});
        let resume = json!({"input": input, "incremental": changes["incremental"]});
        workspace.run(spec("Resume", resume)).assert_succeeded();
        assert_eq!(published(&workspace, "out"), ["b", "c", "mended"]);
    }
}
