//! A connection to MySQL or MariaDB.

use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use mapjob_model::{Error, Reason};
use mysql_async::prelude::Queryable;
use mysql_async::{ClientIdentity, Conn, DriverError, OptsBuilder, SslOpts, Value};
use tokio::time::timeout;

use super::dialect::{MYSQL, MySql};
use crate::database::{ClientCertificate, Connector, Login, TlsMode};
use crate::dialect::Engine;
use crate::failure::{Failure, Outcome};
use crate::protocol::{Cells, PAUSE, Protocol, Reply, RowSink, Target};
use crate::sql_type::SqlType;
use crate::table::{Column, Origin};
use crate::values::Row;
use async_trait::async_trait;
use tokio::runtime::Handle;

pub(crate) struct Link {
    connection: Conn,
    /// Whether LOAD DATA is still worth a try.
    takes_files: bool,
}

#[async_trait]
impl Connector for MySql {
    fn engine(&self) -> Engine {
        MYSQL
    }

    async fn connect(&self, login: &Login, host: &str, port: u16) -> Outcome<Box<dyn Protocol>> {
        let plain = OptsBuilder::default()
            .ip_or_hostname(host)
            .tcp_port(port)
            .user(Some(&login.user))
            .pass(login.password.as_ref())
            .db_name(Some(&login.database))
            // Else the driver moves to whatever socket path the server reports.
            .prefer_socket(false)
            .max_allowed_packet(Some(1 << 30))
            .tcp_keepalive(Some(Duration::from_secs(30)))
            .connect_attribute("program_name", "mapjob");
        let identity = login.certificate.as_ref().map(|ClientCertificate { chain, key }| {
            ClientIdentity::new(chain.as_bytes().to_vec().into(), key.as_bytes().to_vec().into())
        });
        let tls = SslOpts::default()
            .with_client_identity(identity)
            .with_root_certs(login.authorities.iter().map(|der| der.to_vec().into()).collect())
            .with_disable_built_in_roots(!login.authorities.is_empty())
            .with_danger_accept_invalid_certs(login.tls < TlsMode::VerifyCa)
            .with_danger_skip_domain_validation(login.tls < TlsMode::VerifyFull);
        let first = Conn::new(plain.clone().ssl_opts((login.tls != TlsMode::Disable).then(|| tls.clone()))).await;
        let connection = match (first, login.tls) {
            (Err(mysql_async::Error::Driver(DriverError::NoClientSslFlagFromServer)), TlsMode::Prefer) => {
                Conn::new(plain).await?
            }
            // The driver checks the name even when told not to, so verify-ca asks again for a name that is there.
            (Err(error), TlsMode::VerifyCa) => match presented_name(&error.to_string()) {
                Some(name) => Conn::new(plain.ssl_opts(tls.with_danger_tls_hostname_override(Some(name)))).await?,
                None => return Err(error.into()),
            },
            (first, _) => first?,
        };
        Ok(Box::new(Link { connection, takes_files: true }))
    }
}

impl Link {
    pub async fn describe(&mut self, query: &str) -> Outcome<Vec<Column>> {
        let result = self.connection.query_iter(format!("{query} LIMIT 0")).await?;
        let columns = result.columns_ref().iter().map(super::types::column).collect();
        result.drop_result().await?;
        Ok(columns)
    }

    /// The columns of a result that the server traces to a table, a view or a subquery, by their names in the result.
    pub async fn origins(&mut self, query: &str) -> Outcome<Vec<(String, Origin)>> {
        let statement = self.connection.prep(query).await?;
        let origin = |column: &mysql_async::Column| {
            let table = (column.schema_str().into(), column.org_table_str().into());
            (column.name_str().into(), Origin { table, column: column.org_name_str().into() })
        };
        Ok(statement.columns().iter().filter(|column| !column.org_table_ref().is_empty()).map(origin).collect())
    }
}

#[async_trait]
impl Protocol for Link {
    async fn run(&mut self, sql: &str) -> Outcome<Reply> {
        let mut reply = Reply::default();
        let mut result = self.connection.query_iter(sql).await?;
        while !result.is_empty() {
            while let Some(row) = result.next().await? {
                reply.rows.push(Cells(row.unwrap().into_iter().map(text).collect::<Outcome<_>>()?));
            }
        }
        reply.changed = result.affected_rows();
        // A result looks empty while a later statement's error is waiting. Only this brings it out.
        result.drop_result().await?;
        Ok(reply)
    }

