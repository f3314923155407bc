//! Drives the decisions through seeded schedules of faults, and through one scenario for each policy.

mod policies;
mod reuse;
mod world;

use std::collections::BTreeSet;

use fastrand::Rng;
use mapjob_model::{Reason, SplitSet};
use serde_json::json;

use self::world::{Faults, World, records};

#[test]
fn ten_thousand_schedules_commit_each_split_once_keep_parallelism_and_end() {
    schedules(false);
}

#[test]
fn the_same_holds_for_reused_pods_that_are_frozen_killed_or_cut_off_between_splits() {
    schedules(true);
}

fn schedules(reuses: bool) {
    for seed in 0..10_000 {
        if std::panic::catch_unwind(|| schedule(seed, reuses)).is_err() {
            panic!("seed {seed} failed");
        }
    }
}

fn schedule(seed: u64, reuses: bool) {
    let mut rng = Rng::with_seed(seed);
    let total = if seed.is_multiple_of(50) { rng.u32(33..120) } else { rng.u32(..if reuses { 16 } else { 8 }) };
    let (parallelism, max_attempts, allowed) = (rng.usize(1..5), rng.u32(2..4), rng.u32(..3));
    let (speculation, edited) = (rng.u8(..4) == 0, rng.u8(..4) == 0);
    let limits = json!({
        "parallelism": parallelism, "splitsPerPod": if reuses { 1 } else { rng.u32(1..4) }, "maxAttempts": max_attempts,
        "maxFailedSplits": allowed, "speculation": speculation, "reusePods": reuses,
        "mapper": (reuses && seed.is_multiple_of(2)).then(|| json!({ "protocol": "Persistent" })),
    });
    // A doomed split always fails. A flaky one fails its first attempt, and a slow one straggles in it.
    let [doomed, flaky, slow] =
        [12, 6, 15].map(|odds| (0..total).filter(|_| rng.u8(..odds) == 0).collect::<SplitSet>());
    let fails = doomed.clone();
    let mut world = World::new(total, limits.clone(), move |id, _| {
        let failure = fails.contains(id.split) || flaky.contains(id.split) && id.attempt == 1;
        let seconds = if slow.contains(id.split) && id.attempt == 1 { 20 } else { 1 + id.split % 3 };
        (seconds, failure.then_some(Reason::MapperFailed))
    });
    let mut sometimes = |most: u8| if rng.bool() { rng.u8(..=most) } else { 0 };
    let faults = Faults {
        crash: sometimes(20),
        broken_watch: sometimes(15),
        failed_call: sometimes(25),
        lost_answer: sometimes(25),
        slow_call: sometimes(60),
        vanishing: sometimes(15),
        eviction: sometimes(10),
        watch_lag: sometimes(12).into(),
        freeze: sometimes(10),
        partition: sometimes(10),
    };
    (world.faults, world.heartbeats, world.quota) = (faults, rng.bool(), if rng.u8(..5) == 0 { 2 } else { usize::MAX });
    world.rng = rng;

    for _ in 0..4 {
        world.run_for(8);
        if edited {
            let mut limits = limits.clone();
            (limits["suspend"], limits["parallelism"]) =
                (json!(world.rng.bool()), json!(world.rng.usize(1..=parallelism)));
            world.respecify(limits);
        }
    }
    // Faults that never let up could starve any algorithm, so they thin out.
    world.faults =
        Faults { crash: faults.crash / 8, vanishing: 0, eviction: 0, watch_lag: faults.watch_lag / 4, ..faults };
    world.respecify(limits);
    let verdict = world.finish();

    let state = world.job.checkpoint();
    assert!(state.committed.iter().all(|split| world.ledger.contains_key(&split)));
    assert_eq!(state.counters.input_records, state.committed.iter().map(records).sum::<u64>());
    assert!(state.given_up.iter().all(|split| doomed.contains(split)), "a sound split was given up on");
    let must_fail = doomed.len() > allowed || total > 0 && doomed.len() == total;
    match verdict {
        Ok(()) => assert!(!must_fail && state.committed.len() + doomed.len() == total),
        Err(error) => assert!(must_fail && error.reason == Reason::MapperFailed, "{error}"),
    }
    // A create whose answer was lost may have made a pod that an edit then leaves uncounted until the watch shows it.
    let unsure = edited && faults.lost_answer > 0;
    // If that pod vanishes, the repeated create makes another of its name, which the news of the first leaves uncounted.
    let names: BTreeSet<_> = world.created.iter().map(|(attempts, _)| attempts[0]).collect();
    let has_namesake = faults.vanishing > 0 && faults.lost_answer > 0 && names.len() < world.created.len();
    let most = parallelism + usize::from(has_namesake);
    assert!(world.most_active <= most || unsure, "{} pods ran at once under {faults:?}", world.most_active);
    // A pod that is out of touch may be at work on a split that its driver takes for free.
    let may_be_unheard = reuses && (faults.partition > 0 || faults.slow_call > 0);
    if faults.vanishing == 0 && !speculation && !unsure && !may_be_unheard {
        assert_eq!(world.needless, 0, "a finished split was started again");
    }
    if faults.vanishing == 0 && faults.eviction == 0 && !speculation && !edited && !reuses {
        for split in state.given_up.iter() {
            let numbers = world.created.iter().flat_map(|(attempts, _)| attempts).filter(|id| id.split == split);
            assert_eq!(numbers.map(|id| id.attempt).max(), Some(max_attempts));
        }
    }
}
