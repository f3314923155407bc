//! The built-in `jq`.

use std::rc::Rc;
use std::sync::Mutex;

use mapjob_formats::{column_encoders, typed};
use mapjob_jq::{BatchInput, BatchResults, Choice, Evaluator, Failure, Host, Program, Subject, Wanted};
use mapjob_mapper::internal::{BlockMapper, Demand, Fault, Places, RecordLoop, lock, map_blocks};
use mapjob_mapper::{
    BadRecord, Block, Input, Keys, MapRunner, Origin, Output, Record, RecordBatch, Records, Reporter, TaskContext,
};
use mapjob_model::task::ASSIGNMENT_VARIABLE;
use mapjob_model::{Error, Pushdown, Reason, Result, ValueType};

use super::built::{Built, Traits};
use super::choice::{self, Chooser};
use super::jq_check::{self, FilterCheck};
use super::mistyped::Unseen;

const SETTING: &str = "mapper.jq";

struct Jq {
    program: Program,
    /// Set if the filter only chooses rows and columns.
    choice: Option<Choice>,
    /// Whether the output keeps the input's columns.
    keeps_columns: bool,
}

pub(super) fn build(filter: &str, demand: &Demand) -> Result<Built> {
    let invalid = |why| Error::new(Reason::InvalidSpec, format!("mapper.jq is not a valid filter: {why}"));
    let program = Program::compile(filter).map_err(invalid)?;
    let choice = Choice::of(filter);
    if demand.keeps_columns && choice.is_none() {
        let message = "output.files.schema is required, since mapper.jq does more than choose rows and columns with \
                       select, del, pick and {a, b: .c}. `mapjob infer` prints one";
        return Err(Error::new(Reason::InvalidSpec, message));
    }
    let steps = choice.as_ref().map(|choice| choice.steps.clone());
    let gives_raw_text = program.calls_raw();
    let runner = Jq { program, choice, keeps_columns: demand.keeps_columns };
    let traits = Traits { needs_keys: true, expects_json: true, keeps_nan: true, is_quick: true, ..Traits::default() };
    Ok(Built { choice: steps, traits, ..Built::filtering(runner, gives_raw_text) })
}

impl Jq {
    fn evaluator<'p>(program: &'p Program, task: &TaskContext) -> Result<Evaluator<'p>> {
        Ok(Evaluator::new(program, environment(task)?).with_cells(jq_check::cells(program, &task.stage.takes)))
    }

    fn map_split(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let check = || FilterCheck::new(&self.program, SETTING, Subject::default(), &task.stage.takes);
        if let Some(choice) = &self.choice {
            let united = task.stage.takes.united.as_deref();
            if task.stage.takes.is_typed {
                let test = choice.test.as_ref().unwrap_or(&self.program);
                let mut choosing = Choosing {
                    choice,
                    tested_columns: test.pushdown().columns,
                    keeps_bad_records: task.spec.bad_records.path.is_some(),
                    evaluator: Self::evaluator(test, task)?,
                    records: RecordLoop::default(),
                    check: check(),
                    row_type: None,
                };
                return choice::run(&mut choosing, united, input, output);
            }
            let chosen = united.map(|united| typed::choose(united.clone(), &choice.steps)).transpose()?;
            choice::name_columns(chosen.as_ref(), output)?;
        }
        let follows_mapper = task.stage.place > 0 && task.stage.takes.is_unparsed;
        let unseen = follows_mapper.then(|| Mutex::new(Unseen::new(&self.program)));
        let columns = output.columns();
        let open = || {
            Ok(Running {
                program: &self.program,
                evaluator: Self::evaluator(&self.program, task)?,
                records: RecordLoop::default(),
                check: check(),
                row_type: None,
                unseen: unseen.as_ref(),
                checks_syntax: self.checks_syntax(task),
                wanted: columns.as_ref().map_or(Wanted::Lines, Wanted::Rows),
            })
        };
        if task.processes() > 1 {
            map_blocks(task, input, output, open)?;
        } else {
            let mut running = open()?;
            while input.next_origin()?.is_some() {
                running.set_row_type(input.row_type().as_ref());
                input.read_with_keys(|origin, block, keys| match block {
                    Block::Text(records) => running.map_block(origin, records, output),
                    Block::Rows(rows) => running.map_rows(origin, &rows, keys, output),
                    Block::Bad(_) => unreachable!("the input reports bad records itself"),
                })?;
            }
        }
        unseen.map_or(Ok(()), |unseen| lock(&unseen).check(SETTING))
    }
}

