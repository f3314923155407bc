//! A database of a test's own, and short ways to run jobs on it.

use std::sync::{LazyLock, Mutex};

use mapjob_databases::{Database, TablePlan};
use mapjob_mapper::{Block, Reading, RecordReader, Reporter, Shape};
use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Secret, TableRange};
use mysql_async::prelude::Queryable;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio_postgres::SimpleQueryMessage;

use crate::support::{Ran, Workspace, setting, unique};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Server {
    Postgres,
    /// PostgreSQL behind PgBouncer in transaction mode.
    PgBouncer,
    MySql,
    MariaDb,
}

impl Server {
    pub const ENGINES: [Self; 3] = [Self::Postgres, Self::MySql, Self::MariaDb];
    pub const MYSQLS: [Self; 2] = [Self::MySql, Self::MariaDb];
    pub const ALL: [Self; 4] = [Self::Postgres, Self::PgBouncer, Self::MySql, Self::MariaDb];

    pub fn pick<T>(self, postgres: T, mysql: T) -> T {
        if matches!(self, Self::Postgres | Self::PgBouncer) { postgres } else { mysql }
    }

    /// Runs a test that mostly waits on all of `servers` at the same time.
    pub fn at_once(servers: impl IntoIterator<Item = Self>, test: impl Fn(Self) + Sync) {
        let test = &test;
        std::thread::scope(|scope| servers.into_iter().for_each(|server| drop(scope.spawn(move || test(server)))));
    }

    fn uri(self, database: &str) -> String {
        let uri = setting(&format!("MAPJOB_TEST_{self:?}").to_uppercase());
        format!("{}/{database}", uri.rsplit_once('/').unwrap().0)
    }
}

/// The test's own connection, through the plain drivers and never the pooler.
pub enum Client {
    Postgres(tokio_postgres::Client),
    MySql(mysql_async::Conn),
}

impl Client {
    pub fn at(uri: &str) -> Self {
        RUNTIME.block_on(async {
            if uri.starts_with("mysql") {
                return Self::MySql(mysql_async::Conn::from_url(format!("{uri}?prefer_socket=false")).await.unwrap());
            }
            let (client, connection) = tokio_postgres::connect(uri, tokio_postgres::NoTls).await.unwrap();
            tokio::spawn(connection);
            Self::Postgres(client)
        })
    }

    fn connect(server: Server, database: &str) -> Self {
        let mut client = Self::at(&server.pick(Server::Postgres, server).uri(database));
        client.sql(server.pick("SELECT 1", "SET sql_mode = 'STRICT_ALL_TABLES', net_write_timeout = 600"));
        client
    }

    /// Runs statements. Each row comes back as its cells joined by `|`, with NULL as `∅`.
    #[track_caller]
    pub fn sql(&mut self, sql: &str) -> Vec<String> {
        self.try_sql(sql).unwrap_or_else(|error| panic!("{}: {error}", mapjob_model::clip_end(sql, 500)))
    }

    pub fn try_sql(&mut self, sql: &str) -> Result<Vec<String>, String> {
        let mut rows = Vec::new();
        match self {
            Self::Postgres(client) => {
                for message in RUNTIME.block_on(client.simple_query(sql)).map_err(|error| format!("{error:?}"))? {
                    if let SimpleQueryMessage::Row(row) = message {
                        rows.push((0..row.len()).map(|at| row.get(at).unwrap_or("∅")).collect::<Vec<_>>().join("|"));
                    }
                }
            }
            Self::MySql(connection) => {
                let text = |value| match value {
                    mysql_async::Value::Bytes(bytes) => String::from_utf8(bytes).unwrap_or_else(|e| format!("{e:?}")),
                    _ => "∅".into(),
                };
                let read = async {
                    let mut result = connection.query_iter(sql).await?;
                    while !result.is_empty() {
                        let cells = |row: mysql_async::Row| row.unwrap().into_iter().map(text).collect::<Vec<_>>();
                        rows.extend(result.map(|row| cells(row).join("|")).await?);
                    }
                    result.drop_result().await
                };
                RUNTIME.block_on(read).map_err(|error| error.to_string())?;
            }
        }
        Ok(rows)
    }
}

/// A new, empty database, with a workspace whose Secret `db` leads to it.
pub struct Db {
    pub server: Server,
    pub name: String,
    pub workspace: Workspace,
    client: Mutex<Client>,
}

impl Db {
    pub fn new(server: Server) -> Self {
        // A failing test's output then says which server it was on.
        println!("on {server:?}");
        let name = unique("test").replace('-', "_");
        Client::connect(server, "mapjob").sql(&format!("CREATE DATABASE {name}"));
        let workspace = Workspace::new();
        workspace.secret("db", [("uri", server.uri(&name))]);
        Self { server, client: Mutex::new(Client::connect(server, &name)), name, workspace }
    }

    /// With the password.
    pub fn uri(&self) -> String {
        self.server.uri(&self.name)
    }

