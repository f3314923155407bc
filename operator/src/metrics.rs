//! Prometheus metrics. Every label's values come from a fixed list, so none grows with jobs or tenants.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use mapjob_model::status::{MapJobStatus, Phase, THROTTLED};
use mapjob_model::task::Receipt;
use mapjob_model::{Counters, Reason};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::observe::JobView;
use crate::status::{self, STALLED};

type By<M> = Family<[(&'static str, &'static str); 1], M>;

const PHASES: [(Phase, &str); 5] = [
    (Phase::Planning, "Planning"),
    (Phase::Running, "Running"),
    (Phase::Suspended, "Suspended"),
    (Phase::Succeeded, "Succeeded"),
    (Phase::Failed, "Failed"),
];

pub struct Metrics {
    pub leader: Gauge,
    pub ready: Gauge,
    pub pods_created: Counter,
    pub watch_errors: Counter,
    pub planning_seconds: Histogram,
    pub cron_jobs_created: Counter,
    pub cron_times_missed: Counter,
    schedules: By<Gauge>,
    jobs: By<Gauge>,
    stalled: By<Gauge>,
    splits: By<Gauge>,
    jobs_succeeded: Counter,
    jobs_failed: By<Counter>,
    attempts_failed: By<Counter>,
    split_seconds: Histogram,
    records: By<Counter>,
    bytes: By<Counter>,
    calls: By<Counter>,
    call_seconds: Counter<f64, AtomicU64>,
    throttled: Gauge,
    heartbeats: By<Counter>,
    api_calls: By<Counter>,
    registry: Registry,
}