impl MapRunner for Jq {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        // Each batch would otherwise map a stack of its own.
        mapjob_jq::with_stack(|| self.map_split(task, input, output))
    }

    fn takes_rows(&self, task: &TaskContext, _: bool) -> bool {
        task.processes() == 1
    }

    fn checks_syntax(&self, task: &TaskContext) -> bool {
        // Other filters mostly run record by record, and the reader's check is then the quicker one.
        self.program.is_direct() && task.stage.place == 0 && task.stage.takes.is_unparsed && task.processes() == 1
    }

    fn pushdown(&self) -> Pushdown {
        Pushdown { adds_absent_columns: self.keeps_columns, ..self.program.pushdown() }
    }
}

/// `$ENV`: what a command would get, less Hadoop's variables.
fn environment(task: &TaskContext) -> Result<impl Iterator<Item = (String, String)>> {
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Ok(own.chain(task.literal_env()?).filter(|(name, _)| name != ASSIGNMENT_VARIABLE))
}

struct Running<'p, 'u> {
    program: &'p Program,
    evaluator: Evaluator<'p>,
    records: RecordLoop,
    check: FilterCheck<'p>,
    row_type: Option<Rc<ValueType>>,
    unseen: Option<&'u Mutex<Unseen<'p>>>,
    wanted: Wanted<'u>,
    checks_syntax: bool,
}

impl BlockMapper for Running<'_, '_> {
    fn set_row_type(&mut self, row_type: Option<&ValueType>) {
        self.row_type = row_type.and_then(ValueType::decimals_and_bytes).map(Rc::new);
    }

    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        self.unseen.iter().for_each(|unseen| lock(unseen).look_at(records));
        let host = Attempt { origin, row_type: self.row_type.clone(), reporter: output.reporter().clone() };
        self.check.check(origin, records, &host.reporter)?;
        let results = self.run_batch(records, &host);
        let malformed = if self.checks_syntax { malformed(records, results.as_ref()) } else { Vec::new() };
        if malformed.is_empty() {
            return match &results {
                Some(results) if self.write_whole(results, output)? => Ok(()),
                results => self.map_each(&host, records, results.as_ref(), output),
            };
        }
        // The records between them are mapped as if the reader had ended a block at each.
        let mut rest = records;
        for (place, bad) in malformed {
            let before = rest.split_off_first(place + rest.count - records.count);
            self.map_some(origin, before, output)?;
            rest.split_off_first(1);
            host.reporter.of_attempt().bad_record(&origin.source, bad)?;
        }
        self.map_some(origin, rest, output)
    }
}

/// The lines that are not JSON, each with its place. A batch has deferred them.
fn malformed(records: Records<'_>, results: Option<&BatchResults>) -> Vec<(u64, BadRecord)> {
    let deferred = results.map(|results| &results.deferred);
    if deferred.is_some_and(Vec::is_empty) {
        return Vec::new();
    }
    let suspects =
        (0..).zip(records.iter()).filter(|(place, _)| deferred.is_none_or(|all| all.binary_search(place).is_ok()));
    let fault = |(place, Record { key, value }): (u32, Record<'_>)| {
        let error = mapjob_formats::syntax_of_line(value).err()?;
        Some((place.into(), BadRecord { key: key.to_string(), error, bytes: value.into() }))
    };
    suspects.filter_map(fault).collect()
}

impl Running<'_, '_> {
    fn map_some(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        if records.count == 0 { Ok(()) } else { self.map_block(origin, records, output) }
    }

