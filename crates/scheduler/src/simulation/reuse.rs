//! One scenario for each promise that reused pods keep.

use mapjob_model::Reason;
use mapjob_model::task::AttemptId;
use serde_json::{Value, json};

use super::world::{BASE_MEMORY, World};

fn reusing(total: u32, mut limits: Value, fate: impl Fn(AttemptId, u64) -> (u32, Option<Reason>) + 'static) -> World {
    limits["reusePods"] = true.into();
    limits.as_object_mut().unwrap().entry("parallelism").or_insert(4.into());
    World::new(total, limits, fate)
}

fn sound(_: AttemptId, _: u64) -> (u32, Option<Reason>) {
    (2, None)
}

#[test]
fn a_few_pods_run_all_splits_and_none_waits_behind_a_slow_one() {
    let mut world = reusing(200, json!({}), |id, _| (if id.split == 1 { 100 } else { 1 }, None));
    world.run_for(90);
    assert_eq!((world.ledger.len(), world.active()), (199, 1));
    world.finish().unwrap();
    assert_eq!((world.created.len(), world.begun.len()), (4, 200));
}

#[test]
fn a_job_of_no_splits_starts_no_pod() {
    let mut world = reusing(0, json!({}), sound);
    assert_eq!((world.finish(), world.created.len()), (Ok(()), 0));
}

#[test]
fn a_new_operator_starts_no_split_that_is_under_way() {
    let mut world = reusing(60, json!({}), |id, _| (1 + id.split % 7, None));
    world.faults.crash = 30;
    world.finish().unwrap();
    assert_eq!((world.created.len(), world.begun.len()), (4, 60));
}

#[test]
fn a_failure_counts_against_the_split_in_hand_also_while_no_operator_runs() {
    let mut world = reusing(20, json!({ "maxAttempts": 3, "maxFailedSplits": 1 }), |id, _| {
        (2, (id.split == 9).then_some(Reason::MapperFailed))
    });
    world.faults.crash = 40;
    world.finish().unwrap();
    let failures = world.job.checkpoint().failures;
    assert_eq!(
        failures.iter().map(|failure| (failure.split, failure.attempt)).collect::<Vec<_>>(),
        [(9, 1), (9, 2), (9, 3)]
    );
    assert_eq!(world.ledger.len(), 19);
}

#[test]
fn only_the_split_that_needs_more_memory_gets_a_pod_with_more() {
    let mut world = reusing(40, json!({ "maxMemory": "1Gi", "maxAttempts": 1 }), |id, memory| {
        (2, (id.split == 9 && memory < 4 * BASE_MEMORY).then_some(Reason::OOMKilled))
    });
    world.finish().unwrap();
    let raised = world.created.iter().filter(|(_, memory)| *memory > BASE_MEMORY);
    assert_eq!(
        raised.map(|(attempts, memory)| (attempts[0].split, memory >> 20)).collect::<Vec<_>>(),
        [(9, 128), (9, 256)]
    );
    assert_eq!(world.created.len(), 6);
}

#[test]
fn a_split_runs_in_a_pod_that_was_placed_for_its_location() {
    let in_two_runs = |split: u16| 1 + split / 300;
    let interleaved = |split: u16| split % 3;
    for location in [in_two_runs, interleaved] {
        let mut world = reusing(600, json!({}), sound);
        world.locations = (0..600).map(location).collect();
        world.restart();
        world.finish().unwrap();
        let of = |split: u32| world.locations[split as usize];
        assert!(world.begun.iter().all(|(id, pod)| [0, of(pod.first.split)].contains(&of(id.split))));
        assert!(world.created.len() <= 12, "{} pods", world.created.len());
    }
}

#[test]
fn a_straggler_gets_a_backup() {
    let straggler = AttemptId { split: 7, attempt: 1 };
    let mut world =
        reusing(20, json!({ "speculation": true }), move |id, _| (if id == straggler { 900 } else { 2 }, None));
    world.run_for(60);
    assert_eq!((world.job.verdict(), world.ledger[&7].attempt, world.created.len()), (Some(&Ok(())), 2, 5));
}

#[test]
fn only_an_edit_of_what_pods_are_started_with_replaces_them() {
    let mut world = reusing(100, json!({}), sound);
    for (limits, pods) in [(json!({ "maxAttempts": 9 }), 4), (json!({ "progressTimeout": "1h" }), 8)] {
        world.run_for(5);
        let mut limits = limits;
        (limits["reusePods"], limits["parallelism"]) = (true.into(), 4.into());
        world.respecify(limits);
        world.run_for(10);
        assert_eq!(world.created.len(), pods);
    }
    world.finish().unwrap();
    assert_eq!(world.begun.len(), 100);
}

#[test]
fn a_pod_that_freezes_or_is_cut_off_between_splits_is_replaced_at_no_cost() {
    for (freeze, partition) in [(100, 0), (0, 100)] {
        let mut world = reusing(3, json!({ "parallelism": 1, "maxAttempts": 1 }), sound);
        (world.faults.freeze, world.faults.partition) = (freeze, partition);
        world.run_for(80);
        assert_eq!((world.job.verdict(), world.begun.len()), (Some(&Ok(())), 3));
        assert!(world.job.checkpoint().failures.is_empty());
    }
}

#[test]
fn without_heartbeats_each_split_gets_a_pod() {
    let mut world = reusing(40, json!({}), sound);
    world.heartbeats = false;
    world.run_for(50);
    assert_eq!((world.job.verdict(), world.created.len(), world.job.is_cut_off()), (Some(&Ok(())), 40, true));
}

#[test]
fn a_warm_pod_takes_the_split_of_one_that_cannot_start() {
    let mut world = reusing(10, json!({ "parallelism": 2 }), sound);
    world.second();
    world.hold_back(AttemptId { split: 1, attempt: 1 });
    world.run_for(25);
    assert_eq!((world.job.verdict(), world.created.len(), world.ledger[&1].attempt), (Some(&Ok(())), 2, 2));
}