impl Metrics {
    pub fn new() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let mut registry = Registry::with_prefix("mapjob");
        let to = &mut registry;
        let seconds = || Histogram::new(exponential_buckets(0.25, 2.0, 16));
        let metrics = Self {
            leader: add(to, "leader", "1 on the replica that runs the jobs", Gauge::default()),
            ready: add(to, "ready", "1 once the replica has reached its Lease", Gauge::default()),
            pods_created: add(to, "pods_created", "Pods created", Counter::default()),
            watch_errors: add(to, "watch_errors", "Watches that broke or were refused", Counter::default()),
            planning_seconds: add(to, "planning_seconds", "Time to plan a job", seconds()),
            cron_jobs_created: add(to, "cron_jobs_created", "MapJobs created for a schedule", Counter::default()),
            cron_times_missed: add(
                to,
                "cron_times_missed",
                "Scheduled times passed over for their deadline",
                Counter::default(),
            ),
            schedules: add(to, "schedules", "CronMapJobs by state", By::default()),
            jobs: add(to, "jobs", "MapJobs by phase", By::default()),
            stalled: add(to, "jobs_stalled", "Stalled MapJobs by reason", By::default()),
            splits: add(to, "splits", "Splits of unfinished MapJobs by state", By::default()),
            jobs_succeeded: add(to, "jobs_succeeded", "MapJobs that succeeded", Counter::default()),
            jobs_failed: add(to, "jobs_failed", "MapJobs that failed, by reason", By::default()),
            attempts_failed: add(to, "attempts_failed", "Failed attempts by reason", By::default()),
            split_seconds: add(to, "split_seconds", "Time from an attempt's start to its commit", seconds()),
            records: add(to, "records", "Records of committed splits by kind", By::default()),
            bytes: add(to, "bytes", "Bytes of committed splits by kind", By::default()),
            calls: add(to, "calls", "Requests and reused replies of committed splits by kind", By::default()),
            call_seconds: add(to, "call_seconds", "Time that those requests waited for replies", Counter::default()),
            throttled: add(to, "jobs_throttled", "MapJobs whose service asks for fewer requests", Gauge::default()),
            heartbeats: add(to, "heartbeats", "Heartbeats by result", By::default()),
            api_calls: add(to, "api_calls", "Calls to the API server by result", By::default()),
            registry,
        };
        // `increase` misses the first step of a series that does not start at 0.
        for reason in Reason::ALL {
            metrics.jobs_failed.get_or_create(&[("reason", reason.name())]).inc_by(0);
            metrics.attempts_failed.get_or_create(&[("reason", reason.name())]).inc_by(0);
        }
        metrics.count(&Counters::default());
        for result in ["ok", "throttled", "refused", "failed"] {
            metrics.api_calls.get_or_create(&[("result", result)]).inc_by(0);
        }
        metrics.set_schedules([]);
        metrics
    }

    /// Takes the state of each CronMapJob.
    pub fn set_schedules(&self, states: impl IntoIterator<Item = &'static str>) {
        let states: Vec<_> = states.into_iter().collect();
        for state in ["Succeeding", "Failing", "Suspended"] {
            let count = states.iter().filter(|other| **other == state).count();
            self.schedules.get_or_create(&[("state", state)]).set(count as i64);
        }
    }

    pub fn count_commit(&self, receipt: &Receipt) {
        self.split_seconds.observe(receipt.millis as f64 / 1000.0);
        self.count(&receipt.counters);
    }

    fn count(&self, counters: &Counters) {
        self.call_seconds.inc_by(counters.calls.latency_micros as f64 / 1e6);
        for (family, kind, count) in [
            (&self.calls, "request", counters.calls.requests),
            (&self.calls, "retry", counters.calls.retries),
            (&self.calls, "throttled", counters.calls.throttled),
            (&self.calls, "reused", counters.calls.reused),
            (&self.records, "input", counters.input_records),
            (&self.records, "output", counters.output_records),
            (&self.records, "bad", counters.bad_records),
            (&self.bytes, "input", counters.input_bytes),
            (&self.bytes, "output", counters.output_bytes),
        ] {
            family.get_or_create(&[("kind", kind)]).inc_by(count);
        }
    }

    pub fn count_failed_attempt(&self, reason: &str) {
        self.attempts_failed.get_or_create(&by_reason(Some(reason))).inc();
    }

    pub fn count_ending(&self, status: &MapJobStatus) {
        match status.phase {
            Phase::Failed => self.jobs_failed.get_or_create(&by_reason(status.reason.as_deref())).inc(),
            _ => self.jobs_succeeded.inc(),
        };
    }

    pub fn count_heartbeat(&self, accepted: bool) {
        self.heartbeats.get_or_create(&[("result", if accepted { "accepted" } else { "refused" })]).inc();
    }

    pub fn count_api_call(&self, code: u16) {
        let result = match code {
            200 => "ok",
            429 => "throttled",
            400..500 => "refused",
            _ => "failed",
        };
        self.api_calls.get_or_create(&[("result", result)]).inc();
    }

    pub fn encode(&self, jobs: &[Arc<JobView>]) -> String {
        for (phase, name) in PHASES {
            let count = jobs.iter().filter(|job| job.status.phase == phase).count();
            self.jobs.get_or_create(&[("phase", name)]).set(count as i64);
        }
        let under_way = || jobs.iter().map(|job| &job.status).filter(|status| !status.phase.has_ended());
        self.throttled.set(under_way().filter(|status| status.reason.as_deref() == Some(THROTTLED)).count() as i64);
        let stalled: Vec<_> = under_way().filter(|status| status::holds(status, STALLED)).collect();
        for reason in Reason::ALL.iter().map(|reason| reason.name()) {
            let count = stalled.iter().filter(|status| status.reason.as_deref() == Some(reason)).count();
            self.stalled.get_or_create(&[("reason", reason)]).set(count as i64);
        }
        for (index, state) in ["pending", "running", "succeeded", "failed"].into_iter().enumerate() {
            let counts = under_way().map(|status| status.splits);
            let sum = counts.map(|of| i64::from([of.pending, of.running, of.succeeded, of.failed][index])).sum();
            self.splits.get_or_create(&[("state", state)]).set(sum);
        }
        let mut text = String::new();
        prometheus_client::encoding::text::encode(&mut text, &self.registry).expect("a String takes any text");
        text
    }
}

fn by_reason(reason: Option<&str>) -> [(&'static str, &'static str); 1] {
    [("reason", reason.and_then(Reason::from_name).map_or("Other", Reason::name))]
}
