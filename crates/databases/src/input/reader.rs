//! Reads one range. A task turns the server's rows into blocks while the record loop works on earlier ones.

use mapjob_mapper::{Block, Keys, Reading, RecordBatch, RecordReader, Records, ValueType};
use mapjob_model::spec::DatabaseInput;
use mapjob_model::{Error, Reason, Result, TableRange};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;

use super::blocks::{BlockSink, Lines, Parcel, write_key};
use super::bounds::{Bounds, KeySql};
use super::source::{Source, begin, explain, subject};
use crate::database::Database;
use crate::dialect::list;
use crate::failure::Outcome;
use crate::session::Session;
use crate::sql_type::SqlType;
use crate::table::{Column, Form};

/// Blocks that may wait for the record loop. Past them, TCP holds the server back.
const QUEUE: usize = 2;

/// Starts reading `range`. The reader blocks, so it belongs on a thread of its own.
pub async fn open_reader(
    database: &Database,
    input: &DatabaseInput,
    range: &TableRange,
    reading: &Reading,
) -> Result<Box<dyn RecordReader>> {
    let bounds = Bounds::load(range)?;
    let mut session = begin(database, input, reading.snapshot.as_deref()).await?;
    let (source, key) = as_planned(&mut session, input, &bounds).await.map_err(|failure| explain(input, failure))?;
    let query = select(&source, &key, &bounds, input);
    let kinds: Vec<_> = fetched(&source, &key).map(|column| column.kind.clone()).collect();
    let (parcels, queue) = mpsc::channel(QUEUE);
    let (spent, spares) = mpsc::channel(QUEUE + 2);
    let mut sink = BlockSink::new(&source, &key, reading, parcels.clone(), spares);
    let key_places = sink.typed_key();
    let row_type = SqlType::row_type(source.columns.iter().map(|column| (&column.name, &column.kind)));
    let input = input.clone();
    let name = subject(&input);
    let task = tokio::spawn(async move {
        let read = async {
            session.stream(&query, &kinds, &mut sink).await.map_err(|failure| explain(&input, failure))?;
            // The connection is free for another split while the mapper finishes.
            drop(session);
            sink.finish().await
        };
        let last = read.await.map_or_else(Parcel::Failed, |()| Parcel::End);
        let _ = parcels.send(last).await;
    });
    Ok(Box::new(TableReader {
        queue,
        spent,
        current: None,
        ended: None,
        task,
        name,
        row_type,
        key_places,
        keys: Vec::new(),
    }))
}

/// The source with the columns that planning saw. Ones that were added since are left out.
async fn as_planned(session: &mut Session, input: &DatabaseInput, bounds: &Bounds) -> Outcome<(Source, Vec<Column>)> {
    let mut source = Source::find(session, input).await?;
    if input.columns.is_empty() && !bounds.invisible {
        for column in source.columns.extract_if(.., |column| column.hidden) {
            tracing::warn!("the invisible column {:?} is left out, since the job was planned without it", column.name);
        }
    }
    source.columns.truncate(bounds.columns);
    source.check(session).await?;
    let key = source.stored_key(&bounds.key).ok().filter(|key| source.fingerprint(key) == bounds.fingerprint);
    bounds.window.iter().try_for_each(|window| source.restrict(window))?;
    let why = "its columns or their types changed after planning, so its splits would not be alike";
    Ok((source, key.ok_or_else(|| Error::new(Reason::InputChanged, why))?))
}

/// The record's columns, then those of the key that are not among them.
fn fetched<'a>(source: &'a Source, key: &'a [Column]) -> impl Iterator<Item = &'a Column> {
    let extra = key.iter().filter(|column| !source.columns.iter().any(|other| other.name == column.name));
    source.columns.iter().chain(extra)
}

fn select(source: &Source, key: &[Column], bounds: &Bounds, input: &DatabaseInput) -> String {
    let as_is = key.is_empty() && source.filter.is_none() && input.columns.is_empty();
    if source.query.is_some()
        && as_is
        && source.engine.drops_inner_order
        && source.columns.iter().all(|column| column.form == Form::AsIs)
    {
        return source.select_all();
    }
    select_range(&list(fetched(source, key).map(Column::select)), source, key, bounds)
}

/// A SELECT of these columns of the input, from the rows that the range's reader gets.
pub(crate) async fn select_in(
    session: &mut Session,
    input: &DatabaseInput,
    range: &TableRange,
    columns: &str,
) -> Outcome<String> {
    let bounds = Bounds::load(range)?;
    let (source, key) = as_planned(session, input, &bounds).await?;
    Ok(select_range(columns, &source, &key, &bounds))
}

fn select_range(columns: &str, source: &Source, key: &[Column], bounds: &Bounds) -> String {
    let range = KeySql { engine: source.engine, key }.range(bounds.from.as_deref(), bounds.to.as_deref());
    let mut sql = format!("SELECT {columns} FROM {}{}", source.table.sql, source.condition(range.as_deref()));
    let order = source.order(key);
    if !order.is_empty() {
        sql += &format!(" ORDER BY {}", list(order));
    }
    sql + &bounds.limit.map(|limit| format!(" LIMIT {limit}")).unwrap_or_default()
}

struct TableReader {
    queue: mpsc::Receiver<Parcel>,
    /// Takes buffers back to be filled again.
    spent: mpsc::Sender<Lines>,
    current: Option<Lines>,
    ended: Option<Result<()>>,
    task: JoinHandle<()>,
    name: String,
    row_type: ValueType,
    key_places: Vec<usize>,
    /// Those of the typed rows in hand. Further strings are kept for their buffers.
    keys: Vec<String>,
}

impl TableReader {
    fn note_keys(&mut self, rows: &RecordBatch) -> Result<()> {
        let encoders = mapjob_formats::column_encoders(rows)?;
        let count = if self.key_places.is_empty() { 0 } else { rows.num_rows() };
        self.keys.resize(self.keys.len().max(count), String::new());
        for (row, key) in self.keys[..count].iter_mut().enumerate() {
            *key = write_key(std::mem::take(key), &self.key_places, |place, out| encoders[*place](row, out));
        }
        Ok(())
    }
}

impl RecordReader for TableReader {
    fn row_type(&self) -> Option<ValueType> {
        Some(self.row_type.clone())
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        (!self.key_places.is_empty()).then_some(Keys::Json(&self.keys))
    }

    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        if let Some(lines) = self.current.take() {
            let _ = self.spent.try_send(lines);
        }
        loop {
            if let Some(ended) = &self.ended {
                return ended.clone().map(|()| None);
            }
            // Only `End` says that every row came.
            let cut_off = || Error::new(Reason::DatabaseUnreachable, "the read was cut off").about(&self.name);
            match self.queue.blocking_recv().unwrap_or_else(|| Parcel::Failed(cut_off())) {
                Parcel::Lines(lines) => return Ok(Some(Block::Text(records(self.current.insert(lines))))),
                Parcel::Rows(batch) => return self.note_keys(&batch).map(|()| Some(Block::Rows(batch))),
                Parcel::Bad(record) => return Ok(Some(Block::Bad(record))),
                Parcel::End => self.ended = Some(Ok(())),
                Parcel::Failed(error) => self.ended = Some(Err(error)),
            }
        }
    }
}

fn records(lines: &Lines) -> Records<'_> {
    let keys = lines.keys.get(..lines.count).map_or(Keys::RowsFrom(lines.first_row), Keys::Json);
    Records { bytes: &lines.bytes, terminator: b"\n", count: lines.count as u64, keys }
}

impl Drop for TableReader {
    fn drop(&mut self) {
        self.task.abort();
    }
}
