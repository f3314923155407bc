//! Drives the real commit code through seeded schedules.
//!
//! Several coordinators compete for one output, as `Fail`, `Resume`, `Replace`, a `rerun` or a second operator of one
//! job. Each of them and of their attempts may stall or die between two requests. A request may arrive late, arrive
//! twice because it was repeated, or lose its reply. Uploads expire. Incremental jobs compete in the same way, while
//! their input grows. Jobs may publish each split, or at their end, where some find their output wanting. All
//! the while, another job reads the folder through its ledger.

mod actors;
mod folder;
mod growing;
mod invariants;
mod network;
mod reader;
mod table;
mod world;

use self::actors::{Kind, Publishing};
use self::growing::Growth;
use self::world::World;

fn survives(kind: Kind, publishing: Publishing, growth: Option<Growth>, seeds: std::ops::Range<u64>) {
    let (count, mut contested) = (seeds.end - seeds.start, 0);
    for seed in seeds {
        let Ok(was_contested) = World::new(kind, publishing, growth, seed).play() else {
            let again = World::new(kind, publishing, growth, seed);
            again.network.state().is_traced = true;
            panic!("seed {seed}: {:?}", again.play());
        };
        contested += u64::from(was_contested);
    }
    assert!(contested > count / 10, "only {contested} schedules had a success after a takeover");
}

#[test]
fn competing_coordinators_keep_the_parts_that_success_lists() {
    survives(Kind::Parts, Publishing::EachSplit, None, 0..5000);
}

#[test]
fn competing_coordinators_keep_files_whose_names_the_user_chose() {
    survives(Kind::WholeFiles, Publishing::EachSplit, None, 5000..7000);
}

#[test]
fn competing_coordinators_double_no_row_of_a_table() {
    survives(Kind::Table, Publishing::EachSplit, None, 7000..10_000);
}

#[test]
fn readers_see_the_old_output_whole_or_the_new_one() {
    survives(Kind::Parts, Publishing::AtEnd, None, 10_000..15_000);
}

#[test]
fn readers_see_whole_files_and_partitions_replaced_at_once() {
    survives(Kind::WholeFiles, Publishing::AtEnd, None, 16_000..17_500);
    survives(Kind::Partitions, Publishing::AtEnd, None, 18_000..19_500);
}

#[test]
fn staged_runs_take_turns_with_those_that_publish_each_split() {
    survives(Kind::Parts, Publishing::Either, None, 20_000..22_000);
    survives(Kind::WholeFiles, Publishing::Either, None, 22_000..23_000);
}

#[test]
fn readers_of_a_table_see_its_old_rows_or_its_new_ones() {
    survives(Kind::Table, Publishing::AtEnd, None, 23_000..25_000);
}

#[test]
fn staged_loads_take_turns_with_those_that_publish_each_split() {
    survives(Kind::Table, Publishing::Either, None, 25_000..26_000);
}

#[test]
fn resume_does_not_add_to_the_rows_that_a_job_of_its_name_was_to_replace() {
    let play = |seed, forgets_intent| {
        let world = World::new(Kind::Table, Publishing::Either, None, seed).with_foreign_row();
        world.network.state().forgets_intent = forgets_intent;
        world.play().err().map(|broken| format!("seed {seed}: {broken}"))
    };
    assert_eq!((0..500).find_map(|seed| play(seed, false)), None);
    let broken = (0..1000).find_map(|seed| play(seed, true));
    assert!(broken.as_ref().is_some_and(|broken| broken.contains("were to be replaced")), "{broken:?}");
}

/// `MAPJOB_TRIES` multiplies the schedules.
fn incremental_seeds() -> std::ops::Range<u64> {
    0..400 * std::env::var("MAPJOB_TRIES").map_or(1, |tries| tries.parse().expect("MAPJOB_TRIES is a number"))
}

#[test]
fn incremental_runs_put_each_record_of_files_and_rows_into_parts_once() {
    survives(Kind::Parts, Publishing::Either, Some(Growth::Files), incremental_seeds());
    survives(Kind::Parts, Publishing::Either, Some(Growth::Rows), incremental_seeds());
}

#[test]
fn incremental_runs_put_each_record_of_files_and_rows_into_a_table_once() {
    survives(Kind::Table, Publishing::Either, Some(Growth::Files), incremental_seeds());
    survives(Kind::Table, Publishing::Either, Some(Growth::Rows), incremental_seeds());
}

#[test]
fn incremental_runs_leave_only_the_latest_version_of_a_changing_file() {
    survives(Kind::Parts, Publishing::Either, Some(Growth::ChangingFiles { are_whole: false }), incremental_seeds());
    survives(
        Kind::WholeFiles,
        Publishing::Either,
        Some(Growth::ChangingFiles { are_whole: true }),
        incremental_seeds(),
    );
    // In this schedule a stalled owner is about to prune by a root that was stored after its own was deleted.
    for (kind, are_whole) in [(Kind::Parts, false), (Kind::WholeFiles, true)] {
        World::new(kind, Publishing::EachSplit, Some(Growth::ChangingFiles { are_whole }), 1126).play().unwrap();
    }
}

#[test]
fn without_the_records_of_removals_a_late_delete_is_found_to_take_a_successors_part() {
    let broken = (0..5000).find_map(|seed| {
        let world = World::new(Kind::Parts, Publishing::EachSplit, None, seed);
        world.network.state().forgets_removals = true;
        world.play().err()
    });
    assert!(broken.as_ref().is_some_and(|broken| broken.contains("_SUCCESS lists")), "{broken:?}");
}

#[test]
fn without_one_step_to_found_a_run_two_loads_are_found_to_double_rows() {
    let broken = (0..3000).find_map(|seed| {
        let world = World::new(Kind::Table, Publishing::EachSplit, None, seed);
        world.network.state().founds_blindly = true;
        world.play().err()
    });
    assert!(broken.as_ref().is_some_and(|broken| broken.contains("founded a run")), "{broken:?}");
}
