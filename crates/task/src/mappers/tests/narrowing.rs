use super::*;

/// Prints nothing until its input ends, and counts as it goes.
const BUFFERING: &str = r#"awk '
    /poison/ { print "cannot map " $0 > "/dev/stderr"; failed = 1; exit 9 }
    { lines[NR] = $0; print "reporter:counter:g,seen,1" > "/dev/stderr" }
    END { for (n = 1; n <= NR - failed; n++) print lines[n]; if (failed) exit 9 }'"#;

#[test]
fn poison_records_are_found_and_their_neighbours_mapped_once() {
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..12 {
        let count = random.u32(1..300);
        let poisoned = [0, count - 1, random.u32(0..count), random.u32(0..count)];
        let poisoned = &poisoned[round % 3..];
        let line = |number| format!("{}{number}\n", if poisoned.contains(&number) { "poison" } else { "" });
        let input: String = (0..count).map(line).collect();
        let (bad, good): (Vec<_>, Vec<_>) = input.lines().partition(|line| line.starts_with("poison"));
        let processes = 1 + round % 2;

        let case = Case { records_per_block: random.u64(1..100), ..Case::shell(BUFFERING, &*input) };
        let ran = case.with("badRecords.max", 4).with("mapper.processes", processes).run();

        match processes {
            1 => assert_eq!(ran.text().lines().collect::<Vec<_>>(), good),
            _ => assert_eq!(sorted(ran.text()), sorted(&good.join("\n"))),
        }
        assert_eq!(ran.kept_records(), bad);
        assert_eq!(ran.counters.user["g"]["seen"], good.len() as i64);
        assert_eq!((ran.counters.input_records, ran.counters.output_records), (count.into(), good.len() as u64));
    }
}

#[test]
fn a_kept_record_has_its_source_its_key_and_the_mappers_words() {
    let case = Case::shell(BUFFERING, "a\n").and_file("bb\npoison\nc\n").with("badRecords.max", 1);
    let ran = case.with("mapper.keys", true).with("mapper.perFile", false).run();
    assert_eq!(ran.text(), "0\ta\n0\tbb\n10\tc\n");
    let error = "the mapper exited with code 9: cannot map 3 poison";
    assert_eq!(ran.kept, [json!({"source": "1", "offset": 3, "error": error, "record": "poison"})]);
}

#[test]
fn a_record_that_is_not_text_is_kept_exactly() {
    let ran = Case::shell("read a || exit 0; exit 1", b"\xff\n").with("badRecords.max", 1).run();
    assert_eq!(ran.kept[0]["recordBase64"], "/w==");
}

/// Runs `script` on 4,096 numbers, and tells how often it was started.
fn count_starts(script: &str) -> (Ran, usize) {
    let starts = tempfile::NamedTempFile::new().unwrap();
    let script = format!("echo >>'{}'; {script}", starts.path().display());
    let ran = Case::shell(&script, numbers(0..4096)).with("badRecords.max", 100_000).run();
    (ran, std::fs::read(starts.path()).unwrap().len())
}

#[test]
fn reruns_grow_with_the_logarithm_of_the_records() {
    let (ran, starts) = count_starts("awk '$0 == 1234 { exit 1 } $0 % 3 == 0 { print }'");
    assert_eq!(ran.text(), numbers((0..4096).step_by(3)));
    assert!(starts <= 2 * 12 + 6 && ran.counters.bad_records == 1, "{starts}");
    assert_eq!(count_starts("cat").1, 1);
}

#[test]
fn a_command_that_prints_a_line_a_record_is_started_three_times_for_each_bad_one() {
    let (ran, starts) = count_starts("awk '$0 % 1000 == 999 { exit 1 } { print }'");
    assert_eq!(ran.text(), numbers((0..4096).filter(|number| number % 1000 != 999)));
    // The others are the first run, and two that show that the command works at all.
    assert_eq!((starts, ran.counters.bad_records), (4 * 3 + 3, 4));
}

#[test]
fn a_mapper_that_fails_on_everything_fails_fast() {
    let (ran, starts) = count_starts("echo no such module >&2; exit 1");
    ran.failure(Reason::MapperFailed, "fails even with no input: it exited with code 1; stderr ends: no such module");
    assert_eq!(starts, 2);

    let (ran, starts) = count_starts("read n || exit 0; echo quoting $n >&2; exit 1");
    assert!(!ran.failure(Reason::MapperFailed, "on each of 10 records").contains("quoting"));
    assert_eq!((starts, ran.counters.bad_records), (12, 0));

    let (ran, starts) = count_starts("awk 'NR == 2 { exit 1 }'");
    ran.failure(Reason::MapperFailed, "no single record to blame");
    assert!(starts < 100, "{starts}");
}

#[test]
fn a_crash_that_does_not_repeat_costs_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let (ran, _) = count_starts(&format!("cat; ! mkdir '{}/once' 2>/dev/null", folder.path().display()));
    assert_eq!((ran.text(), ran.counters.bad_records), (&*numbers(0..4096), 0));
}

#[test]
fn past_the_budget_the_error_names_the_place_and_not_the_record() {
    let ran = Case::shell(BUFFERING, "a\npoison\npoison\n").with("badRecords.max", 1).run();
    assert!(!ran.failure(Reason::TooManyBadRecords, "0 at 9: the mapper exited with code 9").contains("poison"));
}

#[test]
fn a_fault_of_the_machine_is_not_laid_to_a_record_unless_the_record_has_the_words() {
    let script = r#"awk '/large/ { print "sort: No space left on device" > "/dev/stderr"; exit 2 }
        /space/ { print "cannot map " $0 > "/dev/stderr"; exit 1 } { print }'"#;
    let ran = Case::shell(script, "a\nlarge\nb\n").with("badRecords.max", 9).run();
    ran.failure(Reason::IoError, "No space left on device");
    assert_eq!(ran.counters.bad_records, 0);
    let ran = Case::shell(script, "a\nNo space left on device\nb\n").with("badRecords.max", 9).run();
    assert_eq!((ran.text(), ran.kept_records()), ("a\nb\n", vec!["No space left on device"]));
}

#[test]
fn a_kill_from_outside_during_the_search_costs_no_record() {
    let folder = tempfile::tempdir().unwrap();
    let script = format!(
        r#"all=$(cat); case $all in *poison*) exit 1;; b) mkdir '{}/once' && kill -KILL $$;; esac; echo "$all""#,
        folder.path().display()
    );
    let case = Case::shell(&script, "a\n").and_file("poison\nb\n").with("badRecords.max", 9);
    let ran = case.run();
    assert_eq!((ran.text(), ran.kept_records()), ("a\nb\n", vec!["poison"]));
}

#[test]
fn a_cr_that_is_text_stays_so_whether_or_not_bad_records_are_allowed() {
    let lines = "a\rb\n".repeat(100_000);
    for max in [0, 1] {
        let case = Case::shell("cat", &*lines).with("input.files", json!({"paths": ["in"], "loneCr": "Text"}));
        assert!(case.with("badRecords.max", max).run().text() == lines, "{max}");
    }
}
