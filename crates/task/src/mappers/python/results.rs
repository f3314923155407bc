//! What an attempt does with Python's replies: rows for the output, counters, and bad records.

use mapjob_formats::typed::{AttachedColumns, Attachment};
use mapjob_mapper::internal::{Demand, FirstFailures, Place, RecordKind};
use mapjob_mapper::{Output, TaskContext, ValueType};
use mapjob_model::spec::Column;
use mapjob_model::{Error, Reason, Result};

use super::frame::{Message, Reply, garbled};
use super::interpreter::count;
use super::pickle::{Holds, Printer, fill_in, write_bytes};
use super::request::Request;
use super::shim::attached_columns;
use super::typed_rows::TypedRows;

pub(super) struct Results<'a, 'w> {
    task: &'a TaskContext,
    output: &'a mut Output<'w>,
    /// The records that have been added, and are not yet mapped or found bad.
    backlog: u64,
    failures: FirstFailures,
    /// That of the latest bad record.
    traceback: String,
    printer: Printer,
    lines: Vec<u8>,
    typed_rows: TypedRows,
    attached: Option<AttachedColumns>,
}

impl<'a, 'w> Results<'a, 'w> {
    pub(super) fn new(task: &'a TaskContext, output: &'a mut Output<'w>) -> Self {
        let typed_rows = TypedRows::new(&task.stage.gives, output);
        let printer = printer_for(&task.stage.gives, output.row_type());
        Self {
            task,
            output,
            backlog: 0,
            failures: FirstFailures::OF_RECORDS,
            traceback: String::new(),
            printer,
            lines: Vec::new(),
            typed_rows,
            attached: attached_columns(&task.stage),
        }
    }

    /// Takes in all of a reply but its rows. `finished` counts the request's records that have their outcome.
    pub(super) fn note(&mut self, reply: &Reply<'_>, request: &Request, finished: &mut usize) -> Result<()> {
        let more = match reply {
            Reply::Pickles { count, .. } => {
                if *count > 0 {
                    self.failures.note_success();
                }
                *count
            }
            Reply::Message(Message::Bad { error, traceback }) => {
                self.pass_over(request, *finished, error.clone(), traceback)?;
                1
            }
            Reply::Message(Message::Counters(counters)) => return count(counters, &self.task.reporter),
            Reply::Arrow(_) => 0,
            Reply::EndOfRequest(_) if *finished == request.count => 0,
            Reply::EndOfRequest(_) | Reply::Message(_) => return Err(garbled()),
        };
        *finished += more;
        self.change_backlog(0, more as u64);
        Ok(())
    }

    pub(super) fn wants_places(&self) -> bool {
        self.output.wants_places()
    }

    /// Writes the rows of a reply, if it has any. `place` is given how many marks of a record's end have passed in it.
    pub(super) fn write(&mut self, reply: &Reply<'_>, place: impl Fn(usize) -> Option<Place>) -> Result<()> {
        match reply {
            Reply::Pickles { body, .. } => {
                let mut rest = Some(*body);
                let mut marks = 0;
                while let Some(pickles @ [_, ..]) = rest {
                    self.lines.clear();
                    let mut attachments = Vec::new();
                    rest = self.printer.print(pickles, &mut self.lines, &mut attachments)?;
                    self.output.set_place(place(marks))?;
                    self.write_lines(&attachments)?;
                    marks += 1;
                }
                Ok(())
            }
            Reply::Arrow(body) => {
                self.output.set_place(place(0))?;
                let mut batches = mapjob_formats::read_arrow_stream(body)?.into_iter();
                batches.try_for_each(|rows| self.typed_rows.write(rows, self.output))
            }
            Reply::Message(_) | Reply::EndOfRequest(_) => Ok(()),
        }
    }

    fn write_lines(&mut self, attachments: &[Attachment<'_>]) -> Result<()> {
        if let Some(columns) = self.attached.as_ref().filter(|_| !attachments.is_empty()) {
            let nulls = fill_in(&self.lines, attachments, |line, _| line.extend_from_slice(b"null"));
            if let Some(rows) = self.output.columns().and_then(|_| columns.rows(&nulls, attachments)) {
                return self.output.write_rows_of_place(&rows);
            }
            let has_floats = |column| columns.takers().any(|(_, place, has_floats)| place == column && has_floats);
            self.lines =
                fill_in(&self.lines, attachments, |line, one| write_bytes(line, one.bytes, has_floats(one.column)));
        }
        self.output.emit_lines(&self.lines)
    }

    pub(super) fn finish(&mut self) -> Result<()> {
        if let Some(count @ FirstFailures::SMALLEST_SPLIT..) = self.failures.count() {
            let message = format!(
                "the function failed on all {count} records of the split; mend it, or have it return None for those \
                 that it is to pass over\n{}",
                self.traceback
            );
            return Err(Error::new(Reason::MapperFailed, message));
        }
        self.typed_rows.finish(self.output)
    }

    fn pass_over(&mut self, request: &Request, index: usize, error: String, traceback: &str) -> Result<()> {
        let reporter = &self.task.reporter;
        let (source, mut record) = request.bad_record(index, error)?;
        if self.task.stage.takes.kind == RecordKind::Path {
            // The copy will be gone, and `source` names the file.
            record.bytes.clear();
        }
        if reporter.counters().bad_records >= self.task.spec.bad_records.max {
            return reporter.bad_record(source, record).map_err(|mut error| {
                error.message += &format!("; mend the function, or raise that to pass over such records\n{traceback}");
                error
            });
        }
        reporter.bad_record_with(source, record, traceback)?;
        traceback.clone_into(&mut self.traceback);
        if self.failures.note_failure() {
            let message =
                format!("the mapper failed on each of the first {} records\n{traceback}", self.failures.limit);
            return Err(Error::new(Reason::MapperFailed, message));
        }
        Ok(())
    }

    pub(super) fn change_backlog(&mut self, more: u64, fewer: u64) {
        self.backlog = (self.backlog + more).saturating_sub(fewer);
        self.task.reporter.set_backlog(self.backlog);
    }
}

/// `table` is the type of the output table's rows, if there is one.
fn printer_for(demand: &Demand, table: Option<ValueType>) -> Printer {
    let in_table = |kind: &ValueType| match kind {
        ValueType::Float | ValueType::Decimal => Holds::Floats,
        ValueType::Bytes => Holds::Bytes,
        _ => Holds::Other,
    };
    let in_schema = |column: &Column| match column.kind.trim() {
        "float32" | "float64" => Holds::Floats,
        "binary" => Holds::Bytes,
        _ if demand.makes_cells => Holds::Anything,
        _ => Holds::Other,
    };
    let of_table = table.iter().flat_map(ValueType::columns).map(|(name, kind)| (name, in_table(kind)));
    let declared = demand.declared.iter();
    Printer::new(of_table.chain(declared.map(|column| (&column.name, in_schema(column)))), demand.may_mark)
}
