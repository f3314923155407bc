//! The recipes of docs/publishing-recipes.md, run by the page's own commands.

use std::process::Command;

use serde_json::json;

use crate::support::{Ran, Workspace, repository};
use crate::tables::server::{Db, Server};

/// Copies the examples, which the tests change.
fn copy_examples(workspace: &Workspace) {
    let folder = workspace.path().join("examples");
    std::fs::create_dir(&folder).unwrap();
    assert!(
        Command::new("cp").arg("-r").arg(repository("examples/publishing")).arg(folder).status().unwrap().success()
    );
}

/// Runs a command of the section with this title, which must show the very file that the command names.
fn run(workspace: &Workspace, title: &str, index: usize) -> Ran {
    let page = std::fs::read_to_string(repository("docs/publishing-recipes.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with(title)).unwrap();
    let command = section.lines().filter_map(|line| line.strip_prefix("mapjob ")).nth(index).unwrap();
    let words: Vec<_> = command.split(' ').collect();
    assert!(section.contains(&format!("```yaml\n{}```", std::fs::read_to_string(repository(words[1])).unwrap())));
    workspace.mapjob(words).arg("--json").output().unwrap().into()
}

/// The id and the day of each row of the dataset by day.
fn orders_by_day(workspace: &Workspace) -> String {
    let input = json!({"files": {"paths": ["out/orders-by-day"], "format": "parquet"}});
    let output = json!({"files": {"path": "read"}, "ifExists": "Replace"});
    workspace
        .run(json!({"input": input, "mapper": {"jq": r#""\(.id):\(.day[8:])" | raw"#}, "output": output}))
        .assert_succeeded();
    String::from_utf8(workspace.parts("read")).unwrap().replace('\n', " ")
}

#[test]
fn the_nightly_rebuild_keeps_its_output_when_half_of_the_input_is_gone() {
    let workspace = Workspace::new();
    copy_examples(&workspace);
    let paid = [(1, 101, 1990), (2, 102, 24_000), (4, 102, 8800), (5, 103, 131_240)]
        .map(|(id, customer, cents)| format!("{{\"id\":{id},\"customer\":\"c-{customer}\",\"cents\":{cents}}}\n"));
    for _ in 0..2 {
        run(&workspace, "A nightly rebuild", 0).assert_succeeded();
    }
    workspace.write("examples/publishing/orders/2026-03-02/orders.jsonl", "");
    run(&workspace, "A nightly rebuild", 0).assert_failed("ExpectationFailed", "");
    assert_eq!(workspace.parts("out/paid-orders"), paid.concat().as_bytes());
}

#[test]
fn one_day_is_rebuilt_beside_the_other_and_a_customer_is_erased_from_both() {
    let workspace = Workspace::new();
    copy_examples(&workspace);
    for index in 0..2 {
        run(&workspace, "A backfill", index).assert_succeeded();
    }
    assert_eq!(orders_by_day(&workspace), "1:01 2:01 3:01 4:02 5:02 ");
    run(&workspace, "Erasing", 0).assert_succeeded();
    assert_eq!(orders_by_day(&workspace), "1:01 3:01 5:02 ");

    let corrected = json!({"id": 6, "customer": "c-101", "day": "2026-03-01", "cents": 5, "state": "paid"});
    workspace.write("examples/publishing/orders/2026-03-01/orders.jsonl", corrected.to_string());
    run(&workspace, "A backfill", 0).assert_succeeded();
    assert_eq!(orders_by_day(&workspace), "6:01 5:02 ");
}

#[test]
fn a_day_with_only_late_rows_or_with_none_leaves_the_day_before() {
    let workspace = Workspace::new();
    copy_examples(&workspace);
    run(&workspace, "A backfill", 0).assert_succeeded();
    let late = json!({"id": 6, "customer": "c-101", "day": "2026-03-01", "cents": 5, "state": "paid"});
    workspace.write("examples/publishing/orders/2026-03-02/orders.jsonl", late.to_string());
    run(&workspace, "A backfill", 1).assert_failed("ExpectationFailed", ".previous.outputRecords is 3");
    workspace.write("examples/publishing/orders/2026-03-02/orders.jsonl", "");
    run(&workspace, "A backfill", 1).assert_succeeded();
    assert_eq!(orders_by_day(&workspace), "1:01 2:01 3:01 ");
}

#[test]
fn the_dimension_table_is_created_and_refreshed_and_outlasts_a_file_that_was_cut_short() {
    Server::at_once(Server::ENGINES, |server| {
        let db = Db::new(server);
        copy_examples(&db.workspace);
        db.workspace.write("shop.env", format!("uri={}\n", db.uri()));
        let refresh = || run(&db.workspace, "Refreshing", 0);
        let write = |rows: &str| {
            db.workspace.write("examples/publishing/customers.csv", format!("id,name,country,since\n{rows}"))
        };
        refresh().assert_succeeded();
        db.sql("CREATE VIEW shown AS SELECT id, concat(name, ' ', since) AS label FROM customers");
        let shown = || db.sql("SELECT label FROM shown ORDER BY id");
        let first = ["Ann Lee 2024-05-17", "Okafor, Ben 2025-11-02", "Zoë Vogel 2026-01-30"];
        assert_eq!(shown(), first);

        write("c-101,Ann Li,GB,2024-05-17\n");
        refresh().assert_failed("ExpectationFailed", "");
        assert_eq!(shown(), first);
        write("c-101,Ann Li,GB,2024-05-17\nc-104,Raj Rao,IN,2026-03-01\n");
        refresh().assert_succeeded();
        assert_eq!(shown(), ["Ann Li 2024-05-17", "Raj Rao 2026-03-01"]);
    });
}
