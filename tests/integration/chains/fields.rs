//! A field that a later mapper reads, and that those before it do not give.

use serde_json::{Value, json};

use super::{Job, python, shell};
use crate::support::cluster::merged;
use crate::tables::server::{Db, Server};

fn of_prices(mappers: Value) -> Job {
    Job::new("csv", mappers).file("a.csv", "id,Price\n1,5\n2,\n")
}

#[test]
fn it_is_traced_through_filters_before_anything_runs() {
    let service = |result: &str| json!({"http": {"url": "http://127.0.0.1:1/", "result": result}});
    for first in [
        json!({"jq": "{id, price: (.Price | length)}"}),
        json!({"jq": ".price = .Price # A copy."}),
        json!({"jq": "with_entries(.key |= ascii_downcase)"}),
        service("$record + {price: .}"),
        service("{price: .}"),
    ] {
        for later in [json!({"jq": "select(.prcie != null)"}), service("$record.prcie")] {
            let job = of_prices(json!([first, {"grep": "."}, later]));
            let ran = job.run();
            ran.assert_failed("InvalidSpec", "reads the field \"prcie\"");
            ran.assert_failed("InvalidSpec", "mappers[2]");
            assert!(job.workspace.names(".").iter().all(|name| name != "out"));
        }
    }
    let only_some_rows =
        [r#"with_entries(select(.value != "5"))"#, r#"if .id == "2" then .tag = 1 end"#, "[.Price, .tag]"];
    assert_eq!(of_prices(only_some_rows.map(|jq| json!({"jq": jq})).into()).output(), "[null,null]\n[\"\",1]\n");
}

#[test]
fn and_back_to_a_table() {
    let db = Db::new(Server::Postgres);
    db.sql("CREATE TABLE source (id int PRIMARY KEY, price int)");
    let job = json!({"input": Db::spec(json!({"table": "source"})), "output": {"files": {"path": "out"}}});
    let mappers = json!({"mappers": [{"jq": ".net = .price * 2"}, {"jq": "{net, prcie}"}]});
    db.workspace.run(merged(job, mappers)).assert_failed("InvalidSpec", "reads the field \"prcie\"");
}

#[test]
fn after_a_program_it_is_refused_if_no_record_has_it_and_they_have_one_like_it() {
    for first in [python("def map(row): return {'price': row['Price']}"), shell("sed s/Price/price/")] {
        let then = |filter: &str| of_prices(json!([first, {"jq": filter}]));
        then("select(.prcie != null)").run().assert_failed("InvalidSpec", "though they have \"price\"");
        let upper = |field: &str| then(&format!("with_entries(.key |= ascii_upcase) | .{field}"));
        for field in ["PRCIE", "price"] {
            upper(field).run().assert_failed("InvalidSpec", "though they have \"price\"");
        }
        assert_eq!(upper("PRICE").output(), "\"5\"\n\"\"\n");
        assert_eq!(then("select(.error != null)").output(), "");
        assert_eq!(then("[.price, .prices]").output(), "[\"5\",null]\n[\"\",null]\n");
    }
}
