//! The built-in `jq`.

use mapjob_jq::{Evaluator, Failure, Host, Program};
use mapjob_mapper::internal::{BlockMapper, Fault, RecordLoop, map_blocks};
use mapjob_mapper::{Input, MapRunner, Origin, Output, Records, Reporter, TaskContext};
use mapjob_model::spec::Format;
use mapjob_model::task::ASSIGNMENT_VARIABLE;
use mapjob_model::{Error, Reason, Result, Warning};

pub(super) struct Jq(Program);

impl Jq {
    pub(super) fn new(filter: &str) -> Result<Self> {
        let invalid = |why| Error::new(Reason::InvalidSpec, format!("mapper.jq is not a valid filter: {why}"));
        Program::compile(filter).map(Self).map_err(invalid)
    }
}

impl MapRunner for Jq {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let files = task.spec.input.files.as_ref();
        let has_columns = files.is_none_or(|files| matches!(files.format, Format::Csv | Format::Parquet));
        map_blocks(task, input, output, || {
            Ok(Running {
                evaluator: Evaluator::new(&self.0, environment(task)?),
                records: RecordLoop::default(),
                columns: has_columns.then_some(ColumnCheck { program: &self.0, checked: None }),
            })
        })
    }
}

/// `$ENV`: what a command would get, less Hadoop's variables.
fn environment(task: &TaskContext) -> Result<impl Iterator<Item = (String, String)>> {
    let own =
        std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    Ok(own.chain(task.literal_env()?).filter(|(name, _)| name != ASSIGNMENT_VARIABLE))
}

struct Running<'p> {
    evaluator: Evaluator<'p>,
    records: RecordLoop,
    /// Set if all records of a source have the same fields.
    columns: Option<ColumnCheck<'p>>,
}

/// jq takes a missing field for null, so a mistyped column would choose no row and still succeed.
struct ColumnCheck<'p> {
    program: &'p Program,
    checked: Option<Origin>,
}

impl ColumnCheck<'_> {
    fn check(&mut self, origin: &Origin, records: Records<'_>, reporter: &Reporter) {
        if self.checked.as_ref() == Some(origin) {
            return;
        }
        self.checked = Some(origin.clone());
        let first = records.iter().next().and_then(|record| str::from_utf8(record.value).ok());
        if let Some(field) = first.and_then(|record| self.program.missing_field(record)) {
            let message = format!(
                "mapper.jq reads the field {field:?}, which is not among the columns that are read, and so is null. If \
                 that is meant, put `// null` after it"
            );
            reporter.warn(&Warning::new("FieldNotFound", message).about(&origin.source));
        }
    }
}

impl BlockMapper for Running<'_> {
    fn map_block(&mut self, origin: &Origin, records: Records<'_>, output: &mut Output<'_>) -> Result<()> {
        let Self { evaluator, records: record_loop, columns } = self;
        let host = Attempt { origin, reporter: output.reporter().clone() };
        mapjob_jq::with_stack(|| {
            if let Some(columns) = columns {
                columns.check(origin, records, &host.reporter);
            }
            record_loop.map_each(origin, records, output, |record, output| {
                let ran = match simdutf8::basic::from_utf8(record.value) {
                    Ok(text) => evaluator.run(text, &host, |line| Ok(output.emit(line)?)),
                    Err(_) => run_malformed(evaluator, record.value, &host, output),
                };
                ran.or_else(|failure| match failure {
                    Failure::BadRecord { error, detail } => Err(Fault::BadRecord { error, detail }),
                    Failure::Cancelled => Ok(host.reporter.check()?),
                    Failure::Emit(fault) => Err(fault),
                })
            })
        })
    }
}

/// jq reads bytes that are not UTF-8 as U+FFFD. So does this, but it writes no result in which text was lost.
#[cold]
fn run_malformed(
    evaluator: &mut Evaluator<'_>,
    record: &[u8],
    host: &Attempt<'_>,
    output: &mut Output<'_>,
) -> Result<(), Failure<Fault>> {
    let message = "a record is not UTF-8, so the filter saw U+FFFD in its text; set `input.files.encoding`";
    host.reporter.warn(&Warning::new("NotUtf8", message).about(&host.origin.source));
    evaluator.run(&mapjob_jq::replace_malformed(record), host, |line| {
        if memchr::memmem::find(line, "\u{FFFD}".as_bytes()).is_some() {
            let error = "the record is not UTF-8; name the file's encoding in `input.files.encoding`";
            return Err(Fault::BadRecord { error, detail: String::new() });
        }
        Ok(output.emit(line)?)
    })
}

struct Attempt<'a> {
    origin: &'a Origin,
    reporter: Reporter,
}

impl Host for Attempt<'_> {
    fn file_name(&self) -> Option<&str> {
        Some(&self.origin.source)
    }

    fn is_cancelled(&self) -> bool {
        self.reporter.check().is_err()
    }

    fn log(&self, text: &str) {
        tracing::info!("jq: {text}");
    }
}
