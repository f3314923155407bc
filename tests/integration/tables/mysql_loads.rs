//! What is particular to loading MySQL and MariaDB.

use serde_json::json;

use super::server::{Db, Server};

#[test]
fn a_default_may_name_another_column() {
    for server in Server::MYSQLS {
        let db = Db::new(server);
        db.sql("CREATE TABLE t (id int PRIMARY KEY, w int DEFAULT (id + 1), s text DEFAULT (concat(id, 'x')), v int)");
        let rows = [r#"{"id":1,"v":5}"#, r#"{"id":2,"w":7,"s":"é"}"#];
        db.load(&rows, json!({"table": "t", "onConflict": "Update"})).assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM t ORDER BY id"), ["1|2|1x|5", "2|7|é|∅"]);
    }
}

#[test]
fn a_row_that_no_packet_holds_is_refused_and_one_that_just_fits_goes_alone() {
    let db = Db::new(Server::MariaDb);
    db.sql("CREATE TABLE t (id int PRIMARY KEY, v longtext)");
    let packet: usize = db.sql("SELECT @@max_allowed_packet")[0].parse().unwrap();
    let rows =
        |size: usize| [(1, 5000), (2, size)].map(|(id, size)| json!({"id": id, "v": "a".repeat(size)}).to_string());
    let ran = db.load(&rows(packet), json!({"table": "t"}));
    ran.assert_failed("BadOutput", "record 2").assert_failed("BadOutput", "max_allowed_packet");
    db.load(&rows(packet - 100), json!({"table": "t"})).assert_succeeded();
    assert_eq!(db.sql("SELECT sum(length(v)) FROM t"), [(packet + 4900).to_string()]);
}

#[test]
fn white_space_is_not_cut_off() {
    let db = Db::new(Server::MySql);
    db.sql("CREATE TABLE t (tiny tinytext, code char(2))");
    let load = |record: serde_json::Value| db.load(&[record.to_string()], json!({"table": "t"}));
    load(json!({"tiny": "a".repeat(255) + " "})).assert_failed("BadOutput", "white space");
    load(json!({"code": "ab\n"})).assert_failed("BadOutput", "white space");
    load(json!({"code": "ab "})).assert_succeeded();
}
