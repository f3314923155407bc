//! `mapper.processes` for mappers inside the runner: a thread each.
//!
//! Shares of the input go to the threads in turn, and the writer travels round the same ring, so the output keeps
//! the input's order.

use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::thread;

use mapjob_model::{Error, Reason, Result, ValueType};

use crate::block_mapper::{BlockMapper, drive};
use crate::context::TaskContext;
use crate::input::{Input, Origin};
use crate::key::Keys;
use crate::output::{Output, Writer};
use crate::record::Records;

const STACK: usize = 16 << 20;

enum Order {
    Map(Share, Option<Arc<ValueType>>),
    Close,
}

/// Records that a thread owns.
struct Share {
    origin: Origin,
    bytes: Vec<u8>,
    terminator: Vec<u8>,
    count: u64,
    keys: OwnedKeys,
}

enum OwnedKeys {
    OffsetsFrom(u64),
    Offsets(Vec<u64>),
    InBlocks(Vec<(u64, u64)>),
    RowsFrom(u64),
    Json(Vec<String>),
}

impl Share {
    /// Cuts a block into at most `parts` shares of about equal length.
    fn cut(origin: &Origin, block: Records<'_>, parts: usize) -> Vec<Self> {
        let size = block.bytes.len().div_ceil(parts);
        let mut shares = Vec::with_capacity(parts);
        let mut start = 0;
        let mut first = 0;
        while start < block.bytes.len() {
            let rest = &block.bytes[start..];
            let bytes = &rest[..whole_records(rest, block.terminator, size)];
            let count = match block.terminator {
                [byte] => memchr::memchr_iter(*byte, bytes).count(),
                terminator => memchr::memmem::find_iter(bytes, terminator).count(),
            };
            let keys = match block.keys {
                Keys::OffsetsFrom(offset) => OwnedKeys::OffsetsFrom(offset + start as u64),
                Keys::Offsets(keys) => OwnedKeys::Offsets(keys[first..first + count].into()),
                Keys::InBlocks(keys) => OwnedKeys::InBlocks(keys[first..first + count].into()),
                Keys::RowsFrom(row) => OwnedKeys::RowsFrom(row + first as u64),
                Keys::Json(keys) => OwnedKeys::Json(keys[first..first + count].into()),
            };
            let terminator = block.terminator.into();
            shares.push(Self { origin: origin.clone(), bytes: bytes.into(), terminator, count: count as u64, keys });
            start += bytes.len();
            first += count;
        }
        shares
    }

    fn records(&self) -> Records<'_> {
        let keys = match &self.keys {
            OwnedKeys::OffsetsFrom(offset) => Keys::OffsetsFrom(*offset),
            OwnedKeys::Offsets(keys) => Keys::Offsets(keys),
            OwnedKeys::InBlocks(keys) => Keys::InBlocks(keys),
            OwnedKeys::RowsFrom(row) => Keys::RowsFrom(*row),
            OwnedKeys::Json(keys) => Keys::Json(keys),
        };
        Records { bytes: &self.bytes, terminator: &self.terminator, count: self.count, keys }
    }
}

/// The length of the fewest whole records at the start of `bytes` that take `size` bytes, or of all.
pub fn whole_records(bytes: &[u8], terminator: &[u8], size: usize) -> usize {
    // A longer terminator may overlap itself, and is then found rightly only from the start of a record.
    let from = if terminator.len() == 1 { size.saturating_sub(1).min(bytes.len()) } else { 0 };
    let mut ends = memchr::memmem::find_iter(&bytes[from..], terminator).map(|at| from + at + terminator.len());
    ends.find(|end| *end >= size).unwrap_or(bytes.len())
}

pub(crate) fn run<M: BlockMapper>(
    task: &TaskContext,
    input: &mut Input,
    output: &mut Output<'_>,
    open: impl Fn() -> Result<M> + Sync,
) -> Result<()> {
    let count = task.processes();
    let (mut passes, turns): (Vec<_>, Vec<_>) = (0..count).map(|_| mpsc::channel()).unzip();
    passes[0].send(output.end_turn()?).expect("the receiver is in `turns`");
    passes.rotate_left(1);
    let runtime = tokio::runtime::Handle::try_current().ok();
    thread::scope(|scope| {
        let mut queues = Vec::new();
        for (turn, pass) in turns.into_iter().zip(passes) {
            let (queue, orders) = mpsc::sync_channel(1);
            let open = &open;
            let runtime = &runtime;
            let mut output = output.taking_turns(turn);
            let started =
                thread::Builder::new().name("mapper".into()).stack_size(STACK).spawn_scoped(scope, move || {
                    let _context = runtime.as_ref().map(tokio::runtime::Handle::enter);
                    if let Err(error) = open().and_then(|mapper| work(mapper, &orders, &mut output, &pass)) {
                        task.reporter.cancel(error);
                    }
                });
            if let Err(error) = started {
                return task.reporter.cancel(Error::new(Reason::IoError, format!("starting a mapper thread: {error}")));
            }
            queues.push(queue);
        }
        if let Err(error) = deal(input, &queues, output) {
            task.reporter.cancel(error);
        }
    });
    task.reporter.check()
}

fn deal(input: &mut Input, queues: &[SyncSender<Order>], output: &Output<'_>) -> Result<()> {
    let mut next = 0;
    let mut send = |order| {
        next += 1;
        queues[(next - 1) % queues.len()].send(order).map_err(|_| output.another_thread_failed())
    };
    while input.next_origin()?.is_some() {
        let row_type = input.row_type().map(Arc::new);
        input.read_text(|origin, block| {
            let mut shares = Share::cut(origin, block, queues.len()).into_iter();
            shares.try_for_each(|share| send(Order::Map(share, row_type.clone())))
        })?;
    }
    queues.iter().try_for_each(|_| send(Order::Close))
}

fn work<'w>(
    mapper: impl BlockMapper,
    orders: &Receiver<Order>,
    output: &mut Output<'w>,
    pass: &Sender<Writer<'w>>,
) -> Result<()> {
    // Passing the writer on fails only when the next thread has ended, and so has no use for it.
    let end_turn = |output: &mut Output<'w>| output.end_turn().map(|writer| drop(pass.send(writer)));
    drive(mapper, output, |mapper, output| {
        while let Order::Map(share, row_type) = orders.recv().map_err(|_| output.another_thread_failed())? {
            mapper.set_row_type(row_type.as_deref());
            mapper.map_block(&share.origin, share.records(), output)?;
            end_turn(output)?;
        }
        Ok(())
    })?;
    end_turn(output)
}
