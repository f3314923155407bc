use mapjob_model::status::MapJobStatus;
use mapjob_model::task::AttemptId;
use mapjob_model::{Error, Reason};
use serde_json::json;

use super::world::{BASE_MEMORY, World, records};
use crate::{Delay, WorkerId, WorkerState};

const FIRST: AttemptId = AttemptId { split: 0, attempt: 1 };

fn sound(_: AttemptId, _: u64) -> (u32, Option<Reason>) {
    (2, None)
}

fn failing(reason: Reason, when: impl Fn(AttemptId) -> bool) -> impl Fn(AttemptId, u64) -> (u32, Option<Reason>) {
    move |id, _| (1, when(id).then_some(reason))
}

#[test]
fn each_cause_gets_its_own_number_of_attempts() {
    for (cause, pods, verdict) in [
        (Reason::MapperFailed, 3, Reason::MapperFailed),
        (Reason::CorruptInput, 1, Reason::CorruptInput),
        (Reason::Interrupted, 21, Reason::TooManyInterruptions),
    ] {
        let mut world = World::new(1, json!({ "maxAttempts": 3 }), failing(cause, |_| true));
        assert_eq!((world.finish().unwrap_err().reason, world.created.len()), (verdict, pods));
    }
}

#[test]
fn a_changed_input_fails_the_job_whatever_is_allowed() {
    let mut world =
        World::new(9, json!({ "maxFailedSplits": "100%" }), failing(Reason::InputChanged, |id| id.split == 4));
    assert_eq!(world.finish().unwrap_err().reason, Reason::InputChanged);
}

#[test]
fn memory_doubles_up_to_its_limit_and_survives_restarts() {
    let mut world =
        World::new(1, json!({ "maxMemory": "300Mi", "maxAttempts": 2 }), failing(Reason::OOMKilled, |_| true));
    world.faults.crash = 30;
    assert_eq!(world.finish().unwrap_err().reason, Reason::OOMKilled);
    let memory: Vec<_> = world.created.iter().map(|(_, memory)| memory >> 20).collect();
    assert_eq!(memory, [BASE_MEMORY >> 20, 128, 256, 300, 300]);
}

#[test]
fn a_job_whose_every_split_fails_stops_early() {
    for (allowed, most_pods) in [(json!(0), 32), (json!("100%"), 80)] {
        let mut world =
            World::new(10_000, json!({ "maxFailedSplits": allowed }), failing(Reason::MapperFailed, |_| true));
        assert_eq!(world.finish().unwrap_err().reason, Reason::MapperFailed);
        assert!(world.created.len() <= most_pods, "{}", world.created.len());
    }
}

#[test]
fn a_job_whose_first_splits_or_first_attempts_all_fail_goes_on() {
    let mut world =
        World::new(100, json!({ "maxFailedSplits": "50%" }), failing(Reason::CorruptInput, |id| id.split < 40));
    world.finish().unwrap();
    assert_eq!(world.ledger.len(), 60);
    World::new(100, json!({}), failing(Reason::MapperFailed, |id| id.attempt < 4)).finish().unwrap();
}

#[test]
fn status_stays_small_when_every_second_of_100_000_splits_fails_with_a_long_message() {
    let limits = json!({ "parallelism": 500, "maxFailedSplits": "50%" });
    let mut world = World::new(100_000, limits, failing(Reason::CorruptInput, |id| id.split % 2 == 1));
    world.finish().unwrap();
    let mut shown = MapJobStatus::default();
    world.job.report(&mut shown, world.now);
    assert_eq!((shown.splits.succeeded, shown.splits.failed), (50_000, 50_000));
    assert!(serde_json::to_vec(&shown).unwrap().len() < 16 << 10);
    assert!(world.pods.len() < 2500, "{} pods are left", world.pods.len());
}

#[test]
fn pods_that_finish_and_are_deleted_while_the_operator_is_down_count_once() {
    let mut world = World::new(32, json!({ "splitsPerPod": 2 }), sound);
    world.run_for(1);
    (0..10).for_each(|_| world.work());
    for key in world.pods.keys().copied().collect::<Vec<_>>() {
        world.remove_pod(key);
    }
    world.restart();
    world.finish().unwrap();
    assert_eq!((world.created.len(), world.needless), (16, 0));
    assert_eq!(world.job.checkpoint().counters.input_records, (0..32).map(records).sum::<u64>());
}

#[test]
fn watch_events_that_come_30_seconds_late_start_no_split_again() {
    let mut world = World::new(30, json!({}), sound);
    world.faults.watch_lag = 30;
    world.finish().unwrap();
    assert_eq!((world.created.len(), world.most_active), (30, 8));
}

#[test]
fn a_quota_is_waited_for_and_named_and_spends_no_attempt() {
    let mut world = World::new(60, json!({ "parallelism": 50, "maxAttempts": 1 }), sound);
    world.quota = 2;
    world.run_for(3);
    for _ in 0..30 {
        world.second();
        assert!(
            matches!(world.job.delay(world.now), Some(Delay::Stalled(error)) if error.reason == Reason::QuotaExceeded)
        );
    }
    world.finish().unwrap();
    assert!(
        world.created.iter().all(|(attempts, _)| attempts[0].attempt == 1)
            && world.job.checkpoint().failures.is_empty()
    );
}

