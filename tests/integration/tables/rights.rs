//! Publishing as a user who may not see or do everything.

use serde_json::json;

use super::publishing::{NEW, NEW_ROWS, OLD, job, replacing, rows, shell, staging_tables, with, with_rows};
use super::server::{Db, Server};
use crate::support::unique;

/// The user as whom the jobs of a database connect.
struct User<'a> {
    db: &'a Db,
    name: String,
}

impl<'a> User<'a> {
    /// One who may load `t` and keep the ledger, which is there already.
    fn new(db: &'a Db) -> Self {
        db.workspace
            .run(job(db, &[r#"{"id":1,"v":"a"}"#], json!({"database": {"onConflict": "Ignore"}})))
            .assert_succeeded();
        let name = unique("user").replace('-', "_");
        db.sql(&format!("CREATE USER {name} {} 'few'", db.server.pick("PASSWORD", "IDENTIFIED BY")));
        let uri = db.uri();
        let scheme = uri.split_once("//").unwrap().0;
        let place = uri.rsplit_once('@').unwrap().1;
        db.workspace.secret("db", [("uri", format!("{scheme}//{name}:few@{place}"))]);
        let user = Self { db, name };
        user.grant("SELECT, INSERT, UPDATE, DELETE ON t");
        user.grant("SELECT, INSERT, UPDATE, DELETE ON mapjob_ledger");
        user.grant(db.server.pick("USAGE ON SCHEMA public", "CREATE TEMPORARY TABLES ON *"));
        user
    }

    fn grant(&self, rights: &str) {
        self.db.sql(&format!("GRANT {rights} TO {}", self.name));
    }

    fn let_stage(&self) {
        self.grant(self.db.server.pick("CREATE ON SCHEMA public", "CREATE, DROP, SELECT, INSERT ON *"));
    }
}

impl Drop for User<'_> {
    fn drop(&mut self) {
        let owned = self.db.server.pick(format!("DROP OWNED BY {}; ", self.name), String::new());
        self.db.connect().try_sql(&format!("{owned}DROP USER {}", self.name)).ok();
    }
}

#[test]
fn a_user_who_may_not_stage_is_told_what_to_grant_before_anything_is_mapped() {
    Server::at_once(Server::ENGINES, |server| {
        let db = with_rows(server);
        let user = User::new(&db);
        let rebuild = shell(&replacing(&db, &NEW), "touch mapped; cat");
        db.workspace.run(rebuild.clone()).assert_failed("AccessDenied", "grant the user CREATE");
        assert!(!db.workspace.path().join("mapped").exists());
        assert_eq!(rows(&db), OLD);

        let load = job(&db, &NEW, json!({"database": {"onConflict": "Ignore"}}));
        db.workspace.run(load.clone()).assert_failed("AccessDenied", "`publish: EachSplit`");
        db.workspace.run(with(&load, json!({"publish": "EachSplit"}))).assert_succeeded();
        assert_eq!(rows(&db), ["1|old|1", "2|old|2", "3|c|3"]);

        user.let_stage();
        db.workspace.run(rebuild).assert_succeeded();
        assert_eq!(rows(&db), NEW_ROWS);
        assert_eq!(staging_tables(&db), 0);
    });
}

#[test]
fn a_table_is_not_replaced_by_a_user_from_whom_a_policy_hides_rows() {
    let db = with_rows(Server::Postgres);
    let user = User::new(&db);
    user.let_stage();
    db.sql("ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY some_rows ON t USING (id > 1)");
    db.workspace.run(replacing(&db, &NEW)).assert_failed("AccessDenied", "row-level security");
    assert_eq!(rows(&db), OLD);

    db.sql(&format!("ALTER TABLE t OWNER TO {}, FORCE ROW LEVEL SECURITY", user.name));
    db.workspace.run(replacing(&db, &NEW)).assert_failed("AccessDenied", "row-level security");
    db.sql("ALTER TABLE t NO FORCE ROW LEVEL SECURITY");
    db.workspace.run(replacing(&db, &NEW)).assert_succeeded();
    assert_eq!(rows(&db), NEW_ROWS);
}

#[test]
fn a_foreign_key_that_the_user_cannot_see_takes_no_row_of_its_table() {
    Server::at_once(Server::MYSQLS, |server| {
        let db = with_rows(server);
        let other = Db::new(server);
        let user = User::new(&db);
        user.let_stage();
        // InnoDB's list of keys spells these names in its own way.
        db.sql("RENAME TABLE t TO `t-é`");
        user.grant("UPDATE, DELETE ON `t-é`");
        let rebuild = |splits| db.workspace.run(with(&replacing(&db, splits), json!({"database": {"table": "t-é"}})));
        let add_child = |action: &str| {
            let key = format!("FOREIGN KEY (t) REFERENCES {}.`t-é` (id) ON DELETE {action}", db.name);
            other.sql(&format!("DROP TABLE IF EXISTS `c-1`; CREATE TABLE `c-1` (t int, {key})"));
            other.sql("INSERT INTO `c-1` VALUES (2)");
        };
        add_child("RESTRICT");
        rebuild(&NEW[1..]).assert_failed("BadOutput", "");
        let way_on = if server == Server::MariaDb { "a user with PROCESS" } else { "SELECT on that table" };
        // A table that refers to itself is emptied with no checks.
        db.sql("ALTER TABLE `t-é` ADD up int, ADD CONSTRAINT up FOREIGN KEY (up) REFERENCES `t-é` (id)");
        rebuild(&NEW[1..]).assert_failed("AccessDenied", way_on);
        db.sql("ALTER TABLE `t-é` DROP FOREIGN KEY up; ALTER TABLE `t-é` DROP up");
        for action in ["SET NULL", "CASCADE"] {
            add_child(action);
            rebuild(&NEW[1..]).assert_failed("AccessDenied", way_on);
            assert_eq!(other.sql("SELECT * FROM `c-1`"), ["2"]);
        }
        user.grant("PROCESS ON *.*");
        rebuild(&NEW).assert_failed("AccessDenied", "grant the user SELECT on that table");
        user.grant(&format!("SELECT ON {}.`c-1`", other.name));
        rebuild(&NEW[1..]).assert_failed("OutputExists", "c-1");
        rebuild(&NEW).assert_succeeded();
        assert_eq!(db.sql("SELECT * FROM `t-é` ORDER BY id"), NEW_ROWS);
        assert_eq!(other.sql("SELECT * FROM `c-1`"), ["2"]);
    });
}
