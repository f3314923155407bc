//! Composes a job's status: its phase, its conditions, and a size that stays bounded.

use std::time::Duration;

use jiff::Timestamp;
use mapjob_model::status::{
    Condition, MapJobStatus, Phase, SplitCounts, THROTTLED, WAITING_FOR_INPUT, WAITING_FOR_TRANSACTION,
};
use mapjob_model::{Error, Reason, Result, SplitState, abridge};
use mapjob_scheduler::Delay;

pub const PLANNED: &str = "Planned";
pub const RECONCILING: &str = "Reconciling";
pub const STALLED: &str = "Stalled";
pub const SUSPENDED: &str = "Suspended";
pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";

/// How long planning may wait for a transaction before the job counts as stalled.
const ORDINARY_WAIT: Duration = Duration::from_secs(60);
pub const MAPPER_NOT_APPLIED: &str = "MapperNotApplied";
const CLOSING: &str = "ClosingOutput";

/// Well under the promised 16 KiB, which must also hold for a client that indents it.
const BUDGET: usize = 11 << 10;

pub fn holds(status: &MapJobStatus, kind: &str) -> bool {
    status.conditions.iter().any(|condition| condition.kind == kind && condition.status == "True")
}

/// The generation of the spec that the status describes.
pub fn generation(status: &MapJobStatus) -> i64 {
    status.conditions.iter().filter_map(|condition| condition.observed_generation).max().unwrap_or(0)
}

/// Marks a status as that of a generation, and adds what kstatus reads. A job that an earlier release ended gets both too.
pub fn stamp(status: &mut MapJobStatus, generation: i64, now: Timestamp) {
    let since = status.completion_time.unwrap_or(now);
    if let (Phase::Failed, Some(reason)) = (status.phase, status.reason.clone()) {
        set(status, STALLED, true, &reason, "the job has failed", since);
    }
    // Waiting for room is the normal state of a cluster that scales up, and must not fail a rollout.
    let awaits_room = [Reason::Unschedulable, Reason::QuotaExceeded]
        .map(|reason| Some(reason.name()))
        .contains(&status.reason.as_deref());
    let advances = matches!(status.phase, Phase::Planning | Phase::Running) && (awaits_room || !holds(status, STALLED));
    set(status, RECONCILING, advances, &format!("{:?}", status.phase), "", since);
    // Of these two, kstatus goes by the first that holds.
    if let [Some(stalled), Some(reconciling)] =
        [STALLED, RECONCILING].map(|kind| status.conditions.iter().position(|one| one.kind == kind))
        && stalled < reconciling
    {
        status.conditions.swap(stalled, reconciling);
    }
    status.observed_generation = Some(generation);
    // `kubectl wait` ignores a condition that describes an older generation.
    for condition in &mut status.conditions {
        condition.observed_generation = Some(generation);
    }
}

pub fn starting(rerun: u32, now: Timestamp) -> MapJobStatus {
    let mut status = MapJobStatus { observed_rerun: rerun, start_time: Some(whole(now)), ..MapJobStatus::default() };
    set(&mut status, PLANNED, false, "Planning", "", now);
    status
}

pub fn planned(status: &mut MapJobStatus, summary: &str, now: Timestamp) {
    set(status, PLANNED, true, PLANNED, summary, now);
}

/// Describes a job that waits for those of `after`.
pub fn waiting(status: &mut MapJobStatus, suspend: bool, delay: Delay, now: Timestamp) {
    set(status, PLANNED, false, WAITING_FOR_INPUT, "", now);
    under_way(status, suspend, Some(delay), now);
}

/// If the job has waited for those of `after`, its deadline counts from here.
pub fn end_wait(status: &mut MapJobStatus, now: Timestamp) {
    if status.conditions.iter().any(|one| one.kind == PLANNED && one.reason == WAITING_FOR_INPUT) {
        set(status, PLANNED, false, "Planning", "", now);
        under_way(status, holds(status, SUSPENDED), None, now);
        status.start_time = Some(whole(now));
    }
}

/// Describes a job that has not ended.
pub fn under_way(status: &mut MapJobStatus, suspend: bool, delay: Option<Delay>, now: Timestamp) {
    if suspend {
        set(status, SUSPENDED, true, SUSPENDED, "the job is suspended", now);
    } else if holds(status, SUSPENDED) {
        set(status, SUSPENDED, false, "Resumed", "the job was resumed", now);
        // As in a batch/v1 Job, the deadline counts from here.
        status.start_time = Some(whole(now));
    }
    status.phase = match (suspend, holds(status, PLANNED)) {
        (true, _) => Phase::Suspended,
        (false, true) => Phase::Running,
        (false, false) => Phase::Planning,
    };
    let stalled = match &delay {
        Some(Delay::Stalled(_) | Delay::Blocked(_)) => true,
        // Nothing bounds this wait, though it is mostly over in a moment.
        Some(Delay::Input(wait)) if wait.reason.starts_with(WAITING_FOR_TRANSACTION) => {
            status.start_time.is_some_and(|start| now >= start + ORDINARY_WAIT)
        }
        _ => false,
    };
    let why = delay.map(explain);
    let (reason, message) =
        why.as_ref().map_or(("Advancing", ""), |(reason, message)| (reason.as_str(), message.as_str()));
    // `kubectl get` shows which one it is after the colon, and a condition keeps to the fixed word.
    set(status, STALLED, stalled, reason.split(':').next().unwrap_or(reason), message, now);
    (status.reason, status.message) = why.unzip();
    if stalled {
        status.eta = None;
    }
}

