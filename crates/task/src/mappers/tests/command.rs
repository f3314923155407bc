use std::path::Path;
use std::time::{Duration, Instant};

use super::*;
use crate::mappers::command::{Converter, Makes};

fn wait_until(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "the condition never held");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn wait_until_gone(pid: &str) {
    let state = || std::process::Command::new("ps").args(["-o", "stat=", "-p", pid.trim()]).output().unwrap().stdout;
    wait_until(|| matches!(state().trim_ascii().first(), None | Some(b'Z')));
}

#[test]
fn more_than_the_pipes_hold_passes_through_unchanged() {
    let input = numbers(0..200_000) + &"long".repeat(300_000) + "\n";
    let ran = Case { records_per_block: 70_000, ..Case::shell("cat", &*input) }.run();
    assert!(ran.text() == input);
    assert_eq!((ran.counters.input_records, ran.counters.output_records), (200_001, 200_001));
}

#[test]
fn stdin_has_keys_and_the_delimiter_when_asked() {
    assert_eq!(Case::shell("cat", "ab\n\nc\n").with("mapper.keys", true).run().text(), "0\tab\n3\t\n4\tc\n");
    let delimited = Case { terminator: b"++", ..Case::shell("cat", "a++b++") };
    assert_eq!(delimited.with("mapper.keys", true).run().text(), "0\ta++3\tb++\n");
}

#[test]
fn stdout_is_cut_into_lines_as_hadoop_cuts_it() {
    let ran = Case::shell(r"cat >/dev/null; printf 'a\r\nb\rc'", "x\n").and_file("y\n").run();
    assert_eq!(ran.text(), "a\nb\nc\na\nb\nc\n");
    assert_eq!(ran.counters.output_records, 6);
}

#[test]
fn each_file_has_a_process_with_its_own_environment_unless_per_file_is_off() {
    let script = r#"echo $(wc -l) ${mapreduce_map_input_file-none} $map_input_start $mapreduce_map_input_length "$A""#;
    let case = Case::shell(script, "a\nb\n").and_file("").and_file("c\n");
    let case = case.with("mapper.env", json!([{"name": "A", "value": "$$ $(HOME)"}]));
    assert_eq!(case.run().text(), "2 0 0 4 $$ $(HOME)\n0 1 0 0 $$ $(HOME)\n1 2 0 2 $$ $(HOME)\n");
    assert_eq!(case.with("mapper.perFile", false).run().text(), "3 none $$ $(HOME)\n");

    let case = Case::shell("echo $mapreduce_task_partition $mapreduce_task_attempt_id $MAPJOB_ASSIGNMENT", "");
    let case = case.with("mapper.env", json!([{"name": "MAPJOB_ASSIGNMENT", "value": "token"}]));
    assert_eq!(case.run().text(), "7 attempt_abcd_0000_m_000007_2\n");
    let case = case.with("mapper.env", json!([{"name": "NOT_EXPORTED", "valueFrom": {}}]));
    case.run().failure(Reason::InvalidSpec, "export NOT_EXPORTED");
}

#[test]
fn reporter_lines_become_counters_and_status() {
    let script = r"while read n; do echo reporter:counter:my group,sum,$n; done >&2
        printf 'reporter:counter:no amount\nreporter:status: half way\r\nreporter:counter:g,last,-2' >&2";
    let ran = Case::shell(script, numbers(1..=100)).run();
    assert_eq!(ran.text(), "");
    assert_eq!(json!(ran.counters.user), json!({"my group": {"sum": 5050}, "g": {"last": -2}}));
    assert_eq!(ran.status.as_deref(), Some("half way"));

    let too_many = Case::shell("while read n; do echo reporter:counter:g,$n,1; done >&2", numbers(0..51));
    too_many.run().failure(Reason::LimitExceeded, "50 counters");
}

