//! Drives the real commit code through seeded schedules.
//!
//! Several coordinators compete for one output, as `Fail`, `Resume`, `Replace`, a `rerun` or a second operator of one
//! job. Each of them and of their attempts may stall or die between two requests. A request may arrive late, arrive
//! twice because it was repeated, or lose its reply. Uploads expire.

mod actors;
mod folder;
mod invariants;
mod network;
mod table;
mod world;

use self::actors::Kind;
use self::world::World;

fn survives(kind: Kind, seeds: std::ops::Range<u64>) {
    let (count, mut contested) = (seeds.end - seeds.start, 0);
    for seed in seeds {
        let Ok(was_contested) = World::new(kind, seed).play() else {
            let again = World::new(kind, seed);
            again.network.state().is_traced = true;
            panic!("seed {seed}: {:?}", again.play());
        };
        contested += u64::from(was_contested);
    }
    assert!(contested > count / 10, "only {contested} schedules had a success after a takeover");
}

#[test]
fn competing_coordinators_keep_the_parts_that_success_lists() {
    survives(Kind::Parts, 0..5000);
}

#[test]
fn competing_coordinators_keep_files_whose_names_the_user_chose() {
    survives(Kind::WholeFiles, 5000..7000);
}

#[test]
fn competing_coordinators_double_no_row_of_a_table() {
    survives(Kind::Table, 7000..10_000);
}

#[test]
fn without_the_records_of_removals_a_late_delete_is_found_to_take_a_successors_part() {
    let broken = (0..5000).find_map(|seed| {
        let world = World::new(Kind::Parts, seed);
        world.network.state().forgets_removals = true;
        world.play().err()
    });
    assert!(broken.as_ref().is_some_and(|broken| broken.contains("_SUCCESS lists")), "{broken:?}");
}

#[test]
fn without_one_step_to_found_a_run_two_resumes_are_found_to_double_rows() {
    let broken = (0..3000).find_map(|seed| {
        let world = World::new(Kind::Table, seed);
        world.network.state().founds_blindly = true;
        world.play().err()
    });
    assert!(broken.as_ref().is_some_and(|broken| broken.contains("founded a run")), "{broken:?}");
}
