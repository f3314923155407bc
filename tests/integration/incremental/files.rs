//! Which files a run takes, and what it leaves behind.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{assert_nothing_new, into_table, outputs, plan, records, set_back_a_year, sorted_records, spec};
use crate::support::cluster::merged;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Bucket, Ran, Workspace};
use crate::tables::server::{Db, Server, sorted};

#[test]
fn each_run_takes_the_new_files_whatever_their_names_and_dates() {
    let (workspace, job) = (Workspace::new(), spec(json!({"input": {"files": {"maxFilesPerSplit": 1}}})));
    let first = workspace.run(job.clone());
    assert_nothing_new(&first);
    assert!(first.stderr.contains("NoInputYet"), "{first}");
    workspace.write("in/m", "m\n");
    workspace.write("in/n", "n\n");
    workspace.write("in/late", "");
    workspace.run(job.clone()).assert_succeeded();
    assert_nothing_new(&workspace.run(job.clone()));

    set_back_a_year(&workspace.write("in/a", "a\n"));
    workspace.write("in/late", "late\n");
    std::fs::remove_file(workspace.path().join("in/m")).unwrap();
    let expected = json!({"run": 4, "files": {"new": 2, "done": 1, "changed": 0, "left": 0}, "inheritedSplits": 0});
    let ledger = workspace.names("out/_mapjob/owner");
    assert_eq!((&plan(&workspace, &job)["incremental"], workspace.names("out/_mapjob/owner")), (&expected, ledger));
    assert_eq!(Ran::from(workspace.job("run", &job).args(["--split", "1"]).output().unwrap()).stdout, "late\n");
    assert_eq!(workspace.run(job).assert_succeeded().status["incremental"], expected);

    let names = ["2-00000", "2-00001", "4-00000", "4-00001"].map(|end| format!("part-0000000{end}"));
    assert_eq!(
        (outputs(&workspace, "out"), records(&workspace, "out").join(" ")),
        (names.to_vec(), "m n a late".into())
    );
    let manifest: Value = serde_json::from_slice(&workspace.read("out/_SUCCESS")).unwrap();
    assert_eq!((&manifest["incremental"], &manifest["parts"][0]["name"]), (&expected, &json!(names[2])));
}

#[test]
fn parts_that_were_taken_away_are_not_written_again() {
    let workspace = Workspace::new();
    workspace.write("in/a", "a\n");
    workspace.run(spec(json!({}))).assert_succeeded();
    std::fs::remove_file(workspace.path().join("out/part-00000001-00000")).unwrap();
    assert_nothing_new(&workspace.run(spec(json!({}))));
}

#[test]
fn max_files_works_off_a_backlog_in_input_order_across_paths_that_overlap() {
    let workspace = Workspace::new();
    for name in ["b/1", "b/2", "a/1", "a/2", "a/3"] {
        workspace.write(&format!("in/{name}"), format!("{name}\n"));
    }
    let job = spec(json!({"incremental": {"maxFiles": 2}, "input": {"files": {"paths": ["in/b", "in"]}}}));
    let left =
        [(); 3].map(|()| workspace.run(job.clone()).assert_succeeded().status["incremental"]["files"]["left"].clone());
    assert_eq!((json!(left), records(&workspace, "out").join(" ")), (json!([3, 1, 0]), "b/1 b/2 a/1 a/2 a/3".into()));
}

#[test]
fn only_the_splits_that_were_given_up_are_read_again_also_inside_quotes() {
    let workspace = Workspace::new();
    let row = |id| format!("{id},\"first\n{id},second\"\n");
    workspace.write("in/big.csv", format!("id,text\n{}", (0..200).map(row).collect::<String>()));
    let job = |mapper: &str, split_size: u32| {
        let input = json!({"files": {"format": "csv", "splitSize": split_size}});
        spec(json!({"input": input, "mapper": {"jq": mapper}, "maxFailedSplits": "50%"}))
    };
    let picky = r#"if .id | IN("0", "70", "150") then error else .id end"#;
    assert_eq!(workspace.run(job(picky, 301)).assert_succeeded().status["splits"]["failed"], 3);
    workspace.run(job(".id", 500)).assert_failed("InputChanged", "restore splitSize");

    std::fs::rename(workspace.path().join("in/big.csv"), workspace.path().join("big.csv")).unwrap();
    assert!(workspace.run(job(".id", 301)).assert_succeeded().stderr.contains("PartlyMapped"));
    std::fs::rename(workspace.path().join("big.csv"), workspace.path().join("in/big.csv")).unwrap();
    let ran = workspace.run(job(".id", 301));
    assert_eq!(
        (&ran.assert_succeeded().status["splits"]["total"], &ran.status["incremental"]["inheritedSplits"]),
        (&json!(3), &json!(3))
    );
    assert_eq!(sorted_records(&workspace), sorted((0..200).map(|id| format!("\"{id}\"")).collect()));
    assert_nothing_new(&workspace.run(job(".id", 500)));
}