#[test]
fn a_reporter_line_after_a_progress_bar_is_obeyed_and_one_that_is_not_counted_is_announced() {
    let counters = |stderr: &str| {
        let ran = Case::shell(&format!("printf '{stderr}' >&2"), "").run();
        assert_eq!(ran.text(), "");
        json!([ran.counters.user, ran.warnings])
    };
    for counted in [
        r"\r 10%%|#  |\r 20%%|## |reporter:counter:g,n,2\n",
        r"\r 10%%|#  |reporter:counter:g,n,1\n\r 20%%|## |\033[Areporter:counter:g,n,1",
        r"10%%\rreporter:counter:g,n,2\r\n",
        r"1/9\b\b\b2/9reporter:counter:g,n,2\n",
        r"\r%40000sreporter:counter:g,n,2\n",
        r#"  print("reporter:counter:g,n,1")\nreporter:counter:g,n,2\n"#,
    ] {
        assert_eq!(counters(counted), json!([{"g": {"n": 2}}, []]), "{counted}");
    }
    for uncounted in [
        r"reporter:counter:g,n,1.5\n",
        r"reporter:counter:g,a,b,1\n",
        r"\r10%%reporter:counter:g,1\n",
        r"line\r\nworking...reporter:counter:g,n,1\n",
        r"reporter:counter:g,n,%40000sx\n",
    ] {
        assert_eq!(counters(uncounted), json!([{}, ["CounterNotCounted"]]), "{uncounted}");
    }
    let ran = Case::shell(r"printf '\r10%%reporter:status:busy\n' >&2", "").run();
    assert_eq!(ran.status.as_deref(), Some("busy"));
}

#[test]
fn a_failure_has_the_exit_code_and_the_end_of_stderr() {
    let script = r"cat; head -c 3000 /dev/zero | tr '\0' '\377' >&2; printf '\nTraceback\n  the cause\n' >&2; exit 3";
    let ran = Case::shell(script, "a\n").run();
    let message = ran.failure(Reason::MapperFailed, "0: the mapper exited with code 3; stderr ends:\n");
    assert!(message.ends_with("\nTraceback\n  the cause") && message.len() < 1024, "{message}");
    Case::shell("kill -TERM $$", "a\n").run().failure(Reason::MapperFailed, "killed by signal 15 (SIGTERM)");
    Case::new(json!({"command": ["cat -n"]}), "").run().failure(Reason::MapperNotFound, "each word as an item");
}

#[test]
fn unread_input_fails_whatever_its_size() {
    for (script, count) in [("head -1", 2), ("head -1", 500), ("head -1", 200_000), ("true", 1), ("read a", 2)] {
        for (processes, budget) in [(1, 0), (1, 10), (2, 0)] {
            let case = Case::shell(script, numbers(0..count * processes)).with("badRecords.max", budget);
            case.with("mapper.processes", processes).run().failure(Reason::MapperFailed, "left input unread");
        }
    }
    assert_eq!(Case::shell("head -2", "a\nb\n").run().text(), "a\nb\n");
}

#[test]
fn stdout_is_read_after_the_exit_until_it_has_been_silent_for_five_seconds() {
    assert_eq!(Case::shell("cat; (sleep 0.3; echo late) &", "a\n").run().text(), "a\nlate\n");
    let ran = Case::shell("cat; sleep 600 & echo reporter:status:$! >&2", "a\n").run();
    ran.failure(Reason::MapperFailed, "held stdout open");
    wait_until_gone(&ran.status.unwrap());
}

#[test]
fn a_mapper_that_exits_while_its_child_goes_on_printing_fails() {
    let ran = Case::shell("cat; while sleep 0.1; do echo more; done & echo reporter:status:$! >&2", "a\n").run();
    ran.failure(Reason::MapperFailed, "still held stdout open");
    wait_until_gone(&ran.status.unwrap());
}

#[test]
fn nothing_outlives_a_mapper_that_succeeds() {
    wait_until_gone(Case::shell("sleep 600 >/dev/null 2>&1 & echo $!", "").run().text());
}

#[test]
fn cancelling_ends_the_mapper_and_its_children() {
    let case = Case::shell("sleep 600 & echo reporter:status:$! >&2; wait", numbers(0..100_000));
    let ran = case.run_with(&case.pipeline(), |reporter| {
        wait_until(|| reporter.status().is_some() && reporter.idle_for() > Duration::from_millis(300));
        reporter.cancel(Error::new(Reason::ProgressTimeout, "stuck"));
    });
    ran.failure(Reason::ProgressTimeout, "stuck");
    wait_until_gone(&ran.status.unwrap());
}

