//! Folders that are not what they seem, locally and on S3: tables, partitions, names like globs, and links.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::os::unix::process::CommandExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::s3::workspace_with;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Bucket, Ran, Workspace, unique};

/// A local folder or a bucket, in which each file holds its own name.
struct Place {
    workspace: Workspace,
    bucket: Option<Bucket>,
}

impl Place {
    fn local(names: &[&str]) -> Self {
        let workspace = Workspace::new();
        names.iter().for_each(|name| drop(workspace.write(name, format!("{name}\n"))));
        Self { workspace, bucket: None }
    }

    fn s3(names: &[&str]) -> Self {
        let bucket = Bucket::new();
        names.iter().for_each(|name| bucket.put(name, format!("{name}\n")));
        Self { workspace: workspace_with(Bucket::credentials()), bucket: Some(bucket) }
    }

    fn both(names: &[&str]) -> [Self; 2] {
        [Self::local(names), Self::s3(names)]
    }

    fn job(&self, path: &str, exclude: &[&str], out: &str) -> Value {
        let mut files = json!({"paths": [path], "exclude": exclude});
        if let Some(bucket) = &self.bucket {
            (files["paths"][0], files["secretName"]) = (bucket.url(path).into(), "s3".into());
        }
        json!({"input": {"files": files}, "output": {"files": {"path": out}}})
    }

    fn run(&self, path: &str, exclude: &[&str]) -> Ran {
        self.workspace.run(self.job(path, exclude, &unique(".out")))
    }

    /// The names of the files that a job reads.
    #[track_caller]
    fn read(&self, path: &str, exclude: &[&str]) -> String {
        let out = unique(".out");
        self.workspace.run(self.job(path, exclude, &out)).assert_succeeded();
        String::from_utf8(self.workspace.parts(&out)).unwrap().trim_end().replace('\n', " ")
    }

    #[track_caller]
    fn notes(&self, path: &str, exclude: &[&str]) -> String {
        let ran =
            Ran::from(self.workspace.job("plan", &self.job(path, exclude, "out")).arg("--json").output().unwrap());
        let notes = ran.status["notes"].as_array().unwrap_or_else(|| panic!("{ran}"));
        notes.iter().map(|note| note.as_str().unwrap()).collect()
    }
}

#[test]
fn a_tables_folder_is_refused_from_wherever_a_path_reaches_it_until_exclude_names_its_log() {
    for (log, marker, name) in [
        ("lake/t/_delta_log/00000000000000000000.json", "_delta_log", "a Delta Lake table"),
        ("lake/t/metadata/00001-ab.metadata.json", "metadata", "an Iceberg table"),
        ("lake/t/.hoodie/hoodie.properties", ".hoodie", "a Hudi table"),
        ("lake/t/_spark_metadata/0", "_spark_metadata", "the output of a Spark stream"),
    ] {
        let (file, plain) = ("lake/t/data/day=1/a.txt", "lake/plain/b.log");
        for place in Place::both(&[log, file, plain]) {
            for path in
                ["lake", "lake/t", "lake/t/data/", "lake/t/data/day=1", "lake/t/d*", "lake/*/*/*/*.txt", "**/*.txt"]
            {
                let ran = place.run(path, &["_*", ".*", "*.json"]);
                ran.assert_failed("InvalidSpec", &format!("lake/t/, which is {name}"));
                ran.assert_failed("InvalidSpec", &format!("add \"{marker}\" to input.files.exclude"));
            }
            assert_eq!(place.read("lake/t", &[marker]), file);
            assert_eq!(place.read("lake/t/data", &[&format!("t/{marker}/**")]), file);
            assert!(place.notes("lake/t", &[marker]).contains(name));
            assert_eq!(place.read("lake", &["t"]), plain);
            assert_eq!(place.read("lake/**/*.log", &[]), plain);
            assert_eq!(place.read(file, &[]), file);
            assert_eq!(place.read(&format!("lake/t/{marker}"), &[]), log);
        }
    }
}

#[test]
fn a_folder_that_is_only_named_metadata_is_read() {
    for place in Place::both(&["in/data/a", "in/metadata/a.pdf.metadata.json"]) {
        assert_eq!(place.read("in", &[]), "in/data/a in/metadata/a.pdf.metadata.json");
        assert_eq!(place.read("in/data", &[]), "in/data/a");
    }
}

#[test]
fn an_iceberg_table_is_known_behind_more_than_a_page_of_manifests() {
    let manifests: Vec<_> = (0..3000).map(|number| format!("t/metadata/a{number}.avro")).collect();
    let names = manifests.iter().map(String::as_str).chain(["t/metadata/v1.metadata.json", "t/data/a"]);
    Place::local(&names.collect::<Vec<_>>()).run("t/data", &[]).assert_failed("InvalidSpec", "Iceberg");
}

