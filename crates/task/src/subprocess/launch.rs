//! How a command is started: its arguments and its environment.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::Command;

use mapjob_mapper::{Origin, TaskContext};
use mapjob_model::spec::{Mapper, Protocol};
use mapjob_model::task::{ASSIGNMENT_VARIABLE, AttemptId};
use mapjob_model::{Error, Reason, Result, clip_end, clip_start};

use super::end_of_split::{self, EndOfSplit};
use super::exit::Crash;

#[derive(Clone, Default)]
pub(crate) struct Launch {
    pub(crate) words: Vec<OsString>,
    /// `None` takes a variable away.
    variables: Vec<(String, Option<String>)>,
    /// The one source of all that the command is given, if there is just one.
    source: Option<String>,
    /// Set for a Persistent mapper.
    pub(crate) end_of_split: Option<EndOfSplit>,
    /// Whether it is the command of `input.custom`, and not the mapper.
    is_input: bool,
    /// Whether a CR that it prints with no LF after it is part of a line.
    pub(super) is_lone_cr_text: bool,
}

pub(crate) fn command_of(task: &TaskContext) -> Result<(&Mapper, &[String])> {
    let invalid = |message| Err(Error::new(Reason::InvalidSpec, message));
    match &task.stage.mapper {
        Some(Mapper { protocol: Protocol::Native, .. }) => {
            invalid("a mapper with protocol: Native is its own runner; to run it here, give it the job's file")
        }
        Some(mapper @ Mapper { command: Some(words), .. }) if !words.is_empty() => Ok((mapper, words)),
        _ => invalid("mapper.command is missing"),
    }
}

/// Hadoop Streaming's variables, each under its new and its old name.
const TASK_VARIABLES: [[&str; 2]; 5] = [
    ["mapreduce_map_input_file", "map_input_file"],
    ["mapreduce_map_input_start", "map_input_start"],
    ["mapreduce_map_input_length", "map_input_length"],
    ["mapreduce_task_partition", "mapred_task_partition"],
    ["mapreduce_task_attempt_id", "mapred_task_id"],
];

impl Launch {
    /// The command for one attempt, and with `origin` for one source of it.
    pub(crate) fn new(task: &TaskContext, origin: Option<Origin>) -> Result<Self> {
        let AttemptId { split, attempt } = task.attempt;
        let job: String = task.job.uid.chars().filter(char::is_ascii_alphanumeric).take(12).collect();
        let origin = origin.as_ref();
        let values = [
            origin.map(|origin| origin.source.clone()),
            origin.map(|origin| origin.start.to_string()),
            origin.map(|origin| origin.length.to_string()),
            Some(split.to_string()),
            Some(format!("attempt_{job}_{:04}_m_{split:06}_{attempt}", task.job.rerun)),
        ];
        let launch = Self::with(task, command_of(task)?.1.iter().map(OsString::from).collect(), values)?;
        Ok(Self { source: origin.map(|origin| origin.source.clone()), ..launch })
    }

    /// A program that serves many attempts, and so is told of none.
    pub(crate) fn warm(task: &TaskContext, words: Vec<OsString>) -> Result<Self> {
        Self::with(task, words, Default::default())
    }

    pub(crate) fn persistent(task: &TaskContext, end: &EndOfSplit) -> Result<Self> {
        let mut launch = Self::warm(task, command_of(task)?.1.iter().map(OsString::from).collect())?;
        launch.variables.push((end_of_split::VARIABLE.into(), Some(end.token.clone())));
        Ok(Self { end_of_split: Some(end.clone()), ..launch })
    }

    fn with(task: &TaskContext, words: Vec<OsString>, values: [Option<String>; 5]) -> Result<Self> {
        let mut variables: Vec<_> = task.literal_env()?.into_iter().map(|(name, value)| (name, Some(value))).collect();
        for (names, value) in TASK_VARIABLES.into_iter().zip(values) {
            variables.extend(names.map(|name| (name.into(), value.clone())));
        }
        Ok(Self { words, variables, is_lone_cr_text: task.stage.takes.keeps_lone_cr, ..Self::default() })
    }

    /// One call of a custom input's command.
    pub(crate) fn of_input(words: Vec<OsString>, env: Vec<(String, String)>) -> Self {
        let variables = env.into_iter().map(|(name, value)| (name, Some(value))).collect();
        Self { words, variables, is_input: true, is_lone_cr_text: true, ..Self::default() }
    }

    fn subject(&self) -> &'static str {
        if self.is_input { "input.custom.command" } else { "the mapper" }
    }

    /// The command, in a process group of its own, so that all it starts can be ended with it.
    pub(crate) fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).process_group(0);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.env_remove(ASSIGNMENT_VARIABLE);
        command
    }

    pub(crate) fn cannot_start(&self, error: &std::io::Error) -> Error {
        use rustix::io::Errno;
        let program = self.words[0].to_string_lossy();
        let is_passing = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE, Errno::TXTBSY].map(Some);
        let reason = match is_passing.contains(&Errno::from_io_error(error)) {
            true => Reason::IoError,
            false => Reason::MapperNotFound,
        };
        let hint = match Errno::from_io_error(error) {
            Some(Errno::NOENT) if program.contains(' ') => {
                "; no shell runs it, so give each word as an item of its own"
            }
            Some(Errno::NOENT) if std::path::Path::new(&self.words[0]).is_file() => {
                "; the file is there, so check the interpreter on its #! line, and that the line does not end in CR LF"
            }
            Some(Errno::ACCESS | Errno::NOEXEC) => "; make it executable, or put its interpreter in front of it",
            _ => "",
        };
        Error::new(reason, format!("cannot start {} {:?}: {error}{hint}", self.subject(), clip_end(&program, 200)))
    }

    /// A failure of the command, which `did` something.
    pub(crate) fn error(&self, reason: Reason, did: &str) -> Error {
        let reason = if self.is_input && reason == Reason::MapperFailed { Reason::InputFailed } else { reason };
        let error = Error::new(reason, format!("{} {did}", self.subject()));
        match &self.source {
            Some(source) => error.about(clip_start(source, 200)),
            None => error,
        }
    }

    pub(crate) fn failure(&self, crash: &Crash) -> Error {
        let is_grep =
            !self.is_input && self.words[0].as_encoded_bytes().ends_with(b"grep") && crash.status.code() == Some(1);
        let hint = if is_grep { "; grep does that when nothing matches, so use the built-in mapper.grep" } else { "" };
        self.error(Reason::MapperFailed, &format!("{}{hint}", crash.with_stderr()))
    }
}
