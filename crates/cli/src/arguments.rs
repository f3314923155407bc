//! The command line. Doc comments here are the `--help` text.

use std::path::PathBuf;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum, ValueHint, value_parser};

/// Runs a program over every record of an S3 prefix or a database table, on this machine or on Kubernetes.
#[derive(Parser)]
#[command(name = "mapjob", version)]
#[command(after_help = "Exit codes: 0 succeeded, 1 failed, 2 wrong spec or command line.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// The form of the output
    #[arg(short, long, global = true, value_name = "FORM", help_heading = "Output")]
    output: Option<Form>,
    /// The same as `-o json`
    #[arg(long, global = true, help_heading = "Output")]
    json: bool,
    #[command(flatten)]
    pub target: Target,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Form {
    Text,
    Json,
}

#[derive(Args, Default)]
#[command(next_help_heading = "Cluster")]
pub struct Target {
    /// The namespace; the default is the context's
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file, in place of $KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Write a commented starter job
    Init {
        /// A new file to write; the default is stdout
        file: Option<PathBuf>,
        /// Start from a Python function
        #[arg(long)]
        python: bool,
    },
    /// Show a job's splits, with their sizes and skew, or what an incremental job would take next; nothing runs
    Plan(JobFile),
    /// Run a job, or the MapJobs of a file in turn, on this machine's cores
    Run {
        #[command(flatten)]
        job: JobFile,
        /// Replay this split alone and print its output; nothing is committed
        #[arg(long, value_name = "N")]
        split: Option<u32>,
        /// Print the output for the first N records; nothing is committed
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
        limit: Option<u64>,
    },
    /// Map a sample, and print a `schema` for the output that holds it; nothing is committed
    Infer {
        #[command(flatten)]
        job: JobFile,
        /// Map the first N records [default: 10000, or 20 with mapper.http, a journal or a rateLimit]
        #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..))]
        limit: Option<u64>,
    },
    #[command(flatten)]
    Cluster(ClusterCommand),
    /// Print the JSON Schema of a job's file, for editors
    Schema,
    /// Print a completion script
    Completions { shell: Shell },
    /// Answers kubectl's completion requests.
    #[command(name = "__complete", hide = true, disable_help_flag = true)]
    Complete {
        #[arg(last = true)]
        words: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Check the jobs and CronMapJobs of a file, and apply them to the cluster with any other objects in it
    Submit {
        #[arg(value_name = "JOB.yaml", value_hint = ValueHint::FilePath)]
        file: PathBuf,
        /// Watch each job until it ends, and exit with the code of the first that has failed
        #[arg(long)]
        wait: bool,
    },
    /// Follow a job until it ends, and exit with its code
    Watch { name: String },
    /// Show a job's counters, split times and failures, with what to do next; or a CronMapJob's latest runs
    Describe { name: String },
    /// Print the logs of a job's pods, and what is recorded of failed attempts whose pods are gone
    Logs {
        name: String,
        #[command(flatten)]
        filter: LogFilter,
    },
    /// Raise `rerun`: run a job's uncommitted splits again, with its current mapper
    Retry {
        name: String,
        /// Set mapper.image, or a custom input's, first
        #[arg(long)]
        image: Option<String>,
        /// Set the mapper's memory limit first, such as 2Gi
        #[arg(long, value_name = "SIZE")]
        memory: Option<String>,
        /// Watch the job until it ends, and exit with its code
        #[arg(long)]
        wait: bool,
    },
    /// Start a job from a CronMapJob now, for the present or for another time
    Trigger {
        #[arg(value_name = "NAME")]
        cron: String,
        /// Give this one job `ifExists: Replace`: remove what earlier runs wrote, and map all of the input again
        #[arg(long)]
        start_over: bool,
        /// Start over even if that removes output whose input is gone (`onMissingInput: Ignore`)
        #[arg(long, requires = "start_over")]
        force: bool,
        /// Fill {time:...} in with this time: 2026-03-01, 2026-03-01T02:30 in the schedule's zone, or RFC 3339
        #[arg(long)]
        time: Option<String>,
        /// Watch the job until it ends, and exit with its code
        #[arg(long)]
        wait: bool,
    },
    /// Stop a job's pods, or a CronMapJob's schedule; committed splits stay committed
    Suspend { name: String },
    /// Let a suspended job or CronMapJob go on
    Resume { name: String },
}

#[derive(Args)]
pub struct JobFile {
    #[arg(value_name = "JOB.yaml", value_hint = ValueHint::FilePath)]
    pub file: PathBuf,
    /// Take the job of this name, from a file that holds several
    #[arg(long = "job", value_name = "NAME")]
    pub name: Option<String>,
    /// Fill a CronMapJob's {time:...} in with this time: 2026-03-01, 2026-03-01T02:30 in its zone, or RFC 3339
    #[arg(long)]
    pub time: Option<String>,
    /// Stand in for a Secret: a file of KEY=VALUE lines, or a folder with a file for each key
    #[arg(long = "secret", value_name = "NAME=ENVFILE", value_parser = name_and_path)]
    pub secrets: Vec<(String, PathBuf)>,
    /// Stand in for a PersistentVolumeClaim: the folder that volume://CLAIM/ reads
    #[arg(long = "volume", value_name = "CLAIM=DIR", value_parser = claim_and_folder)]
    pub volumes: Vec<(String, PathBuf)>,
}

#[derive(Args)]
pub struct LogFilter {
    /// Only the attempts at this split
    #[arg(long, value_name = "N")]
    pub split: Option<u32>,
    /// Only failed attempts
    #[arg(long)]
    pub failed: bool,
    /// Only the last N lines of each pod
    #[arg(long, value_name = "N")]
    pub tail: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Shell {
    Bash,
    Zsh,
    Fish,
    Powershell,
    /// The program kubectl_complete-mapjob, through which kubectl completes `kubectl mapjob` in any shell
    Kubectl,
}

fn name_and_path(text: &str) -> Result<(String, PathBuf), String> {
    let (name, path) = text.split_once('=').ok_or("write it as NAME=ENVFILE, such as s3=s3.env")?;
    Ok((name.into(), path.into()))
}

fn claim_and_folder(text: &str) -> Result<(String, PathBuf), String> {
    name_and_path(text).map_err(|_| "write it as CLAIM=DIR, such as scans=./scans".into())
}

impl Arguments {
    /// Exits with clap's message if the command line is wrong.
    pub fn read() -> Self {
        let as_plugin = std::env::args_os().next().is_some_and(|program| {
            std::path::Path::new(&program).file_stem().is_some_and(|name| name == "kubectl-mapjob")
        });
        let command = Self::command().bin_name(if as_plugin { "kubectl mapjob" } else { "mapjob" });
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }

    pub fn wants_json(&self) -> bool {
        self.json || self.output == Some(Form::Json)
    }
}
