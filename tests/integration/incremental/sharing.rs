//! Several jobs with one output.

use serde_json::{Value, json};

use super::{assert_nothing_new, into_table, named, of_table, records, run_as, spec};
use crate::support::cluster::merged;
use crate::support::{Ran, Running, Workspace, wait_for};
use crate::tables::server::{Db, Server};

fn with_sink(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE sink (id int)");
    db
}

fn ids(db: &Db) -> String {
    db.sql("SELECT id FROM sink ORDER BY id").join(" ")
}

fn add_ids(workspace: &Workspace, file: &str, ids: &[u32]) {
    workspace.write(file, ids.iter().map(|id| format!("{{\"id\":{id}}}\n")).collect::<String>());
}

/// A job from `in/` to the table `sink`.
fn loading(changes: Value) -> Value {
    merged(spec(into_table(json!({}))), changes)
}

fn filter(remainder: u32) -> Value {
    json!({"mapper": {"jq": format!("select(.id % 2 == {remainder})")}})
}

fn in_history(name: &str, job: &Value) -> Value {
    merged(job.clone(), json!({"incremental": {"name": name}}))
}

#[test]
fn two_jobs_that_filter_one_folder_into_one_table_conflict_and_are_both_whole_with_a_name() {
    for server in Server::ENGINES {
        let db = with_sink(server);
        let run = |name: &str, job: &Value| run_as(&db.workspace, name, job);
        let [even, odd] = [0, 1].map(|remainder| loading(filter(remainder)));
        add_ids(&db.workspace, "in/a", &[1, 2]);
        run("even", &even).assert_succeeded();
        add_ids(&db.workspace, "in/b", &[3, 4]);
        run("odd", &odd).assert_failed("HistoryConflict", "\"even\" mapped with another mapper");
        assert_eq!(ids(&db), "2");
        run("odd", &in_history("odd", &odd)).assert_succeeded();
        // A job that takes a name for the history that it has had would begin again.
        run("even", &in_history("even", &even)).assert_failed("OutputExists", "under another `incremental.name`");
        run("renamed", &even).assert_succeeded();
        assert_nothing_new(&run("odd", &in_history("odd", &odd)));
        assert_eq!(ids(&db), "1 2 3 4");

        let all_again = merged(odd.clone(), json!({"output": {"ifExists": "Append"}}));
        run("heir", &all_again).assert_failed("HistoryConflict", "");
        add_ids(&db.workspace, "in/c", &[5]);
        run("heir", &in_history("default", &odd)).assert_succeeded();
        assert_eq!(ids(&db), "1 2 3 4 5");
    }
}

#[test]
fn jobs_conflict_by_their_env_and_over_a_cursor() {
    let db = with_sink(Server::Postgres);
    db.sql("CREATE TABLE source (id serial PRIMARY KEY); INSERT INTO source SELECT FROM generate_series(1, 2)");
    let job = |id: &str| {
        let mapper = json!({"command": ["sh", "-c", "grep $ID"], "env": [{"name": "ID", "value": id}]});
        merged(of_table(json!({"cursor": "id"}), into_table(json!({}))), json!({"mapper": mapper}))
    };
    run_as(&db.workspace, "one", &job("1")).assert_succeeded();
    run_as(&db.workspace, "two", &job("2")).assert_failed("HistoryConflict", "incremental.name");
    run_as(&db.workspace, "two", &in_history("two", &job("2"))).assert_succeeded();
    assert_eq!(ids(&db), "1 2");
}

#[test]
fn jobs_with_folders_of_their_own_take_turns_in_one_history() {
    let db = with_sink(Server::Postgres);
    for round in [0, 10] {
        for (name, remainder) in [("even", 0), ("odd", 1)] {
            add_ids(&db.workspace, &format!("{name}/{round}"), &[round + 1, round + 2]);
            let job = merged(loading(filter(remainder)), json!({"input": {"files": {"paths": [name]}}}));
            let ran = run_as(&db.workspace, name, &job);
            assert!(round == 0 || !ran.stderr.contains("MapperChanged"), "{ran}");
            ran.assert_succeeded();
        }
    }
    assert_eq!(ids(&db), "1 2 11 12");
}

#[test]
fn a_job_that_is_refused_leaves_the_other_at_work() {
    let db = with_sink(Server::Postgres);
    add_ids(&db.workspace, "in/a", &[1]);
    add_ids(&db.workspace, "in/b", &[2]);
    let script = "read x; case $x in *2*) until [ -e go ]; do sleep 0.05; done; esac; echo $x";
    let slow =
        loading(json!({"input": {"files": {"maxFilesPerSplit": 1}}, "mapper": {"command": ["sh", "-c", script]}}));
    let mut running = Running::start(&db.workspace, &mut named(&db.workspace, "MapJob", "slow", &slow));
    wait_for("the first row", || (ids(&db) == "1").then_some(()));
    run_as(&db.workspace, "other", &loading(json!({}))).assert_failed("HistoryConflict", "\"slow\"");
    db.workspace.write("go", "");
    running.end().assert_succeeded();
    assert_eq!(ids(&db), "1 2");
}