    async fn check_takes_writes(&mut self) -> Outcome<()> {
        let begun = self.run("START TRANSACTION READ WRITE; ROLLBACK AND NO CHAIN NO RELEASE").await;
        begun.map(drop).map_err(Failure::of_a_writer)
    }

    async fn stream(&mut self, query: &str, _: &[SqlType], sink: &mut dyn RowSink) -> Outcome<()> {
        let mut result = self.connection.query_iter(query).await?;
        let mut row = Row::default();
        loop {
            let mut next = pin!(result.next());
            let mut arrived = next.as_mut().now_or_never();
            while arrived.is_none() {
                arrived = timeout(PAUSE, next.as_mut()).await.ok();
                if arrived.is_none() {
                    sink.flush().await?;
                }
            }
            let Some(values) = arrived.transpose()?.flatten() else { break };
            row.clear();
            for place in 0..values.len() {
                row.push(match values.as_ref(place) {
                    Some(Value::Bytes(bytes)) => Some(bytes),
                    _ => None,
                });
            }
            if sink.push(&row) {
                sink.flush().await?;
            }
        }
        result.drop_result().await?;
        if self.connection.get_warnings() > 0 {
            super::failure::check_warnings(&self.run("SHOW WARNINGS").await?.rows)?;
        }
        Ok(())
    }

    async fn load(&mut self, target: &Target, rows: Bytes) -> Outcome<()> {
        let insert = [format!("INSERT INTO {} {} VALUES ", target.table, target.columns).as_bytes(), &rows].concat();
        self.connection.query_drop(insert).await.map_err(|error| super::failure::of_insert(error, target))
    }

    /// Loads the same text by LOAD DATA LOCAL, which spares the server its parser. It needs an open transaction, and no
    /// column may hold bytes, bits or years. False says that nothing was loaded: the server forbids it, or has made a
    /// warning of what INSERT may refuse.
    async fn load_in_bulk(&mut self, target: &Target, rows: Bytes, count: usize) -> Outcome<bool> {
        if !self.takes_files {
            return Ok(false);
        }
        let Target { table, columns, .. } = target;
        let statement = format!(
            r"LOAD DATA LOCAL INFILE 'rows' INTO TABLE {table} CHARACTER SET utf8mb4 FIELDS TERMINATED BY ','
              OPTIONALLY ENCLOSED BY '\'' ESCAPED BY '\\' LINES STARTING BY '(' TERMINATED BY ')' {columns}"
        );
        let connection = &mut self.connection;
        connection.query_drop("SAVEPOINT load_data").await?;
        // Whichever file the server asks for, it gets these rows.
        connection.set_infile_handler(async { Ok(stream::iter([Ok(rows)]).boxed()) });
        let loaded = connection.query_drop(statement).await;
        self.takes_files = match &loaded {
            Ok(()) => connection.get_warnings() == 0 && connection.affected_rows() == count as u64,
            Err(mysql_async::Error::Server(_)) => false,
            Err(_) => return Ok(loaded.map(|()| false)?),
        };
        // A failure that has ended the transaction has also taken the savepoint.
        if !self.takes_files
            && let Err(lost) = connection.query_drop("ROLLBACK TO load_data").await
        {
            return Err(loaded.err().unwrap_or(lost).into());
        }
        Ok(self.takes_files)
    }

    /// Left alone, the driver would read a dropped connection's result to its end.
    fn cancel(&self, limit: Duration) {
        let options = self.connection.opts().clone();
        let id = self.connection.id();
        let kill = async move { Conn::new(options).await?.query_drop(format!("KILL CONNECTION {id}")).await };
        // If that fails, the statement ends in its own time.
        drop(Handle::try_current().map(|runtime| runtime.spawn(async move { drop(timeout(limit, kill).await) })));
    }
}

/// In the text protocol every value is bytes or NULL.
fn text(value: Value) -> Outcome<Option<String>> {
    let Value::Bytes(bytes) = value else { return Ok(None) };
    let invalid = |_| Error::new(Reason::QueryFailed, "the server sent text that is not UTF-8");
    Ok(Some(String::from_utf8(bytes).map_err(invalid)?))
}

/// A host name from rustls's message `... is only valid for DnsName("a") or IpAddress(10.0.0.1)`.
fn presented_name(message: &str) -> Option<String> {
    let (_, names) = message.split_once("only valid for ")?;
    let name = names.split_once('(')?.1.split_once(')')?.0;
    Some(name.trim_matches('"').replace('*', "any"))
}
