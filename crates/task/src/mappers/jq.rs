//! The built-in `jq`.

use std::sync::Mutex;

use mapjob_formats::typed;
use mapjob_jq::{Choice, Evaluator, Failure, Host, Program, Subject};
use mapjob_mapper::internal::{BlockMapper, Demand, Fault, RecordLoop, lock, map_blocks};
use mapjob_mapper::{Input, MapRunner, Origin, Output, RecordBatch, Records, Reporter, TaskContext};
use mapjob_model::task::ASSIGNMENT_VARIABLE;
use mapjob_model::{Error, Predicate, Pushdown, Reason, Result};

use super::built::Built;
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
    Ok(Built { choice: steps, ..Built::filtering(runner, gives_raw_text) })
}

impl Jq {
    fn evaluator<'p>(program: &'p Program, task: &TaskContext) -> Result<Evaluator<'p>> {
        Ok(Evaluator::new(program, environment(task)?).with_cells(jq_check::cells(program, &task.stage.takes)))
    }
}

impl MapRunner for Jq {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let check = || FilterCheck::new(&self.program, SETTING, Subject::default(), &task.stage.takes);
        if let Some(choice) = &self.choice {
            let united = task.stage.takes.united.as_deref();
            if task.stage.takes.is_typed {
                let test = choice.test.as_ref().unwrap_or(&self.program);
                let mut choosing = Choosing {
                    choice,
                    tested_columns: test.pushdown().columns.filter(|_| task.spec.bad_records.path.is_none()),
                    evaluator: Self::evaluator(test, task)?,
                    records: RecordLoop::default(),
                    check: check(),
                };
                return choice::run(&mut choosing, united, input, output);
            }
            let chosen = united.map(|united| typed::choose(united.clone(), &choice.steps)).transpose()?;
            choice::name_columns(chosen.as_ref(), output)?;
        }
        let follows_mapper = task.stage.place > 0 && task.stage.takes.is_unparsed;
        let unseen = follows_mapper.then(|| Mutex::new(Unseen::new(&self.program)));
        map_blocks(task, input, output, || {
            Ok(Running {
                program: &self.program,
                evaluator: Self::evaluator(&self.program, task)?,
                records: RecordLoop::default(),
                check: check(),
                unseen: unseen.as_ref(),
            })
        })?;
        unseen.map_or(Ok(()), |unseen| lock(&unseen).check(SETTING))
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
    unseen: Option<&'u Mutex<Unseen<'p>>>,
}

impl BlockMapper for Running<'_, '_> {
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        let Self { program, evaluator, records: record_loop, check, unseen } = self;
        unseen.iter().for_each(|unseen| lock(unseen).look_at(records));
        let host = Attempt { origin, reporter: output.reporter().clone() };
        check.check(origin, records, &host.reporter)?;
        mapjob_jq::with_stack(|| {
            let block = simdutf8::basic::from_utf8(records.bytes).ok();
            record_loop.map_each(origin, records, output, |record, output| {
                let start = record.value.as_ptr().addr() - records.bytes.as_ptr().addr();
                let checked = block.and_then(|block| block.get(start..start + record.value.len()));
                let ran = match checked.or_else(|| simdutf8::basic::from_utf8(record.value).ok()) {
                    Some(text) => evaluator.run(text, &host, |line| Ok(output.emit(line)?)),
                    None => run_malformed(program, evaluator, record.value, &host, output),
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
    evaluator: Evaluator<'p>,
    records: RecordLoop,
    check: FilterCheck<'p>,
}

impl Chooser for Choosing<'_> {
    fn predicate(&self) -> &Predicate {
        &self.choice.predicate
    }

    fn tested_columns(&self) -> Option<&[String]> {
        self.tested_columns.as_deref()
    }

    fn test(
        &mut self,
        origin: &Origin,
        records: Records<'_>,
        times: &mut [u32],
        output: &mut Output<'_>,
    ) -> Result<()> {
        let (host, mut times) = (Attempt { origin, reporter: output.reporter().clone() }, times.iter_mut());
        mapjob_jq::with_stack(|| {
            self.records.map_each(origin, records, output, |record, _| {
                let (times, mut results) = (times.next().expect("there is one for each record"), 0_u32);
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
                *times += results;
                Ok(())
            })
        })
    }

    fn look_at(&mut self, origin: &Origin, rows: &RecordBatch, reporter: &Reporter) -> Result<()> {
        let columns = || (rows.num_rows() > 0).then(|| typed::column_names(rows).map(String::from).collect());
        self.check.check_columns(origin, columns, reporter)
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
