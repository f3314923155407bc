//! `create: true`, by which a job makes its table and adds columns to it.

mod runs;
mod types;

use serde_json::{Value, json};

use super::server::{Db, Server};
use crate::support::Ran;
use crate::support::cluster::merged;

/// A job from the table `source` to the new table `copy`, with `changes` merged in.
fn job(changes: Value) -> Value {
    let input = Db::spec(json!({"table": "source"}));
    let output = Db::spec(json!({"table": "copy", "create": true}));
    merged(json!({"input": input, "output": output, "maxAttempts": 1}), changes)
}

/// The same from the files in `in/`, with these fields of `output.database`.
fn of_files(format: &str, output: Value) -> Value {
    let input = json!({"database": null, "files": {"paths": ["in"], "format": format}});
    job(json!({"input": input, "output": {"database": output}}))
}

fn with_source(server: Server) -> Db {
    let db = Db::new(server);
    db.sql("CREATE TABLE source (id int PRIMARY KEY, name varchar(5)); INSERT INTO source VALUES (1, 'a'), (2, 'b')");
    db
}

/// The columns of a table, each as `NAME|TYPE`. There are none if it is absent.
fn columns(db: &Db, table: &str) -> Vec<String> {
    db.sql(&db.server.pick(
        format!(
            "SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute \
             WHERE attrelid = to_regclass('{table}') AND attnum > 0 ORDER BY attnum"
        ),
        format!(
            "SELECT column_name, column_type FROM information_schema.columns \
             WHERE table_schema = DATABASE() AND table_name = '{table}' ORDER BY ordinal_position"
        ),
    ))
}

fn key(db: &Db, table: &str) -> Vec<String> {
    db.sql(&format!(
        "SELECT column_name FROM information_schema.key_column_usage \
         WHERE table_schema = {} AND table_name = '{table}' ORDER BY ordinal_position",
        db.server.pick("'public'", "DATABASE()")
    ))
}

fn rows(db: &Db) -> Vec<String> {
    db.sql("SELECT * FROM copy ORDER BY 1")
}

/// The notes of `mapjob plan`.
fn planned(db: &Db, spec: &Value) -> String {
    let ran = Ran::from(db.workspace.job("plan", spec).output().unwrap());
    assert_eq!(ran.code, 0, "{ran}");
    ran.stdout
}