#[test]
fn a_table_is_known_above_a_path_among_many_other_names() {
    let others: Vec<_> = (0..110).map(|number| format!("a t+/{number}")).collect();
    for count in [0, others.len()] {
        let names = others[..count].iter().map(String::as_str).chain(["a t+/_delta_log/0.json", "a t+/day=1/a"]);
        Place::s3(&names.collect::<Vec<_>>()).run("a t+/day=1", &[]).assert_failed("InvalidSpec", "Delta");
    }
}

#[test]
fn planning_asks_once_about_each_folder_above_the_paths() {
    let place = Place::s3(&["logs/day=1/a", "logs/day=2/a"]);
    let listings = Arc::new(AtomicUsize::new(0));
    let counted = listings.clone();
    let proxy = Proxy::start(move |request| {
        counted.fetch_add(request.target.contains("list-type").into(), Relaxed);
        Fault::None
    });
    place.workspace.secret("s3", proxy.credentials());
    let mut job = place.job("", &[], "out");
    let paths = ["logs/day=1/", "logs/day=2/"].map(|path| place.bucket.as_ref().unwrap().url(path));
    job["input"]["files"]["paths"] = json!(paths);
    place.workspace.run(job).assert_succeeded();
    // One for each path, one for `logs/` and one for the bucket's top.
    assert_eq!(listings.load(Relaxed), 4);
}

#[test]
fn keys_that_may_list_only_their_own_prefix_are_enough() {
    let place = Place::s3(&["teams/mine/a.txt"]);
    let proxy = Proxy::start(|request| {
        match request.target.contains("list-type") && !request.target.contains("prefix=teams%2Fmine%2F") {
            true => Fault::Answer(403, "<Error><Code>AccessDenied</Code></Error>".into()),
            false => Fault::None,
        }
    });
    place.workspace.secret("s3", proxy.credentials());
    assert_eq!(place.read("teams/mine", &[]), "teams/mine/a.txt");
    assert_eq!(place.read("teams/mine/a*.txt", &[]), "teams/mine/a.txt");
}

#[test]
fn a_folder_that_exists_wins_over_a_pattern() {
    for place in Place::both(&["b/[v1]/a.txt", "b/[v1]/{x}/c.txt", "b/[v1]/x/d.txt", "b/v/b.txt"]) {
        assert_eq!(place.read("b/[v1]/*.txt", &[]), "b/[v1]/a.txt");
        assert_eq!(place.read("b/[v1]/{x}/*", &[]), "b/[v1]/{x}/c.txt");
        assert_eq!(place.read("b/[v1]/[x]", &[]), "b/[v1]/x/d.txt");
        assert_eq!(place.read("b/[v2]/*.txt", &[]), "b/v/b.txt");
        place.run("b/[v1]/b.txt", &[]).assert_failed("NoInput", "matches no files");
    }
    let place = Place::local(&["b/v/b.txt"]);
    fs::create_dir(place.workspace.path().join("b/[v1]")).unwrap();
    place.run("b/[v1]", &[]).assert_failed("NoInput", "matches no files");
}

#[test]
fn a_partition_whose_column_starts_with_an_underscore_is_read() {
    let hidden = ["in/_day=1/_SUCCESS", "in/_tmp/_day=3/a", "in/.day=4/a", "in/_a=b"];
    for place in Place::both(&[&["in/_day=1/a", "in/_day=2/_hour=0/a"][..], &hidden].concat()) {
        for path in ["in", "in/*", "in/**/a", "in/_day=*"] {
            assert_eq!(place.read(path, &[]), "in/_day=1/a in/_day=2/_hour=0/a");
        }
    }
}

#[test]
fn a_hidden_name_that_may_be_data_is_announced() {
    let bookkeeping = ["in/_SUCCESS", "in/.a.csv.crc", "in/.git/HEAD", "in/._a.csv", "in/_committed_1"];
    for hidden in ["in/_b.csv", "in/.b.csv", "in/_old/b.csv"] {
        for place in Place::both(&[&bookkeeping[..], &["in/a.csv", hidden]].concat()) {
            let name = hidden.split('/').nth(1).unwrap();
            assert!(place.notes("in", &[]).contains(&format!("in/{name}")));
            assert_eq!(place.notes("in", &[name]), "");
            assert_eq!(place.read(&format!("in/{}*", &name[..2]), &[]), hidden);
        }
    }
}

#[test]
fn an_empty_object_does_not_hide_the_folder_of_its_name() {
    let place = Place::s3(&["in/a"]);
    // MinIO cannot hold both, so the proxy answers for the object.
    let proxy = Proxy::start(|request| match request.method == "HEAD" && request.target.ends_with("/in") {
        true => Fault::Answer(200, String::new()),
        false => Fault::None,
    });
    place.workspace.secret("s3", proxy.credentials());
    assert_eq!(place.read("in", &[]), "in/a");
}