#[test]
fn a_bad_file_holds_back_no_new_ones_and_soon_none_of_its_neighbours() {
    let (workspace, job) = (Workspace::new(), spec(json!({"maxFailedSplits": 1})));
    let mut expected = Vec::new();
    let mut add = |name: String| expected.push((workspace.write(&format!("in/{name}"), format!("{name}\n")), name).1);
    (0..40).for_each(|number| add(format!("{number:02}")));
    workspace.write("in/20x.gz", "not gzip");
    workspace.run(job.clone()).assert_failed("CorruptInput", "20x.gz");
    for name in ["20-early", "20-late"] {
        add(name.into());
        assert_eq!(workspace.run(job.clone()).assert_succeeded().status["splits"]["failed"], 1);
        assert!(records(&workspace, "out").contains(&name.into()));
    }
    assert_eq!(sorted_records(&workspace), sorted(expected));
}

#[test]
fn later_runs_keep_the_columns_of_earlier_ones_in_their_order() {
    let output = json!({"files": {"format": "csv", "csv": {"header": false}}});
    let (workspace, job) = (Workspace::new(), spec(json!({"input": {"files": {"format": "csv"}}, "output": output})));
    for (name, text) in [("day=1/a", "x,y\n1,2\n"), ("day=2/a", "y,x\n4,3\n"), ("b", "y\n6\n")] {
        workspace.write(&format!("in/{name}.csv"), text);
        workspace.run(job.clone()).assert_succeeded();
    }
    assert_eq!(records(&workspace, "out"), ["1,2,1", "3,4,2", ",6,"]);
}

#[test]
fn a_job_never_maps_its_own_output_or_the_same_files_in_a_folder_that_has_moved() {
    let workspace = Workspace::new();
    workspace.write("in/a", "1\nbad\n");
    let (output, bad_records) = (json!({"files": {"path": "in/out"}}), json!({"max": 1, "path": "in/bad"}));
    let job = spec(json!({"mapper": {"jq": "."}, "output": output, "badRecords": bad_records}));
    workspace.run(job.clone()).assert_succeeded();
    assert_nothing_new(&workspace.run(job.clone()));
    let in_place = json!({"input": {"files": {"paths": ["empty"]}}, "output": {"files": {"path": "empty"}}});
    workspace.run(spec(in_place)).assert_failed("InvalidSpec", "would map the last one's output");

    let moved = Workspace::new();
    std::fs::rename(workspace.path().join("in"), moved.path().join("in")).unwrap();
    moved.run(job).assert_failed("InputChanged", "would count as new");
}

#[test]
fn whole_files_of_two_runs_do_not_take_one_name() {
    let workspace = Workspace::new();
    let job = |path: &str| {
        workspace.write(&format!("{path}/a.txt"), path);
        spec(
            json!({"input": {"files": {"paths": [path], "format": "file"}}, "mapper": {"command": ["cp", "{input}", "{output}"]}}),
        )
    };
    workspace.run(job("monday")).assert_succeeded();
    workspace.run(job("tuesday")).assert_failed("OutputExists", "which an earlier run made from");
    assert_eq!(workspace.read("out/a.txt"), b"monday");
}

