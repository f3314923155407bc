//! Journals of the first format go on with the right values, and only their doubtful calls are made again.
//!
//! `tests/samples/journals-v1.json` holds what five jobs left, and is never changed. Each read the records 0 to 7 with
//! the key `first-key`. The service echoed them, except that it sent the key back with 2, refused 3 for want of credit,
//! answered 4 with an error in a 200, and failed the job at 7.
//!
//! `table-journals-v1.json` holds two incremental runs over the even numbers below 200, in batches of 4. Each committed
//! none of its four splits, and has `paid` for most of the first and the third.

use mapjob_commit::digest::short;
use serde_json::{Value, json};

use super::numbered;
use crate::python::OLDEST;
use crate::support::cluster::merged;
use crate::support::service::{Reply, Service};
use crate::support::{Workspace, repository};
use crate::tables::server::{Db, Server, lines, sorted};

fn stored(job: &str) -> Value {
    let all = std::fs::read(repository("tests/samples/journals-v1.json")).unwrap();
    serde_json::from_slice::<Value>(&all).unwrap()[job].take()
}

/// Returns the requests that were made. A key holds the service's address, so the service stands in as its proxy.
fn go_on(workspace: &Workspace, stored: &Value, splits: &str, changes: Value) -> Vec<String> {
    for (name, text) in stored["files"].as_object().unwrap() {
        workspace.write(name, text.as_str().unwrap());
    }
    workspace.write("splits", splits);
    workspace.secret("api", [("KEY", "second-key")]);
    let service = Service::start(|call| Reply::json(&call.body));
    let mut run = workspace.job("run", &merged(stored["spec"].clone(), changes));
    run.arg("--json").env("http_proxy", &service.url).env("no_proxy", "other.invalid");
    crate::support::Ran::from(run.output().unwrap()).assert_succeeded();
    sorted(service.calls().into_iter().map(|call| call.body).collect())
}

const ONE_SPLIT: &str = "{\"split\": 0}\n";

fn requests(numbers: impl IntoIterator<Item = usize>) -> Vec<String> {
    sorted(numbered(numbers).lines().map(String::from).collect())
}

#[test]
fn in_a_folder() {
    let workspace = Workspace::new();
    assert_eq!(go_on(&workspace, &stored("folder"), ONE_SPLIT, json!({})), requests([2, 3, 4, 7]));
    assert_eq!(workspace.parts("out"), numbered(0..8).into_bytes());
}

#[test]
fn in_a_table() {
    let db = Db::new(Server::Postgres);
    let stored = stored("table");
    db.sql("CREATE TABLE sink (n int)");
    db.sql("CREATE TABLE mapjob_ledger (run text COLLATE \"C\", name text COLLATE \"C\", value text NOT NULL, PRIMARY KEY (run, name))");
    let rows = &stored["ledgerRows"];
    db.sql(&format!(
        "INSERT INTO mapjob_ledger SELECT * FROM json_populate_recordset(NULL::mapjob_ledger, $x${rows}$x$)"
    ));
    assert_eq!(go_on(&db.workspace, &stored, ONE_SPLIT, json!({})), requests([2, 3, 4, 7]));
    assert_eq!(db.sql("SELECT string_agg(n::text, '' ORDER BY n) FROM sink"), ["01234567"]);
}

#[test]
fn in_the_next_incremental_run_where_the_split_has_another_number() {
    let workspace = Workspace::new();
    let made = go_on(&workspace, &stored("incremental"), &format!("{{\"split\": 8}}\n{ONE_SPLIT}"), json!({}));
    assert_eq!(made, requests([2, 3, 4].into_iter().chain(7..16)));
    assert_eq!(workspace.parts("out"), numbered((8..16).chain(0..8)).into_bytes());
}

#[test]
fn with_the_halves_of_a_refused_batch() {
    let workspace = Workspace::new();
    let made = go_on(&workspace, &stored("batches"), ONE_SPLIT, json!({}));
    assert_eq!(made, [r#"[{"n":3}]"#, r#"[{"n":4},{"n":5},{"n":6},{"n":7}]"#]);
    assert_eq!(workspace.parts("out"), numbered(0..8).into_bytes());
}

#[test]
fn with_a_setting_whose_name_sounds_like_a_secret() {
    let workspace = Workspace::new();
    let raised = json!({"mapper": {"env": [{"name": "MAX_TOKENS", "value": "4096"}]}});
    go_on(&workspace, &stored("setting"), ONE_SPLIT, raised);
    let expected: String = (0..8).map(|n| format!("{{\"n\":{n},\"limit\":4096,\"id\":510009}}\n")).collect();
    assert_eq!(String::from_utf8(workspace.parts("out")).unwrap(), expected);
}

#[test]
fn after_an_incremental_run_over_a_table_that_committed_nothing() {
    let all = std::fs::read_to_string(repository("tests/samples/table-journals-v1.json")).unwrap();
    let cases = [("http", true, None), ("http", false, None), ("python", true, None)];
    for (mapper, has_new_rows, lost) in
        cases.into_iter().chain(["http", "python"].map(|mapper| (mapper, true, Some(10))))
    {
        let db = Db::new(Server::Postgres);
        // A ledger knows its input's server by a digest, and each test has a database of its own.
        let was = serde_json::from_str::<Value>(&all).unwrap()[mapper]["database"].take();
        let [was, is] = [was, db.database().identity().into()].map(|name| short(name.to_string()));
        let stored = serde_json::from_str::<Value>(&all.replace(&was, &is)).unwrap()[mapper].take();
        db.sql("CREATE TABLE asked (id int PRIMARY KEY, n int, version bigserial)");
        let mut changes = json!({"mapper": {"python": {"interpreter": OLDEST.path()}}});
        if mapper == "http" {
            // An earlier run has committed it.
            db.sql("INSERT INTO asked VALUES (1000, 1000)");
            changes = json!({});
        }
        db.sql("INSERT INTO asked SELECT n, n FROM generate_series(0, 198, 2) n");
        if has_new_rows {
            db.sql("INSERT INTO asked SELECT n, n FROM generate_series(1, 199, 2) n");
        }
        db.sql("ANALYZE asked");
        lost.iter().for_each(|n| _ = db.sql(&format!("DELETE FROM asked WHERE n = {n}")));
        db.workspace.write("calls", "");
        let batches = go_on(&db.workspace, &stored, "", changes);
        let sent = batches.iter().flat_map(|batch| serde_json::from_str::<Vec<Value>>(batch).unwrap());
        let mut paid = lines(&db.workspace.read("calls"));
        paid.extend(sent.map(|row| row["n"].to_string()));
        paid.extend(stored["paid"].as_array().unwrap().iter().map(Value::to_string));
        let numbers = (0..200).filter(|n| has_new_rows || n % 2 == 0);
        // Only the batch that has lost a row is another request.
        let repeated = lost.into_iter().flat_map(|_| [8, 12, 14]);
        assert_eq!(sorted(paid), sorted(numbers.clone().chain(repeated).map(|n| n.to_string()).collect()), "{mapper}");
        let expected = requests(numbers.filter(|n| Some(*n) != lost).chain((mapper == "http").then_some(1000)));
        assert_eq!(sorted(lines(&db.workspace.parts("out"))), expected);
    }
}
