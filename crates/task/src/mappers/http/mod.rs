//! `mapper.http`: each record, or each batch of them, is one request to a service.
//!
//! The attempt's thread runs the filters and writes the output ([`session`]). One more thread does all network work of
//! the process ([`dispatcher`]), and puts each reply into the journal as it arrives.

mod answers;
mod batch;
mod blanks;
mod body;
mod connections;
mod credentials;
mod dispatcher;
mod exchange;
mod filters;
mod health;
mod meaning;
mod notice;
mod numbering;
mod pairing;
mod paths;
mod reply;
mod reply_check;
mod saved_calls;
mod service;
mod session;
mod suspects;
mod target;
mod tls;
mod unescaped;
mod unseen_fields;
mod variables;

use std::sync::{Arc, OnceLock};

use mapjob_mapper::{Input, MapRunner, Output, TaskContext};
use mapjob_model::spec::Http;
use mapjob_model::{Result, Secrets};

use self::filters::Programs;
use self::service::Service;
use self::session::Session;
use self::target::Target;
use super::built::{Built, Traits};

struct HttpRunner {
    programs: Arc<Programs>,
    secrets: Secrets,
    /// Made by the first attempt. Its connections serve the later ones.
    service: OnceLock<Result<Arc<Service>>>,
}

pub(super) fn build(http: &Http, secrets: &Secrets) -> Result<Built> {
    Target::new(http)?;
    let programs = Arc::new(Programs::compile(http)?);
    let gives_raw_text = programs.result.calls_raw();
    let runner = HttpRunner { programs, secrets: secrets.clone(), service: OnceLock::new() };
    Ok(Built::filtering(runner, gives_raw_text).with(Traits {
        needs_keys: true,
        is_throttled: true,
        ..Traits::default()
    }))
}

impl MapRunner for HttpRunner {
    fn run(&self, task: &TaskContext, input: &mut Input, output: &mut Output<'_>) -> Result<()> {
        let service = self.service.get_or_init(|| Service::new(&task.stage, &task.job, &self.secrets).map(Arc::new));
        let service = service.clone()?;
        let meter = input.take_meter();
        mapjob_jq::with_stack(|| {
            let mut session = Session::new(task, &service, &self.programs, meter, output)?;
            session.read(input)?;
            session.finish()
        })
    }

    /// Finds a header with no value, a proxy of an unknown kind or an unreadable certificate. It sends nothing.
    fn check_on_host(&self, task: &TaskContext) -> Result<()> {
        Service::new(&task.stage, &task.job, &self.secrets).map(drop)
    }
}