#[test]
fn one_program_with_two_secrets_has_two_histories_and_a_job_whose_secret_is_renamed_is_asked() {
    let db = with_sink(Server::Postgres);
    for (name, id) in [("a", "1"), ("b", "2"), ("a-renewed", "1")] {
        db.workspace.secret(name, [("ID", id)]);
    }
    let job = |secret: &str| {
        let script = r#"if [ $1 = splits ]; then echo '{"split":1}'; else echo "{\"id\":$ID}"; fi"#;
        let env = json!([{"name": "ID", "valueFrom": {"secretKeyRef": {"name": secret, "key": "ID"}}}]);
        loading(json!({"input": {"files": null, "custom": {"command": ["sh", "-c", script, "sh"], "env": env}}}))
    };
    for name in ["a", "b", "a", "b"] {
        run_as(&db.workspace, name, &job(name)).assert_succeeded();
    }
    run_as(&db.workspace, "a", &job("a-renewed")).assert_failed("HistoryConflict", "other Secrets");
    assert_nothing_new(&run_as(&db.workspace, "a", &in_history("default", &job("a-renewed"))));
    assert_eq!(ids(&db), "1 2");
}

#[test]
fn one_table_name_in_two_schemas_has_two_histories_and_one_table_in_two_spellings_has_one() {
    for server in Server::ENGINES {
        let db = with_sink(server);
        let elsewhere = Db::new(server);
        let schema = server.pick("other", &elsewhere.name);
        db.sql(server.pick("CREATE SCHEMA other", "DO 0"));
        for (table, id) in [("source".into(), 5), (format!("{schema}.source"), 1)] {
            db.sql(&format!("CREATE TABLE {table} (id serial PRIMARY KEY); INSERT INTO {table} VALUES ({id})"));
        }
        let job = |table: &str| {
            let input = json!({"input": {"database": {"table": table}}});
            merged(of_table(json!({"cursor": "id", "lag": "0s"}), into_table(json!({}))), input)
        };
        run_as(&db.workspace, "a", &job("source")).assert_succeeded();
        run_as(&db.workspace, "a", &job(&format!("{schema}.source"))).assert_failed("OutputExists", "incremental.name");
        run_as(&db.workspace, "b", &job(&format!("{schema}.source"))).assert_succeeded();
        assert_nothing_new(&run_as(&db.workspace, "c", &job(&format!("{}.source", server.pick("public", &db.name)))));
        assert_eq!(ids(&db), "1 5");
    }
}

#[test]
fn a_search_path_decides_which_history_a_table_or_a_query_has() {
    for input in [json!({}), json!({"table": null, "query": "SELECT id FROM source"})] {
        let db = with_sink(Server::Postgres);
        let job = of_table(json!({"cursor": "id", "lag": "0s"}), json!({"input": {"database": input}}));
        let to_table = merged(job.clone(), into_table(json!({"table": "public.sink"})));
        db.sql("CREATE SCHEMA a; CREATE TABLE a.source AS SELECT 5 AS id");
        db.sql("CREATE SCHEMA b; CREATE TABLE b.source AS SELECT 1 AS id");
        db.sql(&format!("ALTER DATABASE {} SET search_path = a", db.name));
        run_as(&db.workspace, "a", &to_table).assert_succeeded();
        run_as(&db.workspace, "a", &job).assert_succeeded();
        // The ledger stays in reach.
        db.sql(&format!("ALTER TABLE a.mapjob_ledger SET SCHEMA b; ALTER DATABASE {} SET search_path = b", db.name));
        run_as(&db.workspace, "b", &to_table).assert_succeeded();
        run_as(&db.workspace, "b", &job).assert_failed("OutputExists", "the schema in which");
        assert_eq!(ids(&db), "1 5");
    }
}

