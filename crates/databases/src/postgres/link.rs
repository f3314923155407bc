//! A connection to PostgreSQL.

use std::fmt::Write;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{FutureExt, SinkExt, StreamExt};
use mapjob_model::{Error, Reason};
use tokio::task::AbortHandle;
use tokio::time::timeout;
use tokio_postgres::config::SslMode;
use tokio_postgres::{Client, Config, SimpleQueryMessage};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::dialect::{DIRECT_COPY, POSTGRES, Postgres};
use crate::binary_copy;
use crate::database::{Connector, Login, TlsMode};
use crate::dialect::Engine;
use crate::failure::{Class, Failure, Outcome};
use crate::protocol::{Cells, PAUSE, Protocol, Reply, RowSink, Target};
use crate::sql_type::SqlType;
use crate::values::Row;
use async_trait::async_trait;

/// The server holds a whole message before it reads a row, and maps fresh memory for a large one.
const MESSAGE_SIZE: usize = 60 << 10;

pub(crate) struct Link {
    client: Client,
    /// The task that owns the socket. It ends by itself once the client is dropped and nothing is under way.
    driver: AbortHandle,
}

#[async_trait]
impl Connector for Postgres {
    fn engine(&self) -> Engine {
        POSTGRES
    }

    async fn connect(&self, login: &Login, host: &str, port: u16) -> Outcome<Box<dyn Protocol>> {
        let tls = MakeRustlsConnect::new(super::tls::config(login)?);
        let (client, connection) = config(login)?.host(host).port(port).connect(tls).await?;
        Ok(Box::new(Link { client, driver: tokio::spawn(connection).abort_handle() }))
    }
}

impl Link {
    /// The driver may leave prepared statements behind, so the transaction must end by closing the connection:
    /// a pooler then discards its own.
    pub async fn describe(&self, query: &str) -> Outcome<Vec<Field>> {
        let statement = self.client.prepare(query).await?;
        let field = |column: &tokio_postgres::Column| Field {
            name: column.name().to_owned(),
            oid: column.type_().oid(),
            modifier: column.type_modifier(),
            dimensions: 0,
            origin: column.table_oid().zip(column.column_id()),
        };
        Ok(statement.columns().iter().map(field).collect())
    }
}

#[async_trait]
impl Protocol for Link {
    async fn run(&mut self, sql: &str) -> Outcome<Reply> {
        let mut reply = Reply::default();
        for message in self.client.simple_query(sql).await? {
            match message {
                SimpleQueryMessage::Row(row) => {
                    let cells = (0..row.len()).map(|place| Ok(row.try_get(place)?.map(str::to_owned)));
                    reply.rows.push(Cells(cells.collect::<Outcome<_>>()?));
                }
                SimpleQueryMessage::CommandComplete(changed) => reply.changed = changed,
                _ => {}
            }
        }
        Ok(reply)
    }

    async fn check_takes_writes(&mut self) -> Outcome<()> {
        if self.run("SHOW transaction_read_only").await?.rows.first().is_some_and(|row| row.text(0) == "on") {
            let why = "the server is a replica, or set to read only";
            return Err(Failure::new(Reason::DatabaseReadOnly, Class::ReadOnly, why));
        }
        Ok(())
    }

    async fn stream(&mut self, query: &str, kinds: &[SqlType], sink: &mut dyn RowSink) -> Outcome<()> {
        let mut messages = pin!(self.client.copy_out(&format!("COPY ({query}) TO STDOUT (FORMAT binary)")).await?);
        let mut row = Row::default();
        let mut spare: Vec<Option<&'static [u8]>> = Vec::new();
        loop {
            let next = match messages.next().now_or_never() {
                Some(next) => next,
                None => match timeout(PAUSE, messages.next()).await {
                    Ok(next) => next,
                    Err(_) => {
                        sink.flush().await?;
                        continue;
                    }
                },
            };
            let Some(message) = next.transpose()? else { return Ok(()) };
            let malformed = || Failure::unreachable("the server sent a row that does not match its columns");
            let mut fields = std::mem::take(&mut spare);
            if !binary_copy::read_fields(&message, &mut fields).ok_or_else(malformed)? {
                continue;
            }
            let is_full = match sink.push_binary(&fields) {
                Some(is_full) => is_full,
                None => {
                    binary_copy::print_row(&fields, kinds, &mut row).map(|()| sink.push(&row)).ok_or_else(malformed)?
                }
            };
            fields.clear();
            // Collecting a vector into one with items of the same size reuses its memory.
            spare = fields.into_iter().map(|_| None).collect();
            if is_full {
                sink.flush().await?;
            }
        }
    }

    async fn load(&mut self, target: &Target, mut rows: Bytes) -> Outcome<()> {
        let copy = if target.direct.is_some() { DIRECT_COPY } else { "COPY" };
        let (format, [head, tail]) =
            if target.is_binary { ("binary", binary_copy::STREAM) } else { ("text", [&[][..]; 2]) };
        let load = async {
            let statement = format!("{copy} {} {} FROM STDIN (FORMAT {format})", target.table, target.columns);
            let mut sink = pin!(self.client.copy_in(&statement).await?);
            sink.feed(head.into()).await?;
            while !rows.is_empty() {
                sink.feed(rows.split_to(rows.len().min(MESSAGE_SIZE))).await?;
            }
            sink.send(tail.into()).await?;
            sink.finish().await
        };
        load.await.map(drop).map_err(|error| super::failure::of_copy(error, target))
    }

    /// Closes the socket, which the server notices as [`super::dialect::SETTINGS`] asks it to.
    ///
    /// No cancel request is sent: the driver hangs up on one without waiting, and that can crash PgBouncer 1.18.
    fn cancel(&self, _: Duration) {
        self.driver.abort();
    }
}

fn config(login: &Login) -> Outcome<Config> {
    let mut settings = String::from("application_name=mapjob");
    for (name, value) in &login.parameters {
        let _ = write!(settings, " {name}='{}'", value.replace('\\', "\\\\").replace('\'', "\\'"));
    }
    let invalid = |_| Error::new(Reason::InvalidSpec, "target_session_attrs or channel_binding has an unknown value");
    let mut config: Config = settings.parse().map_err(invalid)?;
    config.user(&login.user).dbname(&login.database);
    if let Some(password) = &login.password {
        config.password(password);
    }
    config.keepalives_idle(Duration::from_secs(30)).keepalives_interval(Duration::from_secs(10)).keepalives_retries(6);
    config.ssl_mode(match login.tls {
        TlsMode::Disable => SslMode::Disable,
        TlsMode::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    });
    Ok(config)
}

/// A column's name and declared type.
pub(crate) struct Field {
    pub name: String,
    pub oid: u32,
    pub modifier: i32,
    pub dimensions: u32,
    /// The id of the table or view from which a result takes it unchanged, and its number there.
    pub origin: Option<(u32, i16)>,
}
