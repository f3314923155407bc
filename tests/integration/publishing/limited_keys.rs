//! A job that reads another's output with keys that do not open its ledger.

use serde_json::{Value, json};

use super::readers::{failing_on, read, reader};
use super::{partitions, shell};
use crate::s3::workspace_with;
use crate::support::cluster::merged;
use crate::support::proxy::{Fault, Proxy};
use crate::support::{Bucket, Ran, Workspace, unique};

const ROWS: [&str; 2] = [r#"{"day":1,"id":1}"#, r#"{"day":1,"id":2}"#];

struct Lake {
    workspace: Workspace,
    bucket: Bucket,
}

impl Lake {
    fn new() -> Self {
        Self { workspace: workspace_with(Bucket::credentials()), bucket: Bucket::new() }
    }

    /// Writes [`ROWS`] to `out/`, each in a part of its own.
    fn write(&self, if_exists: &str, changes: Value) -> Ran {
        let output = json!({"output": {"files": {"path": self.bucket.url("out/"), "secretName": "s3"}}});
        partitions::write(&self.workspace, if_exists, &[(1, 1), (1, 2)], merged(output, changes))
    }

    /// The Secret `limited` may list and get only what starts so, for as long as the proxy lives.
    fn allow(&self, prefixes: &'static [&'static str]) -> Proxy {
        let proxy = Proxy::start(|request| {
            let target = request.target.replace("%2F", "/").replace("%3D", "=");
            let start = if target.contains("list-type") { "prefix=" } else { "/" };
            match prefixes.iter().any(|prefix| target.contains(&format!("{start}{prefix}")))
                || request.target.contains("location")
            {
                true => Fault::None,
                false => Fault::Answer(403, "<Error><Code>AccessDenied</Code></Error>".into()),
            }
        });
        self.workspace.secret("limited", proxy.credentials());
        proxy
    }

    fn try_read(&self, path: &str) -> Ran {
        self.workspace.run(reader(&self.bucket.url(path), &unique(".read"), limited(&[])))
    }

    #[track_caller]
    fn read(&self, path: &str, exclude: &[&str]) -> Vec<String> {
        read(&self.workspace, &self.bucket.url(path), limited(exclude))
    }
}

fn limited(exclude: &[&str]) -> Value {
    json!({"input": {"files": {"secretName": "limited", "exclude": exclude}}})
}

#[test]
fn success_tells_whether_an_output_is_whole_where_its_ledger_is_closed() {
    let unpartitioned = json!({"output": {"files": {"partitionBy": []}}});
    for (layout, paths) in
        [(json!({}), ["out/day=1/", "out/day=*/part-*"]), (unpartitioned, ["out/part-*", "out/part-0*"])]
    {
        let lake = Lake::new();
        lake.write("Fail", merged(layout.clone(), failing_on("2"))).assert_failed("MapperFailed", "");
        let _keys = lake.allow(&["out/day=", "out/part-", "out/_SUCCESS"]);
        for path in paths {
            lake.try_read(path).assert_failed("InputIncomplete", "has no _SUCCESS");
        }
        lake.write("Replace", merged(layout, shell("cat"))).assert_succeeded();
        for path in paths {
            assert_eq!(lake.read(path, &[]), ROWS);
        }
    }
}

#[test]
fn parts_that_nothing_vouches_for_are_refused_until_exclude_names_the_ledger() {
    let lake = Lake::new();
    lake.write("Fail", merged(json!({"incremental": {}}), shell("cat"))).assert_succeeded();
    for keys in [&["out/day=1/"][..], &["out/day=1/", "out/_SUCCESS"]] {
        let _keys = lake.allow(keys);
        lake.try_read("out/day=1/").assert_failed("AccessDenied", "to list and get its _mapjob/");
        assert_eq!(lake.read("out/day=1/", &["_mapjob"]), ROWS);
    }
    for (keys, path) in [(&["out/day=1/", "out/_"][..], "out/day=1/"), (&["out/"], "out/")] {
        let _keys = lake.allow(keys);
        assert_eq!(lake.read(path, &[]), ROWS);
    }
}

#[test]
fn the_parts_of_another_program_need_no_more_than_their_prefix() {
    let lake = Lake::new();
    lake.bucket.put("out/day=1/part-00000", "theirs\n");
    let _keys = lake.allow(&["out/day=1/part-"]);
    assert_eq!(lake.read("out/day=1/part-*", &[]), ["theirs"]);
}