    /// `None` where each record is to be run alone.
    fn run_batch(&mut self, records: Records<'_>, host: &Attempt<'_>) -> Option<BatchResults> {
        // A filter that takes whole records and gives lines is no faster in a batch.
        let gains = self.program.is_direct() || matches!(self.wanted, Wanted::Rows(_));
        let block = gains.then(|| simdutf8::basic::from_utf8(records.bytes))?.ok()?;
        let text = |record: Record<'_>| {
            let start = record.value.as_ptr().addr() - block.as_ptr().addr();
            block.get(start..start + record.value.len()).unwrap_or_default()
        };
        let lines = Vec::from_iter(records.iter().map(text));
        Some(self.evaluator.run_batch(BatchInput::Lines(&lines), self.wanted, host))
    }

    fn map_rows(&mut self, origin: &Origin, rows: &RecordBatch, keys: Keys<'_>, output: &mut Output<'_>) -> Result<()> {
        let host = Attempt { origin, row_type: self.row_type.clone(), reporter: output.reporter().clone() };
        self.check.check_rows(origin, rows, &host.reporter)?;
        let results = self.evaluator.run_batch(BatchInput::Rows(rows, &column_encoders(rows)?), self.wanted, &host);
        if self.write_whole(&results, output)? {
            return Ok(());
        }
        let mut lines = Vec::new();
        typed::some_as_json(rows, &results.deferred, &mut lines)?;
        let records = Records { bytes: &lines, terminator: b"\n", count: rows.num_rows() as u64, keys };
        self.map_each(&host, records, Some(&results), output)
    }

    /// False if the results must go out record by record.
    fn write_whole(&mut self, results: &BatchResults, output: &mut Output<'_>) -> Result<bool> {
        match &results.rows {
            Some(rows) => output.write_rows(rows, Places::default)?,
            None if !results.deferred.is_empty() || output.wants_places() => return Ok(false),
            None => output.write_lines(&results.lines, results.sources.len() as u64)?,
        }
        self.records.note_mapped();
        Ok(true)
    }

    /// Runs the records that a batch has not.
    fn map_each(
        &mut self,
        host: &Attempt<'_>,
        records: Records<'_>,
        results: Option<&BatchResults>,
        output: &mut Output<'_>,
    ) -> Result<()> {
        let Self { program, evaluator, records: record_loop, .. } = self;
        let mut rows = 0..;
        mapjob_jq::with_stack(|| {
            record_loop.map_each(host.origin, records, output, |record, output| {
                let row = rows.next().unwrap_or_default();
                if let Some(results) = results.filter(|results| results.deferred.binary_search(&row).is_err()) {
                    return Ok(results.lines_of(row).try_for_each(|line| output.emit(line))?);
                }
                let ran = match simdutf8::basic::from_utf8(record.value) {
                    Ok(text) => evaluator.run(text, host, |line| Ok(output.emit(line)?)),
                    Err(_) => run_malformed(program, evaluator, record.value, host, output),
                };
                ran.or_else(|failure| host.fault(failure))
            })
        })
    }
}

/// A filter that only chooses, over typed rows.
struct Choosing<'p> {
    choice: &'p Choice,
    tested_columns: Option<Vec<String>>,
    keeps_bad_records: bool,
    evaluator: Evaluator<'p>,
    records: RecordLoop,
    check: FilterCheck<'p>,
    row_type: Option<Rc<ValueType>>,
}