/// Describes a job that has failed, and whose output is not closed yet.
pub fn failing(status: &mut MapJobStatus, error: &Error, now: Timestamp) {
    stop_running(status);
    set(status, STALLED, false, CLOSING, "", now);
    status.reason = Some(CLOSING.into());
    status.message = Some(abridge(&format!("the job fails once its output is closed: {error}"), 1400));
}

fn stop_running(status: &mut MapJobStatus) {
    status.mapper_change_waits = false;
    status.active.clear();
    let [running, pending] = [SplitState::Running, SplitState::Pending].map(|state| state.symbol().to_string());
    status.split_map = status.split_map.take().map(|map| map.replace(&running, &pending));
    status.splits.pending += std::mem::take(&mut status.splits.running);
    status.eta = None;
}

pub fn ended(status: &mut MapJobStatus, verdict: &Result<()>, now: Timestamp) {
    status.conditions.retain(|condition| condition.kind != SUSPENDED);
    set(status, STALLED, false, "Ended", "", now);
    stop_running(status);
    status.completion_time = Some(whole(now));
    match verdict {
        Ok(()) => {
            let SplitCounts { total, succeeded, failed, .. } = status.splits;
            let gaps =
                if failed > 0 { format!("; {failed} failed, and are listed in failedSplits") } else { String::new() };
            (status.phase, status.reason, status.message) = (Phase::Succeeded, None, None);
            set(
                status,
                COMPLETE,
                true,
                "Succeeded",
                &format!("{succeeded} of {total} splits are committed{gaps}"),
                now,
            );
        }
        Err(error) => {
            let message = advise(error);
            set(status, FAILED, true, error.reason.name(), &message, now);
            (status.phase, status.reason, status.message) =
                (Phase::Failed, Some(error.reason.name().into()), Some(message));
        }
    }
}

/// Adds to the status of a job that has succeeded why it read nothing.
pub fn idle(status: &mut MapJobStatus, reason: Option<&str>, message: &str, now: Timestamp) {
    set(status, COMPLETE, true, reason.unwrap_or("Succeeded"), message, now);
    (status.reason, status.message) = (reason.map(Into::into), Some(message.into()));
}

/// Says of a job that has succeeded whether its spec now has a mapper that did not make the output.
pub fn follow_mapper(status: &mut MapJobStatus, is_changed: bool, now: Timestamp) {
    if is_changed {
        let message = "the job succeeded with another mapper, and maps no committed split again; delete it, and apply it \
                       again with `output.ifExists: Replace`";
        set(status, STALLED, true, MAPPER_NOT_APPLIED, message, now);
        status.reason = Some(MAPPER_NOT_APPLIED.into());
        status.message = Some(message.into());
    } else if status.reason.take_if(|reason| reason == MAPPER_NOT_APPLIED).is_some() {
        set(status, STALLED, false, "Ended", "", now);
        status.message = None;
    }
}

/// When `activeDeadlineSeconds` runs out. The clock stands still while the job is suspended.
pub fn deadline(status: &MapJobStatus, seconds: Option<u32>) -> Option<Timestamp> {
    // `start_time` was rounded down, and a deadline must not come early.
    Some(status.start_time? + Duration::from_secs(u64::from(seconds?) + 1)).filter(|_| !holds(status, SUSPENDED))
}

/// Drops detail, the least useful first, until the status is within its budget.
pub fn fit(status: &mut MapJobStatus) {
    while stored_size(status) > BUDGET {
        if status.failures.len() > 3 || status.active.is_empty() && status.failures.len() > 1 {
            status.failures.remove(0);
        } else if status.active.pop().is_none() {
            let messages = status.failures.iter_mut().map(|failure| &mut failure.message);
            let conditions = status.conditions.iter_mut().map(|condition| &mut condition.message);
            for message in messages.chain(conditions).chain(&mut status.message) {
                *message = abridge(message, 200);
            }
            break;
        }
    }
}

/// The API server writes `<`, `>` and `&` as six bytes each.
fn stored_size(status: &MapJobStatus) -> usize {
    let json = serde_json::to_vec(status).unwrap_or_default();
    json.len() + 5 * json.iter().filter(|byte| b"<>&".contains(byte)).count()
}