#[test]
fn two_schedules_with_one_folder_conflict_unless_they_say_that_it_is_meant() {
    let workspace = Workspace::new();
    let run =
        |name: &str, job: &Value| Ran::from(named(&workspace, "CronMapJob", name, job).arg("--json").output().unwrap());
    let [even, odd] = [0, 1].map(|remainder| spec(filter(remainder)));
    add_ids(&workspace, "in/a", &[1, 2]);
    run("even", &even).assert_succeeded();
    run("odd", &odd).assert_failed("HistoryConflict", "a folder of its own");
    run("odd", &in_history("odd", &odd)).assert_failed("HistoryConflict", "has one history");
    assert_nothing_new(&run("even", &odd));
    assert_nothing_new(&run_as(&workspace, "by-hand", &odd));
    add_ids(&workspace, "in/b", &[3, 4]);
    run("odd", &in_history("default", &odd)).assert_succeeded();
    assert_eq!(records(&workspace, "out"), [r#"{"id":2}"#, r#"{"id":3}"#]);
}

#[test]
fn two_jobs_whose_outputs_lie_below_their_input_do_not_map_each_others_parts() {
    let workspace = Workspace::new();
    workspace.write("in/new/a", "a\n");
    let job =
        |output: &str, input: Value| spec(json!({"input": {"files": input}, "output": {"files": {"path": output}}}));
    workspace.run(job("in/one", json!({}))).assert_succeeded();
    for path in ["in", "in/*/*", "in/**/*"] {
        workspace.run(job("in/two", json!({"paths": [path]}))).assert_failed("InvalidSpec", "input.files.exclude");
    }
    workspace.run(job("in/two", json!({"exclude": ["one"]}))).assert_succeeded();
    workspace.run(job("in/one", json!({}))).assert_failed("InvalidSpec", "in/two");
    assert_eq!([records(&workspace, "in/one"), records(&workspace, "in/two")], [["a"], ["a"]]);

    // Reading other jobs' outputs is no loop.
    for (output, path) in [("out", "in/*/part-*"), ("in/last", "in/{one,two}")] {
        workspace.run(job(output, json!({"paths": [path]}))).assert_succeeded();
        assert_eq!(records(&workspace, output), ["a", "a"]);
    }
}

#[test]
fn a_plain_load_and_an_incremental_job_do_not_add_each_others_files() {
    let db = with_sink(Server::Postgres);
    let run = |name: &str, job: &Value| run_as(&db.workspace, name, job);
    let from = |path: &str| loading(json!({"input": {"files": {"paths": [path]}}}));
    let once = |path: &str| merged(from(path), json!({"incremental": null}));
    add_ids(&db.workspace, "in/a", &[1]);
    add_ids(&db.workspace, "in/b", &[2]);
    run("backfill", &once("in/a")).assert_succeeded();
    run("hourly", &from("in")).assert_failed("OutputExists", "in/a into sink");
    let hourly = merged(from("in"), json!({"input": {"files": {"exclude": ["a"]}}}));
    run("hourly", &hourly).assert_succeeded();
    run("again", &once("in/b")).assert_failed("OutputExists", "\"hourly\" keeps loading");
    add_ids(&db.workspace, "in/c", &[3]);
    run("early", &once("in/c")).assert_succeeded();
    run("hourly", &hourly).assert_failed("OutputExists", "in/c into sink");
    assert_eq!(ids(&db), "1 2 3");
}

#[test]
fn a_job_does_not_begin_a_second_history_over_the_same_records() {
    let db = with_sink(Server::Postgres);
    let run = |job: &Value| run_as(&db.workspace, "job", job);
    db.sql("CREATE TABLE source (id serial PRIMARY KEY); INSERT INTO source DEFAULT VALUES");
    let by_table = of_table(json!({"cursor": "id"}), into_table(json!({})));
    run(&by_table).assert_succeeded();
    let by_query = merged(by_table, json!({"input": {"database": {"table": null, "query": "SELECT id FROM source"}}}));
    run(&by_query).assert_failed("OutputExists", "another table, query or kind of input");

    add_ids(&db.workspace, "in/a", &[2]);
    add_ids(&db.workspace, "more/b", &[3]);
    run(&in_history("one", &loading(json!({})))).assert_succeeded();
    let wider = loading(json!({"input": {"files": {"paths": ["in", "more"]}}}));
    run(&in_history("two", &wider)).assert_failed("OutputExists", "state its `incremental.name`");
    assert_eq!(ids(&db), "1 2");
}

#[test]
fn a_job_does_not_start_over_a_history_that_holds_the_work_of_another() {
    let db = with_sink(Server::Postgres);
    let from = |path: &str| loading(json!({"input": {"files": {"paths": [path]}}}));
    for (name, id) in [("eu", 1), ("us", 2)] {
        add_ids(&db.workspace, &format!("{name}/a"), &[id]);
        run_as(&db.workspace, name, &from(name)).assert_succeeded();
    }
    let again = merged(from("eu"), json!({"output": {"ifExists": "Append"}}));
    run_as(&db.workspace, "eu", &again).assert_failed("HistoryConflict", "what \"us\" mapped");
    assert_nothing_new(&run_as(&db.workspace, "us", &from("us")));
    assert_eq!(ids(&db), "1 2");
}