impl Chooser for Choosing<'_> {
    fn set_row_type(&mut self, row_type: Option<&ValueType>) {
        self.row_type = row_type.and_then(ValueType::decimals_and_bytes).map(Rc::new);
    }

    fn choose_rows(
        &mut self,
        origin: &Origin,
        rows: &RecordBatch,
        keys: Keys<'_>,
        output: &mut Output<'_>,
    ) -> Result<Vec<u32>> {
        let host = Attempt { origin, row_type: self.row_type.clone(), reporter: output.reporter().clone() };
        self.check.check_rows(origin, rows, &host.reporter)?;
        if self.choice.test.is_none() {
            return Ok((0..rows.num_rows() as u32).collect());
        }
        let is_tested =
            |name: &str| self.tested_columns.as_ref().is_none_or(|tested| tested.iter().any(|own| own == name));
        let tested = typed::project(rows, is_tested)?;
        let encoders = column_encoders(&tested)?;
        let input = BatchInput::Rows(&tested, &encoders);
        let BatchResults { sources: mut kept, deferred, .. } = self.evaluator.run_batch(input, Wanted::Sources, &host);
        if deferred.is_empty() {
            if rows.num_rows() > 0 {
                self.records.note_mapped();
            }
            return Ok(kept);
        }
        kept.retain(|row| deferred.binary_search(row).is_err());
        let mut lines = Vec::new();
        typed::some_as_json(if self.keeps_bad_records { rows } else { &tested }, &deferred, &mut lines)?;
        let records = Records { bytes: &lines, terminator: b"\n", count: rows.num_rows() as u64, keys };
        let mut places = 0..;
        mapjob_jq::with_stack(|| {
            self.records.map_each(origin, records, output, |record, _| {
                let row = places.next().unwrap_or_default();
                let mut results = 0;
                let count = |_: &[u8]| {
                    results += 1;
                    let error = "the filter keeps one row more than 65,535 times; declare `output.files.schema`";
                    if results <= u16::MAX.into() {
                        Ok(())
                    } else {
                        Err(Fault::BadRecord { error, detail: String::new() })
                    }
                };
                self.evaluator
                    .run(&String::from_utf8_lossy(record.value), &host, count)
                    .or_else(|failure| host.fault(failure))?;
                kept.extend(std::iter::repeat_n(row, results));
                Ok(())
            })
        })?;
        kept.sort_unstable();
        Ok(kept)
    }

    fn choose_columns(&self, rows: RecordBatch) -> Result<RecordBatch> {
        typed::choose(rows, &self.choice.steps)
    }
}

/// jq reads bytes that are not UTF-8 as U+FFFD. Here that text may neither decide a result nor reach one.
#[cold]
fn run_malformed(
    program: &Program,
    evaluator: &mut Evaluator<'_>,
    record: &[u8],
    host: &Attempt<'_>,
    output: &mut Output<'_>,
) -> Result<(), Failure<Fault>> {
    let not_utf8 = || Fault::BadRecord {
        error: "the record is not UTF-8; name the file's encoding in `input.files.encoding`",
        detail: String::new(),
    };
    let record = mapjob_jq::replace_malformed(record);
    if program.may_see_malformed(&record) {
        return Err(Failure::Emit(not_utf8()));
    }
    evaluator.run(&record, host, |line| {
        if memchr::memmem::find(line, "\u{FFFD}".as_bytes()).is_some() {
            return Err(not_utf8());
        }
        Ok(output.emit(line)?)
    })
}

struct Attempt<'a> {
    origin: &'a Origin,
    row_type: Option<Rc<ValueType>>,
    reporter: Reporter,
}

impl Attempt<'_> {
    fn fault(&self, failure: Failure<Fault>) -> Result<(), Fault> {
        match failure {
            Failure::BadRecord { error, detail } => Err(Fault::BadRecord { error, detail }),
            Failure::Doubtful(doubt) => Err(jq_check::refusal(SETTING, &self.origin.source, &doubt).into()),
            Failure::Cancelled => Ok(self.reporter.check()?),
            Failure::Emit(fault) => Err(fault),
        }
    }
}

impl Host for Attempt<'_> {
    fn file_name(&self) -> Option<&str> {
        Some(&self.origin.source)
    }

    fn row_type(&self) -> Option<&ValueType> {
        self.row_type.as_deref()
    }

    fn is_cancelled(&self) -> bool {
        self.reporter.check().is_err()
    }

    fn warn(&self, doubt: &str) {
        self.reporter.warn(&jq_check::warning(SETTING, doubt).about(&self.origin.source));
    }

    fn log(&self, text: &str) {
        tracing::info!("jq: {text}");
    }
}