/// The reason and the message of a delay.
fn explain(delay: Delay) -> (String, String) {
    let (reason, message) = match delay {
        Delay::Input(wait) | Delay::Blocked(wait) => return (wait.reason, wait.message),
        Delay::Stalled(error) => (error.reason.name(), advise(&error)),
        Delay::Planning => (
            "StillPlanning",
            "planning takes long: the input is large, or a store or database is slow to answer".into(),
        ),
        Delay::Queued => ("SchedulingGated", "the pods wait for a queue, such as Kueue, to admit them".into()),
        Delay::SlowStart(pod) => ("PodStarting", format!("pod {pod} has been starting for over a minute")),
        Delay::Throttled(message) => (THROTTLED, message),
        Delay::BackOff(last) => {
            ("BackOff", format!("waiting to retry; split {} last failed with {}", last.split, last.reason))
        }
    };
    (reason.into(), message)
}

/// The engine's messages already say what to do. Those that come from Kubernetes do not.
fn advise(Error { reason, message }: &Error) -> String {
    use Reason::*;
    let message = abridge(message.trim_end(), 1400);
    match reason {
        Unschedulable if message.contains("persistentvolumeclaim") && message.contains("not found") => {
            format!("{message} Create the claim, or delete the job and correct its name.")
        }
        OOMKilled | PodFailed | TooManyInterruptions | ImagePullFailed | Unschedulable | QuotaExceeded
        | PodRejected | DeadlineExceeded | SnapshotLost | HeartbeatsMissing | OutageTimeout => {
            Error::new(*reason, message).with_fix().message
        }
        _ => message,
    }
}

fn set(status: &mut MapJobStatus, kind: &str, holds: bool, reason: &str, message: &str, now: Timestamp) {
    set_condition(&mut status.conditions, kind, holds, reason, message, now);
}

pub fn set_condition(
    conditions: &mut Vec<Condition>,
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
    now: Timestamp,
) {
    let mut new = Condition {
        kind: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason: reason.into(),
        message: message.into(),
        last_transition_time: whole(now),
        observed_generation: None,
    };
    match conditions.iter_mut().find(|old| old.kind == kind) {
        Some(old) => {
            if old.status == new.status {
                new.last_transition_time = old.last_transition_time;
            }
            *old = new;
        }
        None => conditions.push(new),
    }
}

/// Kubernetes keeps times to the second.
fn whole(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use mapjob_model::Counters;
    use mapjob_model::status::{ActiveAttempt, Failure};

    use super::*;

    #[test]
    fn the_worst_messages_and_counters_leave_status_under_16_kib() {
        for filler in ["x", "<", "\u{1}", "é"] {
            let text = |bytes: usize| filler.repeat(bytes / filler.len());
            let mut status = starting(0, Timestamp::UNIX_EPOCH);
            for index in 0..Counters::MAX_USER {
                status.counters.increment(&format!("{index:050}"), &"n".repeat(50), i64::MIN);
            }
            status.failures = vec![Failure { message: text(1000), input: text(300), ..Failure::default() }; 8];
            ended(&mut status, &Err(Error::new(Reason::MapperFailed, text(9000))), Timestamp::UNIX_EPOCH);
            status.active = vec![ActiveAttempt { status: Some(text(200)), ..ActiveAttempt::default() }; 8];
            status.failed_splits = vec![999_999; mapjob_scheduler::StatusLimits::STORED.failed_splits];
            status.split_map = Some(">".repeat(300));
            fit(&mut status);
            assert!(stored_size(&status) < 16 << 10, "{filler}: {}", stored_size(&status));
            assert!(!status.failures.is_empty());
        }
    }

    #[test]
    fn kstatus_finds_reconciling_first_only_while_a_stalled_job_waits_for_room() {
        for (reason, first) in [(Reason::Unschedulable, RECONCILING), (Reason::ImagePullFailed, STALLED)] {
            let now = Timestamp::UNIX_EPOCH;
            let mut status = starting(0, now);
            under_way(&mut status, false, Some(Delay::Stalled(Error::new(reason, ""))), now);
            stamp(&mut status, 1, now);
            assert_eq!(status.conditions.iter().find(|one| one.status == "True").unwrap().kind, first);
            assert!(holds(&status, STALLED));
        }
    }

    #[test]
    fn a_job_that_waits_long_for_a_transaction_is_stalled() {
        let mut status = starting(0, Timestamp::UNIX_EPOCH);
        for (second, is_stalled) in [(5, false), (60, true)] {
            let wait = Delay::Input(mapjob_model::Warning::new("WaitingForTransaction:7", ""));
            under_way(&mut status, false, Some(wait), Timestamp::from_second(second).unwrap());
            assert_eq!(holds(&status, STALLED), is_stalled);
        }
    }

    #[test]
    fn the_deadline_waits_for_a_suspended_job_and_restarts_with_it() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let mut status = starting(0, at(100));
        under_way(&mut status, true, None, at(105));
        assert_eq!(deadline(&status, Some(10)), None);
        under_way(&mut status, false, None, at(500));
        assert_eq!(deadline(&status, Some(10)), Some(at(511)));
    }
}
