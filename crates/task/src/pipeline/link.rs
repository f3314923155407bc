//! The way from one mapper to the next: a writer, a short queue, and the readers that empty it.

use std::collections::HashMap;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use mapjob_mapper::internal::{Places, lock};
use mapjob_mapper::{
    Block, Keys, Origin, Piece, Pieces, RecordBatch, RecordReader, RecordWriter, Records, Reporter, ValueType,
};
use mapjob_model::{ColumnStep, Error, Reason, Result};

/// So many blocks wait between two mappers.
const QUEUE: usize = 4;
const TICK: Duration = Duration::from_millis(50);

/// The pieces that the input has opened, by their sources.
#[derive(Clone)]
pub(super) struct Origins {
    opened: Arc<Mutex<HashMap<String, Opened>>>,
    split: Origin,
    /// That of the first piece, which stands in where the source of records is not known.
    row_type: Arc<OnceLock<Option<Arc<ValueType>>>>,
}

#[derive(Clone)]
struct Opened {
    origin: Origin,
    row_type: Option<Arc<ValueType>>,
}

impl Origins {
    pub fn new(split: Origin) -> Self {
        Self { opened: Arc::default(), split, row_type: Arc::default() }
    }

    pub fn noting(&self, pieces: Pieces) -> Pieces {
        let opened = self.opened.clone();
        let first = self.row_type.clone();
        let mut latest: Option<Arc<ValueType>> = None;
        Box::new(pieces.inspect(move |piece| {
            let Ok(Piece { origin, reader }) = piece else { return };
            let row_type = reader.row_type();
            if row_type.as_ref() != latest.as_deref() {
                latest = row_type.map(Arc::new);
            }
            first.get_or_init(|| latest.clone());
            lock(&opened).insert(origin.source.clone(), Opened { origin: origin.clone(), row_type: latest.clone() });
        }))
    }

    fn get(&self, source: Option<&str>) -> Opened {
        let known = source.and_then(|source| lock(&self.opened).get(source).cloned());
        known.unwrap_or_else(|| Opened { origin: self.split.clone(), row_type: self.row_type.get().cloned().flatten() })
    }
}

enum Message {
    Block(Data, Places),
    End,
}

enum Data {
    Lines(Vec<u8>),
    Rows(RecordBatch),
}

/// `choices` is what all mappers before the link do to the input's columns, if they only choose among them.
pub(super) fn open(
    origins: &Origins,
    choices: Option<Vec<Arc<[ColumnStep]>>>,
    is_typed: bool,
    reporter: &Reporter,
) -> (LinkWriter, Pieces) {
    let (sender, receiver) = sync_channel(QUEUE);
    let queue = Arc::new(Mutex::new(Queue { receiver, next: None, reporter: reporter.clone() }));
    let writer = LinkWriter { sender, places: Places::default(), is_typed, reporter: reporter.clone() };
    let origins = origins.clone();
    let mut is_first = true;
    let mut next_piece = move || {
        let source = match lock(&queue).peek()? {
            Message::Block(_, places) => places.source.clone(),
            // A command may print something for no input.
            Message::End if is_first => None,
            Message::End => return Ok(None),
        };
        is_first = false;
        let Opened { origin, row_type } = origins.get(source.as_deref());
        let row_type = row_type.map(Arc::unwrap_or_clone).map(|row_type| match &choices {
            Some(choices) => choices.iter().flat_map(|choice| choice.iter()).fold(row_type, ValueType::after),
            None => ValueType::MadeFrom(row_type.into()),
        });
        let reader =
            LinkReader { queue: queue.clone(), source, row_type, lines: Vec::new(), places: Places::default() };
        Ok(Some(Piece { origin, reader: Box::new(reader) }))
    };
    (writer, Box::new(std::iter::from_fn(move || next_piece().transpose())))
}

/// Why the other end has gone. It says so only after it has let go of the queue.
fn await_failure(reporter: &Reporter) -> Error {
    for _ in 0..100 {
        if let Err(why) = reporter.check() {
            return why;
        }
        std::thread::sleep(TICK);
    }
    Error::new(Reason::MapperFailed, "another mapper of the task ended early")
}

pub(super) struct LinkWriter {
    sender: SyncSender<Message>,
    /// Those of the next write.
    places: Places,
    is_typed: bool,
    reporter: Reporter,
}

impl LinkWriter {
    fn send(&self, message: Message) -> Result<()> {
        self.sender.send(message).map_err(|_| await_failure(&self.reporter))
    }
}

impl RecordWriter for LinkWriter {
    fn write_lines(&mut self, lines: &[u8]) -> Result<()> {
        let places = std::mem::take(&mut self.places);
        self.send(Message::Block(Data::Lines(lines.into()), places))
    }

    /// Beside lines, rows only name the columns for the output, which the last mapper does too.
    fn write_rows(&mut self, rows: &RecordBatch) -> Result<()> {
        let places = std::mem::take(&mut self.places);
        if self.is_typed { self.send(Message::Block(Data::Rows(rows.clone()), places)) } else { Ok(()) }
    }

    fn finish(&mut self) -> Result<()> {
        self.send(Message::End)
    }

    fn wants_places(&self) -> bool {
        true
    }

    fn note_places(&mut self, places: Places) {
        self.places = places;
    }
}

struct Queue {
    receiver: Receiver<Message>,
    next: Option<Message>,
    reporter: Reporter,
}

impl Queue {
    fn peek(&mut self) -> Result<&Message> {
        let message = loop {
            self.reporter.check()?;
            match self.next.take().map_or_else(|| self.receiver.recv_timeout(TICK), Ok) {
                Ok(message) => break message,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Err(await_failure(&self.reporter)),
            }
        };
        Ok(self.next.insert(message))
    }
}

/// Reads on while the blocks have its source.
struct LinkReader {
    queue: Arc<Mutex<Queue>>,
    source: Option<Arc<str>>,
    row_type: Option<ValueType>,
    /// The latest block.
    lines: Vec<u8>,
    places: Places,
}

impl RecordReader for LinkReader {
    fn next_block(&mut self) -> Result<Option<Block<'_>>> {
        let mut queue = lock(&self.queue);
        queue.peek()?;
        let is_own = |next: &mut Message| matches!(next, Message::Block(_, places) if places.source == self.source);
        let Some(Message::Block(data, places)) = queue.next.take_if(is_own) else { return Ok(None) };
        self.places = places;
        Ok(Some(match data {
            Data::Rows(rows) => Block::Rows(rows),
            Data::Lines(lines) => {
                self.lines = lines;
                let count = self.places.count() as u64;
                Block::Text(Records { bytes: &self.lines, terminator: b"\n", count, keys: self.places.keys() })
            }
        }))
    }

    fn keys_of_rows(&self) -> Option<Keys<'_>> {
        Some(self.places.keys())
    }

    fn row_type(&self) -> Option<ValueType> {
        self.row_type.clone()
    }
}