#[test]
fn finished_pods_go_in_batches_that_follow_parallelism_and_the_rest_at_a_lull() {
    for (parallelism, gathered, batch) in [(2, 16, 16), (50, 100, 25)] {
        let fate = |id: AttemptId, _| (if id.split == 1010 { u32::MAX } else { 2 }, None);
        let mut world = World::new(1011, json!({ "parallelism": parallelism }), fate);
        for _ in 0..1100 {
            world.second();
            assert!(world.pods.len() <= gathered + 3 * parallelism, "{} pods", world.pods.len());
        }
        assert_eq!(world.deletions, [vec![batch; 1010 / batch], vec![1010 % batch]].concat());
        assert_eq!(world.pods.len(), 1);
    }
}

#[test]
fn no_pod_waits_for_a_batch_once_a_quota_has_been_met() {
    let mut world = World::new(60, json!({ "parallelism": 4 }), sound);
    (world.quota, world.quota_counts_finished) = (12, true);
    world.run_for(35);
    assert_eq!((world.job.verdict(), world.created.len()), (Some(&Ok(())), 60));
}

#[test]
fn no_pod_that_holds_a_disk_waits_for_a_batch() {
    let mut world = World::new(100, json!({ "parallelism": 4, "holdsADisk": true }), sound);
    world.run_for(20);
    assert!(world.created.len() > 30 && world.pods.len() <= 12, "{} pods", world.pods.len());
}

#[test]
fn a_job_whose_pods_cannot_be_deleted_says_so_and_goes_on_without_batches() {
    let mut world = World::new(600, json!({}), sound);
    world.largest_deletion = 0;
    world.run_for(200);
    assert!(world.pods.len() < 250, "{} pods", world.pods.len());
    assert_eq!(world.job.delay(world.now), Some(Delay::Stalled(Error::new(Reason::PodRejected, "forbidden"))));
    world.largest_deletion = 1;
    world.finish().unwrap();
}

#[test]
fn a_straggler_gets_one_backup_only_with_speculation() {
    for (speculation, pods) in [(true, 5), (false, 4)] {
        let fate = |id, _| (if id == FIRST { 300 } else { 2 }, None);
        let mut world = World::new(4, json!({ "speculation": speculation }), fate);
        world.finish().unwrap();
        assert_eq!((world.created.len(), world.ledger[&0].attempt), (pods, pods as u32 - 3));
    }
}

#[test]
fn a_lost_pod_of_several_splits_costs_only_the_split_in_hand() {
    let lost = AttemptId { split: 2, attempt: 1 };
    let mut world = World::new(
        5,
        json!({ "splitsPerPod": 5, "parallelism": 1 }),
        failing(Reason::Interrupted, move |id| id == lost),
    );
    world.finish().unwrap();
    let again: Vec<_> = world.created[1].0.iter().map(|id| (id.split, id.attempt)).collect();
    assert_eq!(again, [(2, 2), (3, 1), (4, 1)]);
}

#[test]
fn splits_per_pod_leaves_no_slot_unused() {
    for (total, sizes) in [(4, [1; 4]), (5, [2, 1, 1, 1]), (30, [8, 8, 7, 7]), (40, [10; 4])] {
        let mut world = World::new(total, json!({ "splitsPerPod": 10, "parallelism": 4 }), sound);
        world.finish().unwrap();
        assert_eq!(world.created.iter().map(|(attempts, _)| attempts.len()).collect::<Vec<_>>(), sizes);
    }
}

#[test]
fn suspending_and_lowering_parallelism_stop_pods_at_no_cost() {
    let mut world = World::new(8, json!({ "maxAttempts": 1 }), |_, _| (50, None));
    for (limits, active) in [(json!({}), 8), (json!({ "parallelism": 3 }), 3), (json!({ "suspend": true }), 0)] {
        world.respecify(limits);
        world.run_for(5);
        assert_eq!(world.active(), active);
    }
    world.respecify(json!({ "maxAttempts": 1 }));
    world.finish().unwrap();
    assert!(world.job.checkpoint().failures.is_empty());
}

#[test]
fn a_pod_that_falls_silent_is_replaced_once_if_it_is_the_heartbeats_that_broke() {
    let mut world = World::new(1, json!({ "progressTimeout": "10s" }), |_, _| (200, None));
    world.run_for(5);
    world.heartbeats = false;
    world.finish().unwrap();
    assert_eq!(world.created.len(), 2);
}

#[test]
fn a_gated_pod_is_left_to_wait_and_an_unschedulable_one_stalls() {
    let unschedulable = Error::new(Reason::Unschedulable, "no node");
    for (state, stalled) in [(WorkerState::Queued, false), (WorkerState::Blocked(unschedulable), true)] {
        let mut world = World::new(1, json!({ "progressTimeout": "1s" }), |_, _| (u32::MAX, None));
        world.second();
        world.change_pod(WorkerId { first: FIRST }, |pod| pod.state = state);
        world.run_for(3600);
        assert_eq!(matches!(world.job.delay(world.now).unwrap(), Delay::Stalled(_)), stalled);
        assert_eq!(world.created.len(), 1);
    }
}

#[test]
fn the_time_of_a_stall_is_kept_out_of_the_eta() {
    let eta_after = |stall| {
        let (mut world, mut status) = (World::new(100, json!({ "parallelism": 1 }), sound), MapJobStatus::default());
        for pause in [0, stall] {
            world.run_for(10);
            world.now += std::time::Duration::from_secs(pause);
            world.job.forget_pace();
            world.job.report(&mut status, world.now);
        }
        world.run_for(60);
        world.job.report(&mut status, world.now);
        status.eta.unwrap()
    };
    assert_eq!(eta_after(20), eta_after(0));
}
