//! Archives as real programs write them, against their unpacked files.

use serde_json::{Value, json};

use super::{job, rows, sh, text, tree};
use crate::mappers::{json_lines, numbers};
use crate::support::{Bucket, Workspace};

/// Each makes the archive `a/NAME` of the folder `in`, in which it starts.
const MAKERS: [(&str, &str); 16] = [
    ("gnu.tar", "tar -cf $A ."),
    ("pax.TAR", "tar --format=pax -cf $A *"),
    ("gnu.tar.gz", "tar -czf $A ."),
    ("misnamed.tar", "tar -czf $A ."),
    ("gnu.tar.zst", "tar --zstd -cf $A ."),
    ("joined.tar", "tar -cf - 0* > $A; tar -cf - --exclude './0*' . >> $A"),
    ("bsd.tar", "bsdtar -cf $A ."),
    ("bsd.tar.bz2", "bsdtar -cjf $A ."),
    ("bsd.txz", "bsdtar -cJf $A ."),
    ("bsd.zip", "bsdtar --format zip -cf - . > $A"),
    ("info.zip", "zip -qr $A ."),
    ("stored.ZIP", "zip -qr0 - . | cat > $A"),
    ("64.zip", "zip -qr -fz $A ."),
    ("python.tar", "python3 -m tarfile -c $A ."),
    ("python.zip", "python3 -m zipfile -c $A ."),
    (
        "bzip2.zip",
        "python3 -c 'import pathlib, sys, zipfile as z
with z.ZipFile(sys.argv[1], \"w\", z.ZIP_BZIP2) as a: [a.write(f) for f in pathlib.Path().rglob(\"*\")]' $A",
    ),
];

/// The sorted rows of a job, each with the path of its file below the folder or the archive.
fn records(workspace: &Workspace, path: &str, split_size: u64) -> (Vec<String>, u64) {
    let files =
        json!({"paths": [path], "archives": true, "format": "csv", "pathColumn": "file", "splitSize": split_size});
    let ran = workspace.run(job(files, json!({"output": {"ifExists": "Replace"}})));
    ran.assert_succeeded();
    let relative = |mut row: Value| {
        let file = row["file"].as_str().unwrap();
        row["file"] = file.split_once("!/").or(file.split_once("/in/")).unwrap().1.into();
        row.to_string()
    };
    let mut all: Vec<_> = json_lines(&workspace.parts("out")).into_iter().map(relative).collect();
    all.sort();
    (all, ran.status["splits"]["total"].as_u64().unwrap())
}

#[test]
fn archives_of_four_programs_give_the_records_of_their_unpacked_files_at_any_split_size() {
    let (workspace, mut random) = (Workspace::new(), fastrand::Rng::with_seed(7));
    let long = format!("{}/{}/", "long".repeat(40), "name".repeat(30));
    for index in 0..12 {
        let lines: String =
            (0..random.u32(0..300)).map(|row| format!("{row};\"{index}\r\n{}\"\r\n", random.u64(..))).collect();
        let folder = ["", "0 é/", &long][index % 3];
        workspace.write(&format!("in/{folder}{index}.csv"), format!("\u{feff}id;text\r\n{lines}"));
    }
    workspace.write("in/empty.csv", "");
    for litter in [".DS_Store", "._0.csv", "__MACOSX/._0.csv"] {
        workspace.write(&format!("in/{litter}"), "\0\u{5}");
    }
    sh(&workspace, "mkdir a in/none; gzip in/3.csv");
    let (expected, _) = records(&workspace, "in", 1 << 30);
    assert!(expected.len() > 1000);
    for (name, script) in MAKERS {
        sh(&workspace, &format!("export LC_ALL=C.UTF-8; cd in; A=../a/{name}; {script}"));
        let is_cut = name != "misnamed.tar" && ["tar", "zip"].contains(&&*name[name.len() - 3..].to_lowercase());
        for split_size in if is_cut { vec![1, random.u64(2000..9000), 1 << 30] } else { vec![1] } {
            let (found, splits) = records(&workspace, &format!("a/{name}"), split_size);
            assert!(found == expected, "{name} at {split_size}: {} rows", found.len());
            assert_eq!(splits > 1, is_cut && split_size < 1 << 30, "{name} at {split_size}");
        }
    }
}

#[test]
fn large_members_stream_from_a_bucket_and_unwanted_ones_are_jumped_over() {
    let (workspace, bucket) = (Workspace::new(), Bucket::new());
    let large = numbers(0..800_000);
    workspace.write("in/1.txt", "first\n");
    workspace.write("in/2.bin", vec![7; 20 << 20]);
    workspace.write("in/3.txt", &large);
    workspace.write("in/4.txt", "last\n");
    sh(&workspace, "cd in; tar -cf ../a.tar *; zip -q0 ../a.zip *; tar --zstd -cf ../a.tar.zst *");
    for name in ["a.tar", "a.zip", "a.tar.zst"] {
        bucket.put(name, workspace.read(name));
        let files = json!({"paths": [bucket.url(name)], "archives": true, "members": ["*.txt"], "splitSize": "4Mi"});
        let ran = workspace.run(job(files, json!({"output": {"ifExists": "Replace"}})));
        assert_eq!(ran.assert_succeeded().status["splits"]["total"], if name == "a.tar.zst" { 1 } else { 3 });
        assert!(text(&workspace) == format!("first\n{large}last\n"), "{name}");
    }
}

#[test]
fn a_large_csv_with_a_title_and_a_large_parquet_file_are_read_within_an_archive() {
    let workspace = Workspace::new();
    let lines: String = (0..5000).map(|id| format!("{id};{}\n", "x".repeat(1000))).collect();
    workspace.write("a.csv", format!("\u{feff}Orders\nid;text\n{lines}"));
    let write = "import os, pyarrow as a, pyarrow.parquet as p
p.write_table(a.table({\"id\": range(5000), \"noise\": [os.urandom(1000) for _ in range(5000)]}), \"a.parquet\")";
    sh(&workspace, &format!("python3 -c '{write}'; zip -q1 a.zip a.csv a.parquet"));
    for (format, csv) in [("csv", json!({"skipRows": 1})), ("parquet", json!({}))] {
        let files = json!({"paths": ["a.zip"], "archives": true, "members": [format!("*.{format}")], "format": format, "csv": csv});
        let changes = json!({"mapper": {"jq": ".id | tonumber"}, "output": {"ifExists": "Replace"}});
        workspace.run(job(files, changes)).assert_succeeded();
        assert!(text(&workspace) == numbers(0..5000), "{format}");
    }
}

#[test]
fn members_and_plain_files_unite_their_columns_and_folders_become_columns() {
    let workspace = Workspace::new();
    workspace.write("day=1/a.csv", "id,a\n1,x\n");
    workspace.write("day=2/b.csv", "b,id\ny,2\n");
    workspace.write("in/plain.csv", "id\n0\n");
    sh(&workspace, "zip -q in/z.zip day=1/a.csv day=2/b.csv");
    let files = json!({"paths": ["in"], "archives": true, "format": "csv", "splitSize": 50});
    workspace.run(job(files, json!({"output": {"files": {"format": "parquet"}}}))).assert_succeeded();
    let expected = json!([
        {"id": "0", "a": null, "b": null, "day": null},
        {"id": "1", "a": "x", "b": null, "day": "1"},
        {"id": "2", "a": null, "b": "y", "day": "2"},
    ]);
    assert_eq!(rows(&workspace, "out"), expected);
}

#[test]
fn each_member_becomes_a_file_in_its_archives_folder_and_a_changed_archive_is_replaced() {
    let workspace = Workspace::new();
    sh(
        &workspace,
        "mkdir -p in/x s/d; cd s; echo a >a.txt; echo b >d/b.txt; echo c >c.txt; tar -Pcf ../in/x/1.tar --transform 's,^c,/c,' a.txt d c.txt",
    );
    let files = json!({"paths": ["in"], "archives": true, "format": "file", "maxFilesPerSplit": 2});
    let changes = json!({
        "mapper": {"command": ["tr", "a-z", "A-Z"]}, "output": {"files": {"name": "{dir}/{stem}.up"}},
        "incremental": {"onChange": "Replace"},
    });
    let spec = job(files, changes);
    assert_eq!(workspace.run(spec.clone()).assert_succeeded().status["splits"]["total"], 2);
    assert_eq!(tree(&workspace, "out"), ["x/1.tar/a.up", "x/1.tar/c.up", "x/1.tar/d/b.up"]);
    assert_eq!(workspace.run(spec.clone()).assert_succeeded().status["reason"], "NothingNew");

    sh(&workspace, "cd s; echo new >a.txt; tar -cf ../in/x/1.tar a.txt; zip -q ../in/2.zip c.txt");
    workspace.run(spec.clone()).assert_succeeded();
    assert_eq!(tree(&workspace, "out"), ["2.zip/c.up", "x/1.tar/a.up"]);
    assert_eq!(workspace.read("out/x/1.tar/a.up"), b"NEW\n");

    sh(&workspace, "rm in/2.zip");
    let starting_over = json!({"output": {"ifExists": "Replace", "onMissingInput": "Ignore"}});
    workspace.run(crate::support::cluster::merged(spec, starting_over)).assert_succeeded();
    assert_eq!(tree(&workspace, "out"), ["x/1.tar/a.up"]);
}

#[test]
fn an_incremental_run_takes_only_the_members_that_the_last_one_left() {
    let workspace = Workspace::new();
    sh(&workspace, "mkdir in; for n in 1 2 3; do echo $n >$n; done; zip -q in/a.zip 1 2 3");
    let spec = |script: &str| {
        let changes = json!({"mapper": {"command": ["sh", "-c", script]}, "incremental": {}, "maxFailedSplits": 1});
        job(json!({"paths": ["in"], "archives": true, "splitSize": 1}), changes)
    };
    assert_eq!(workspace.run(spec("grep -v 2")).assert_succeeded().status["splits"]["failed"], 1);
    assert_eq!(workspace.run(spec("cat")).assert_succeeded().status["splits"]["total"], 1);
    assert_eq!(text(&workspace), "1\n3\n2\n");
}
