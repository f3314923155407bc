//! Jobs on MySQL and MariaDB that may read their output through a replica, or through a view that they cannot see into.

use serde_json::{Value, json};

use super::server::{Client, Db, Server};
use crate::support::cluster::merged;
use crate::support::own_servers::Postgres;
use crate::support::{Ran, Workspace, unique, wait_for};

const THREE_ROWS: &str = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2), (3)";

fn as_user(uri: &str, user: &str) -> String {
    format!("mysql://{user}:few@{}", uri.split_once('@').unwrap().1)
}

/// Adds to `t` at the second address each id that it reads at the first, plus 100.
fn copy([from, to]: [&str; 2], table: &str, changes: Value) -> Ran {
    let workspace = Workspace::new();
    workspace.secret("from", [("uri", from)]);
    workspace.secret("to", [("uri", to)]);
    let job = json!({
        "input": {"database": {"secretName": "from", "table": table, "splitBy": ["id"], "splits": 3}},
        "mapper": {"jq": ".id += 100"},
        "output": {"database": {"secretName": "to", "table": "t", "onConflict": "Ignore"}},
    });
    workspace.run(merged(job, changes))
}

fn updating() -> Value {
    json!({"output": {"database": {"onConflict": "Update"}}})
}

#[test]
fn a_view_that_may_read_the_output_is_refused_until_it_can_be_seen_into() {
    Server::at_once(Server::MYSQLS, |server| {
        let db = Db::new(server);
        let user = unique("user").replace('-', "_");
        db.sql(&format!("{THREE_ROWS}; CREATE TABLE other (id int); INSERT INTO other VALUES (11), (12), (13)"));
        db.sql("CREATE VIEW own AS SELECT * FROM t; CREATE VIEW apart AS SELECT * FROM other");
        db.sql("CREATE VIEW far AS SELECT * FROM own");
        db.sql(&format!("CREATE USER {user} IDENTIFIED BY 'few'"));
        let grant = |right: &str, views: &[&str]| {
            for view in views {
                db.sql(&format!("GRANT {right} ON {view} TO {user}"));
            }
        };
        let run = |view, changes| copy([&as_user(&db.uri(), &user), &db.uri()], view, changes);
        grant("SELECT", &["far", "apart"]);
        for changes in [json!({}), updating(), json!({"incremental": {"cursor": "id", "lag": "0s"}})] {
            run("far", changes).assert_failed("InvalidSpec", "far reads; grant it SELECT and SHOW VIEW");
        }
        run("apart", json!({"input": {"database": {"splits": 1}}})).assert_succeeded();
        grant("SHOW VIEW", &["far", "apart"]);
        run("far", json!({})).assert_failed("InvalidSpec", "own reads; grant it SELECT and SHOW VIEW");
        grant("SELECT, SHOW VIEW", &["own"]);
        let seen = run("far", json!({}));
        seen.assert_failed("InvalidSpec", "later splits would map them again");
        assert!(!seen.stderr.contains("SHOW VIEW"), "{seen}");
        run("apart", merged(updating(), json!({"mapper": {"jq": ".id += 200"}}))).assert_succeeded();
        assert_eq!(db.sql("SELECT id FROM t ORDER BY id").join(" "), "1 2 3 111 112 113 211 212 213");
        db.sql(&format!("DROP USER {user}"));
    });
}

#[test]
fn a_replica_is_known_for_the_output_and_another_server_with_the_same_names_is_not() {
    let servers = Postgres::start();
    let pairs = ["mysql", "mariadb"].map(|name| servers.replicate_mysql(name));
    for [primary, replica] in &pairs {
        let user = "CREATE USER few IDENTIFIED BY 'few'; GRANT SELECT ON mapjob.* TO few";
        Client::at(primary).sql(&format!("{user}; {THREE_ROWS}"));
        let has_rows = || Client::at(replica).try_sql("SELECT id FROM t").is_ok_and(|rows| rows.len() == 3);
        wait_for("the replica", || has_rows().then_some(()));
        for from in [replica, &as_user(replica, "few")] {
            copy([from, primary], "t", json!({})).assert_failed("InvalidSpec", "later splits would map them again");
            copy([from, primary], "t", updating()).assert_failed("InvalidSpec", "read from the primary");
        }
    }
    let ids = |uri: &str| Client::at(uri).sql("SELECT id FROM t ORDER BY id").join(" ");
    let [[mysql, mysql_replica], [mariadb, mariadb_replica]] = &pairs;
    let only_old = || merged(updating(), json!({"input": {"database": {"where": "id < 100"}}}));
    for (from, to) in [(mysql_replica, mariadb), (mariadb_replica, mysql)] {
        copy([&as_user(from, "few"), to], "t", only_old()).assert_succeeded();
        assert_eq!(ids(to), "1 2 3 101 102 103");
    }

    // With no GTIDs, only a right shows that a MySQL follows no server.
    let mut former = Client::at(mysql_replica);
    former.sql("STOP REPLICA; RESET REPLICA ALL");
    former.sql("SET GLOBAL gtid_mode = ON_PERMISSIVE; UPDATE t SET id = 4 WHERE id = 3");
    let run = || copy([&as_user(mysql_replica, "few"), mariadb], "t", only_old());
    run().assert_failed("InvalidSpec", "REPLICATION CLIENT");
    former.sql("GRANT REPLICATION CLIENT ON *.* TO few");
    run().assert_succeeded();
    assert_eq!(ids(mariadb), "1 2 3 101 102 103 104");
}