#[test]
fn the_output_of_a_hadoop_job_that_has_not_finished_is_refused_until_exclude_names_its_marker() {
    let unfinished = ["in/part-0", "in/day=1/part-1", "in/other/a", "in/_temporary/0/part-2"];
    let finished = ["done/a", "done/_SUCCESS", "done/_temporary/0/part-2"];
    for place in Place::both(&[&unfinished[..], &finished].concat()) {
        for path in ["in", "in/part-*", "in/day=1/", "i*"] {
            place.run(path, &["_*"]).assert_failed("InvalidSpec", "add \"_temporary\" to input.files.exclude");
        }
        assert_eq!(place.read("in", &["_temporary"]), "in/day=1/part-1 in/other/a in/part-0");
        assert_eq!(place.read("in/other", &[]), "in/other/a");
        assert_eq!(place.read("done", &[]), "done/a");
    }
}

#[test]
fn a_glob_that_misses_a_file_by_the_case_of_its_extension_is_refused() {
    for place in Place::both(&["in/a.csv", "in/B.CSV", "in/C.TXT"]) {
        place.run("in/*.csv", &[]).assert_failed("InvalidSpec", "in/B.CSV only by the letter case");
        assert_eq!(place.read("in/*.csv", &["*.CSV"]), "in/a.csv");
        assert_eq!(place.read("in/*.{csv,CSV}", &[]), "in/B.CSV in/a.csv");
    }
}

#[test]
fn an_archived_object_is_named_at_planning_unless_it_has_been_restored() {
    let place = Place::s3(&["in/frozen", "in/restored"]);
    let bucket = place.bucket.as_ref().unwrap();
    let entries = ["in/frozen", "in/restored"].map(|name| {
        let url = bucket.url(name);
        let key = url.splitn(4, '/').last().unwrap();
        // The size and MD5 of the object that is read.
        let version = "<Size>12</Size><ETag>23cb9cde7ccb8d3c1e16fe398e193e1b</ETag>";
        format!("<Contents><Key>{key}</Key>{version}<StorageClass>GLACIER</StorageClass></Contents>")
    });
    let page = format!("<ListBucketResult><IsTruncated>false</IsTruncated>{}</ListBucketResult>", entries.concat());
    // MinIO has no such class, so the proxy answers as S3 does.
    let proxy = Proxy::start(move |request| match request.target.as_str() {
        target if target.contains("list-type") && !target.contains("delimiter") => Fault::Answer(200, page.clone()),
        target if target.contains("/in/frozen") => {
            Fault::Answer(403, "<Error><Code>InvalidObjectState</Code></Error>".into())
        }
        _ => Fault::None,
    });
    place.workspace.secret("s3", proxy.credentials());
    let planned = Ran::from(place.workspace.job("plan", &place.job("in/", &[], "out")).output().unwrap());
    assert!(planned.code == 1 && planned.stderr.contains("in/frozen: the object is archived"), "{planned}");
    assert_eq!(place.read("in/", &["frozen"]), "in/restored");
}

#[test]
fn a_file_that_a_link_brings_in_twice_is_refused_and_a_socket_is_announced() {
    let place = Place::local(&["in/2026/a", "elsewhere/b"]);
    let path = |name: &str| place.workspace.path().join(name);
    symlink("../elsewhere", path("in/other")).unwrap();
    assert_eq!((place.read("in", &[]), place.notes("in", &[])), ("in/2026/a elsewhere/b".into(), String::new()));
    symlink("2026", path("in/latest")).unwrap();
    place.run("in", &[]).assert_failed("InvalidSpec", "in/2026/a are one file");
    assert_eq!(place.notes("in", &["latest"]), "");
    symlink("../elsewhere/b", path("in/again")).unwrap();
    place.run("in", &["latest"]).assert_failed("InvalidSpec", "are one file");

    let _socket = std::os::unix::net::UnixListener::bind(path("elsewhere/socket")).unwrap();
    assert!(place.notes("elsewhere", &[]).contains("elsewhere/socket"));
    symlink("gone", path("elsewhere/dangling")).unwrap();
    place.run("elsewhere", &[]).assert_failed("IoError", "dangling");
}

#[test]
fn a_folder_whose_files_cannot_be_reached_is_not_taken_for_empty() {
    let place = Place::local(&["in/a", "in/closed/b"]);
    let top = place.workspace.path();
    let set_mode = |name: &str, mode| fs::set_permissions(top.join(name), fs::Permissions::from_mode(mode)).unwrap();
    // Root may read anything, so it runs a copy of the program as another user.
    let program = top.join("mapjob");
    fs::copy(crate::support::program("mapjob"), &program).unwrap();
    set_mode("", 0o755);
    for mode in [0o444, 0o111, 0] {
        let job = place.workspace.job("plan", &place.job("in", &[], "out"));
        let mut plan = std::process::Command::new(&program);
        plan.args(job.get_args()).current_dir(top);
        if top.metadata().unwrap().uid() == 0 {
            plan.uid(65534);
        }
        set_mode("in/closed", mode);
        // Another test's child may hold the copy open for a moment after it was written.
        let ran = Ran::from(crate::support::wait_for("the copy to start", || plan.output().ok()));
        set_mode("in/closed", 0o755);
        assert!(ran.code == 1 && ran.stderr.contains("in/closed") && ran.stderr.contains("AccessDenied"), "{ran}");
    }
}