#[test]
fn several_processes_share_the_records_and_their_lines_stay_whole() {
    let input: String = (0..3000).map(|number| format!("{number}{}\n", "x".repeat(number % 1500))).collect();
    let ran = Case::shell("cat; echo reporter:counter:g,ran,1 >&2", &*input).with("mapper.processes", 3).run();
    assert!(sorted(ran.text()) == sorted(&input));
    assert_eq!(ran.counters.user["g"]["ran"], 3);

    let few = Case::shell("echo $(wc -l)", numbers(0..6)).with("mapper.processes", 3);
    assert_eq!(few.run().text(), "2\n2\n2\n");
    let one_fails = Case::shell("read n; [ $n = 1 ] && exit 4; sleep 600", numbers(0..9)).with("mapper.processes", 3);
    one_fails.run().failure(Reason::MapperFailed, "code 4");
}

#[test]
fn a_file_is_converted_by_path_or_through_stdin_and_stdout() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("a {output} $x.txt");
    std::fs::write(&input, "one\r\ntwo").unwrap();
    let convert = |command: Value, output: &Path| {
        let task = Case::new(json!({"command": command}), "").task(&Shared::default());
        let origin = Origin { source: "s3://b/a".into(), ..Origin::default() };
        Converter::new(&task, Makes::OneFile)
            .convert(&origin, &input, output)
            .map(|_| std::fs::read_to_string(output).unwrap())
    };
    let commands = [json!(["dd", "if={input}", "of={output}"]), json!(["cat", "{input}"]), json!(["cat"])];
    for (index, command) in commands.into_iter().enumerate() {
        assert_eq!(convert(command, &folder.path().join(index.to_string())).unwrap(), "one\r\ntwo");
    }
    let failure = |command| convert(command, &folder.path().join("none")).unwrap_err().message;
    assert_eq!(failure(json!(["true", "{output}"])), "s3://b/a: the mapper exited with code 0 but wrote no {output}");
    assert!(failure(json!(["sh", "-c", "echo why; exit 2", "{output}"])).ends_with("code 2; stderr ends: why"));
}

/// Converts a file under `badRecords`. The script has the input as `$0`, the output as `$1` and a folder as `$2`.
fn convert_leniently(script: &str) -> (Result<Option<String>>, Counters) {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in"), folder.path().join("out"));
    std::fs::write(&input, "good").unwrap();
    let command = json!({"command": ["sh", "-c", script, "{input}", "{output}", folder.path()]});
    let task = Case::new(command, "").with("badRecords.max", 1).task(&Shared::default());
    let converted = Converter::new(&task, Makes::OneFile).convert(&Origin::default(), &input, &output);
    (converted.map(|converted| converted.then(|| std::fs::read_to_string(&output).unwrap())), task.reporter.counters())
}

#[test]
fn a_fault_of_the_machine_never_makes_a_file_a_bad_record() {
    for (script, reason, part) in [
        ("echo 'write: No space left on device' >&2; seq 1000 >&2; exit 1", Reason::IoError, "No space left"),
        ("echo 'Error: EMFILE'; exit 1", Reason::IoError, "EMFILE"),
        ("ulimit -f 1; exec head -c 9999 /dev/zero >$1", Reason::IoError, "size of a file"),
        ("no-such-program $0 $1", Reason::MapperFailed, "cannot run a program"),
    ] {
        let (converted, counters) = convert_leniently(script);
        let error = converted.unwrap_err();
        assert!(error.reason == reason && error.message.contains(part) && counters.bad_records == 0, "{error}");
    }
    let once = "echo reporter:counter:g,n,1 >&2; cat $0 >>$1; if mkdir $2/once; then kill -KILL $$; fi";
    let (converted, counters) = convert_leniently(once);
    assert_eq!((converted, counters.user["g"]["n"]), (Ok(Some("good".into())), 1));
    assert_eq!(convert_leniently("exit 1").0, Ok(None));
    assert_eq!(convert_leniently("if mkdir $2/once; then echo spoilt >$0; exit 1; fi; cp $0 $1").0, Ok(None));
}

#[test]
fn an_open_line_on_stdout_does_not_hide_a_conversions_counter() {
    let (converted, counters) = convert_leniently("printf working; echo reporter:counter:g,n,1 >&2; cp $0 $1");
    assert_eq!((converted, json!(counters.user)), (Ok(Some("good".into())), json!({"g": {"n": 1}})));
}

#[test]
#[cfg(target_os = "linux")]
fn an_output_that_a_child_is_still_writing_is_waited_for() {
    assert_eq!(convert_leniently("(cat $0; sleep 2; cat $0) >$1 &").0, Ok(Some("goodgood".into())));
}