    /// The same, as a pod reaches it.
    pub fn uri_for_pods(&self) -> String {
        self.uri().replace("127.0.0.1", &setting("LAB_HOST_IP"))
    }

    /// A second connection.
    pub fn connect(&self) -> Client {
        Client::connect(self.server, &self.name)
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> Vec<String> {
        self.client.lock().unwrap().sql(sql)
    }

    /// What to select from for a column `n` of the numbers from 1 to `count`.
    pub fn numbers(&self, count: u32) -> String {
        let digits = (0..10).map(|digit| format!("SELECT {digit} AS d")).collect::<Vec<_>>().join(" UNION ALL ");
        let places = || 0..count.to_string().len() as u32;
        let sum = places().map(|at| format!("d{at}.d * {}", 10u32.pow(at))).collect::<Vec<_>>().join(" + ");
        let tables = places().map(|at| format!("({digits}) AS d{at}")).collect::<Vec<_>>().join(", ");
        self.server.pick(
            format!("generate_series(1::bigint, {count}) AS n"),
            format!("(SELECT n FROM (SELECT 1 + {sum} AS n FROM {tables}) AS a WHERE n <= {count}) AS numbers"),
        )
    }

    /// `input.database` or `output.database` with these fields and the Secret.
    pub fn spec(mut fields: Value) -> Value {
        fields["secretName"] = "db".into();
        json!({"database": fields})
    }

    /// Runs a job from the input with these fields to a new folder, and returns the folder too.
    pub fn try_export(&self, input: Value) -> (Ran, String) {
        let out = unique("out");
        (self.workspace.run(json!({"input": Self::spec(input), "output": {"files": {"path": out}}})), out)
    }

    #[track_caller]
    pub fn export(&self, input: Value) -> Vec<String> {
        let (ran, out) = self.try_export(input);
        ran.assert_succeeded();
        lines(&self.workspace.parts(&out))
    }

    /// Runs a job that loads the lines into the output with these fields.
    pub fn load(&self, lines: &[impl AsRef<str>], output: Value) -> Ran {
        let file = unique("in");
        self.workspace.write(&file, lines.iter().flat_map(|line| [line.as_ref(), "\n"]).collect::<String>());
        self.workspace
            .run(json!({"input": {"files": {"paths": [file]}}, "output": Self::spec(output), "maxAttempts": 1}))
    }

    pub fn database(&self) -> Database {
        Database::new(None, Some(&Secret::from_iter([("uri", self.uri())]))).unwrap()
    }

    /// Plans with the library, which is quicker than a job and shows each range.
    #[track_caller]
    pub fn plan(&self, fields: &Value) -> TablePlan {
        RUNTIME.block_on(mapjob_databases::plan(&self.database(), &input(fields), None, None)).unwrap()
    }

    pub fn open(
        &self,
        fields: &Value,
        range: &TableRange,
        snapshot: Option<&str>,
        shape: Shape,
    ) -> mapjob_model::Result<Box<dyn RecordReader>> {
        let mut reading = Reading::new(shape, Reporter::new(0, None));
        reading.snapshot = snapshot.map(String::from);
        RUNTIME.block_on(mapjob_databases::open_reader(&self.database(), &input(fields), range, &reading))
    }

    pub fn read(
        &self,
        fields: &Value,
        range: &TableRange,
        snapshot: Option<&str>,
    ) -> mapjob_model::Result<Vec<String>> {
        let mut reader = self.open(fields, range, snapshot, Shape::Text { keys: false })?;
        let mut records = Vec::new();
        while let Some(block) = reader.next_block()? {
            let Block::Text(block) = block else { panic!("a block is not text") };
            records.extend(lines(block.bytes));
        }
        Ok(records)
    }

    /// Each split's records.
    #[track_caller]
    pub fn splits(&self, fields: &Value) -> Vec<Vec<String>> {
        self.plan(fields).ranges.iter().map(|range| self.read(fields, range, None).unwrap()).collect()
    }
}

impl Drop for Db {
    fn drop(&mut self) {
        let drop = format!("DROP DATABASE {}{}", self.name, self.server.pick(" WITH (FORCE)", ""));
        let patience = self.server.pick("", "SET lock_wait_timeout = 5;");
        let _ = Client::connect(self.server, "mapjob").try_sql(&format!("{patience}{drop}"));
    }
}

pub fn input(fields: &Value) -> DatabaseInput {
    serde_json::from_value(fields.clone()).unwrap()
}

pub fn lines(bytes: &[u8]) -> Vec<String> {
    std::str::from_utf8(bytes).unwrap().lines().map(Into::into).collect()
}

/// One field of each record, as text.
pub fn field(records: &[String], name: &str) -> Vec<String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    records.iter().map(|record| text(&serde_json::from_str::<Value>(record).unwrap()[name])).collect()
}

pub fn sorted(mut items: Vec<String>) -> Vec<String> {
    items.sort();
    items
}