#[test]
fn neither_the_ledger_nor_a_runs_requests_grow_with_runs() {
    let (workspace, bucket, requests) = (Workspace::new(), Bucket::new(), Arc::new(AtomicU32::new(0)));
    let counted = requests.clone();
    let proxy = Proxy::start(move |_| (counted.fetch_add(1, Relaxed), Fault::None).1);
    workspace.secret("s3", proxy.credentials());
    let job = spec(json!({"output": {"files": {"path": bucket.url("out"), "secretName": "s3"}}}));
    let run = |number: u32| {
        workspace.write(&format!("in/{number}"), "line\n");
        workspace.run(job.clone()).assert_succeeded();
        (bucket.keys("out/_mapjob/").len(), requests.swap(0, Relaxed))
    };
    let costs: Vec<_> = (0..16).map(run).collect();
    assert_eq!(costs[15], costs[7], "{costs:?}");

    for server in Server::ENGINES {
        let db = Db::new(server);
        db.sql("CREATE TABLE sink (id int)");
        let rows = [0, 1, 2, 3, 4].map(|id| {
            db.workspace.write(&format!("in/{id}"), format!("{{\"id\":{id}}}\n"));
            db.workspace.run(merged(spec(json!({})), into_table(json!({})))).assert_succeeded();
            db.sql("SELECT count(*) FROM mapjob_ledger")
        });
        assert_eq!((&rows[4], db.sql("SELECT id FROM sink ORDER BY id").concat()), (&rows[1], "01234".into()));
    }
}

#[test]
fn max_files_takes_a_file_that_failed_first_where_its_rows_must_not_overwrite_later_ones() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE sink (id int PRIMARY KEY, v int)");
    let changes = json!({
        "input": {"files": {"maxFilesPerSplit": 1}}, "incremental": {"maxFiles": 2}, "maxFailedSplits": 1, "maxAttempts": 1,
    });
    let job = merged(spec(changes), into_table(json!({"onConflict": "Update"})));
    let write =
        |name: &str, id: u32, v: &str| db.workspace.write(&format!("in/{name}"), json!({"id": id, "v": v}).to_string());
    write("m", 1, "bad");
    write("n", 1, "2");
    db.workspace.run(job.clone()).assert_succeeded();
    write("m", 1, "1");
    write("a", 2, "3");
    write("b", 3, "4");
    for _ in 0..2 {
        db.workspace.run(job.clone()).assert_succeeded();
    }
    assert_eq!(db.sql("SELECT id, v FROM sink ORDER BY id"), ["1|2", "2|3", "3|4"]);
}

#[test]
fn a_listing_of_several_batches_is_sifted_exactly() {
    let workspace = Workspace::new();
    // Links are far quicker to make than files, and a file may have 65,000.
    let originals = [0, 1, 2].map(|number| workspace.write(&format!("original-{number}"), "old\n"));
    std::fs::create_dir(workspace.path().join("in")).unwrap();
    for number in 0..130_000 {
        std::fs::hard_link(&originals[number % 3], workspace.path().join(format!("in/{number:06}"))).unwrap();
    }
    let job = spec(json!({"input": {"files": {"maxFilesPerSplit": 10_000}}}));
    // This spares the first run a second read of each file.
    workspace.run(merged(job.clone(), json!({"incremental": {"onRename": "Map"}}))).assert_succeeded();
    let new = ["0", "065000x", "z"].map(|name| (workspace.write(&format!("in/{name}"), format!("{name}\n")), name).1);
    let files = &workspace.run(job).assert_succeeded().status["incremental"]["files"].clone();
    assert_eq!((&files["new"], &files["done"]), (&json!(3), &json!(130_000)));
    assert_eq!(records(&workspace, "out")[130_000..], new);
}

#[test]
fn a_job_that_keeps_running_outlives_the_expiry_of_all_that_earlier_runs_stored() {
    let workspace = Workspace::new();
    let bucket = Bucket::new();
    workspace.secret("s3", Bucket::credentials());
    let job = spec(json!({"output": {"files": {"path": bucket.url("out"), "secretName": "s3"}}}));
    workspace.write("in/old", "old\n");
    workspace.run(job.clone()).assert_succeeded();
    let old = bucket.keys("out/");
    assert_nothing_new(&workspace.run(job.clone()));
    old.iter().for_each(|key| bucket.delete(key));
    workspace.write("in/new", "new\n");
    workspace.run(job).assert_succeeded();
    assert_eq!(bucket.parts("out/"), b"new\n");
}
