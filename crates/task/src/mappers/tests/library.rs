use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use mapjob_mapper::{Input, Json, MapResult, Mapper, Output, Record};

use super::*;

#[derive(serde::Deserialize)]
struct Order<'a> {
    action: &'a str,
}

/// Writes and counts each record, then does what the record says.
#[derive(Clone, Default)]
struct Obedient {
    closed: Arc<AtomicU32>,
}

impl Mapper for Obedient {
    type Input<'a> = Json<Order<'a>>;

    fn map(&mut self, Json(order): Json<Order<'_>>, output: &mut Output<'_>) -> MapResult {
        output.emit_json(order.action)?;
        output.increment("g", "seen", 1)?;
        match order.action {
            "panic" => panic!("told to panic"),
            "fail" => Err("told to fail".into()),
            "abort" => Err(Error::new(Reason::StoreUnreachable, "the service is down").into()),
            _ => Ok(()),
        }
    }

    fn close(&mut self, output: &mut Output<'_>) -> MapResult {
        self.closed.fetch_add(1, SeqCst);
        Ok(output.emit(b"closed")?)
    }
}

fn orders(actions: &[&str]) -> Case {
    Case::new(json!({}), actions.iter().map(|action| format!("{}\n", json!({"action": action}))).collect::<String>())
}

#[test]
fn an_error_a_panic_or_a_record_of_another_type_costs_only_that_record() {
    let case = orders(&["a", "panic", "fail", "b"]).and_file("[]\n").with("badRecords.max", 3);
    let ran = case.run_own(Obedient::default());
    assert_eq!(ran.text(), "\"a\"\n\"b\"\nclosed\n");
    assert_eq!(ran.counters.user["g"]["seen"], 2);
    assert_eq!(ran.kept[0]["error"], "the mapper panicked: told to panic");
    assert_eq!(ran.kept[1]["error"], "the mapper returned an error: told to fail");
    assert_eq!((&ran.kept[2]["source"], &ran.kept[2]["record"]), (&json!("1"), &json!("[]")));
}

#[test]
fn close_runs_on_failure_too_and_on_every_thread() {
    for threads in [1, 3] {
        for (action, reason) in [("abort", Reason::StoreUnreachable), ("panic", Reason::TooManyBadRecords)] {
            let mapper = Obedient::default();
            let actions = [vec!["a"; 3000], vec![action], vec!["b"; 3000]].concat();
            let ran = orders(&actions).with("mapper.processes", threads).run_own(mapper.clone());
            assert!(!ran.failure(reason, "").contains("told to"));
            assert_eq!(mapper.closed.load(SeqCst), threads);
        }
    }
}

#[test]
fn a_mapper_that_maps_nothing_stops_before_the_budget_is_spent() {
    let ran = orders(&["fail"; 5000]).with("badRecords.max", 9000).run_own(Obedient::default());
    ran.failure(Reason::MapperFailed, "each of the first 1000 records");
}

#[derive(Clone, Default)]
struct Locate {
    source: String,
}

impl Mapper for Locate {
    type Input<'a> = Record<'a>;

    fn begin(&mut self, origin: &Origin) {
        self.source.clone_from(&origin.source);
    }

    fn map(&mut self, record: Record<'_>, output: &mut Output<'_>) -> MapResult {
        Ok(output.emit(format!("{}:{}", self.source, record.key).as_bytes())?)
    }
}

#[test]
fn sources_and_keys_are_true_on_any_thread() {
    for threads in [1, 2, 5] {
        let case = Case::new(json!({"processes": threads}), "a\nbb\n\nc\n").and_file("ddd\ne\n");
        assert_eq!(case.run_own(Locate::default()).text(), "0:0\n0:2\n0:5\n0:6\n1:0\n1:4\n");
    }
}

struct Lazy {
    stops_half_way: bool,
}

impl MapRunner for Lazy {
    fn run(&self, _: &TaskContext, input: &mut Input, _: &mut Output<'_>) -> Result<()> {
        if self.stops_half_way {
            input.for_each_record(|_, _| Err(Error::new(Reason::MapperFailed, "enough"))).ok();
        }
        Ok(())
    }
}

#[test]
fn a_runner_cannot_succeed_without_reading_all() {
    let case = Case::new(Value::Null, "a\nb\n");
    case.run_own(Lazy { stops_half_way: false }).failure(Reason::MapperFailed, "left input unread");
    case.run_own(Lazy { stops_half_way: true }).failure(Reason::MapperFailed, "enough");
}
