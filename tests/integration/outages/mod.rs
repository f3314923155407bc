//! Stores, databases and credentials that go away during `mapjob run`.

mod credentials;
pub mod failover;
pub mod stages;

use serde_json::{Value, json};

use self::stages::{Scenario, for_each_server, for_each_server_and_outage};
use crate::support::breaker::Outage;
use crate::support::cluster::merged;
use crate::support::{Running, Workspace, wait_for};
use crate::tables::relay::SPLIT_COMMIT;

const WAITS: &str = "The job waits for up to 15m (outageTimeout)";

fn start(workspace: &Workspace, scenario: &Scenario, changes: Value) -> Running {
    scenario.secrets.iter().for_each(|(name, keys)| workspace.secret(name, keys.clone()));
    let spec = merged(scenario.spec.clone(), changes);
    Running::start(workspace, &mut workspace.job("run", &spec))
}

/// A mapper that passes its records on, once the test has let it.
fn held_mapper() -> Value {
    json!({"command": ["sh", "-c", "touch started; until [ -e go ]; do sleep 0.1; done; cat"]})
}

/// Runs `change` while the first split's mapper waits.
fn while_held(workspace: &Workspace, change: impl FnOnce()) {
    wait_for("the mapper", || workspace.path().join("started").exists().then_some(()));
    change();
    workspace.write("go", "");
}

#[test]
fn a_server_that_is_away_at_every_stage_is_waited_for_and_spends_no_attempt() {
    for_each_server_and_outage(|scenario, outage| {
        let workspace = Workspace::new();
        scenario.arm(0, outage);
        // It would run out in the long form of this test, if a wait counted as a lack of progress.
        let mut run = start(&workspace, &scenario, json!({"progressTimeout": "1m"}));
        scenario.suffer(outage, || {
            [&*format!("WARN {}", scenario.reason), WAITS].into_iter().for_each(|words| run.says(words))
        });
        let ran = run.end();
        ran.assert_succeeded();
        scenario.assert_exact();
        // A request to a store is repeated, so nothing is even mapped again.
        assert!(scenario.reason != "StoreUnreachable" || ran.status["failures"] == json!([]), "{ran}");
    });
}

#[test]
fn a_server_that_falls_silent_in_a_read_or_in_a_commit_is_named_and_waited_for() {
    let falls_silent = |scenario: Scenario| {
        let workspace = Workspace::new();
        scenario.arm(0, Outage::Silent);
        let mut run = start(&workspace, &scenario, json!({}));
        scenario
            .suffer(Outage::Silent, || [scenario.reason, "no answer in"].into_iter().for_each(|words| run.says(words)));
        run.end().assert_succeeded();
        scenario.assert_exact();
    };
    let in_a_read = |mut scenario: Scenario| {
        scenario.stages.retain(|(side, words)| *side == 0 && words != "LIMIT 0");
        falls_silent(scenario);
    };
    let in_a_commit = |mut scenario: Scenario| {
        let words = if scenario.reason == "StoreUnreachable" { "<CompleteMultipartUpload" } else { SPLIT_COMMIT };
        scenario.stages = vec![(1, words.into())];
        falls_silent(scenario);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| for_each_server(in_a_read));
        for_each_server(in_a_commit);
    });
}

#[test]
fn a_wait_ends_at_the_timeout_or_at_ctrl_c_and_resume_finishes_the_job() {
    for_each_server(|mut scenario| {
        // The store's stage is one of a part's upload, and a database's one of its load.
        let stage =
            scenario.stages.iter().find(|(_, words)| ["partNumber=", "FROM STDIN", "LOAD DATA"].contains(&&**words));
        scenario.stages = vec![stage.unwrap().clone()];
        let (workspace, resume) = (Workspace::new(), json!({"output": {"ifExists": "Resume"}}));
        for (timeout, reason) in [("2s", "OutageTimeout"), ("0s", scenario.reason), ("15m", "Interrupted")] {
            scenario.arm(0, Outage::Cut);
            let mut run = start(&workspace, &scenario, merged(resume.clone(), json!({"outageTimeout": timeout})));
            scenario.suffer_briefly(|| {
                if reason == "Interrupted" {
                    run.says(WAITS);
                    run.interrupt();
                }
                run.end().assert_failed(reason, "");
            });
        }
        start(&workspace, &scenario, resume).end().assert_succeeded();
        scenario.assert_exact();
    });
}

#[test]
fn the_timeout_ends_a_wait_whose_request_is_still_unanswered() {
    let mut scenario = Scenario::new(None);
    scenario.stages.retain(|(_, words)| words == "partNumber=");
    let workspace = Workspace::new();
    scenario.arm(0, Outage::Cut);
    let mut run = start(&workspace, &scenario, json!({"outageTimeout": "8s"}));
    scenario.suffer_briefly(|| {
        run.says("WARN StoreUnreachable");
        scenario.silence();
        // The last failure that it knows of is the cut, since the silent request has not timed out.
        let ran = run.end();
        assert!(!ran.assert_failed("OutageTimeout", "ifExists: Resume").stdout.contains("no answer in"), "{ran}");
    });
}

#[test]
fn an_address_that_has_never_answered_is_not_waited_for() {
    for_each_server(|scenario| {
        for side in 0..2 {
            let mut secrets = scenario.secrets.clone();
            let (_, url) = secrets[side].1.last_mut().unwrap();
            *url = if url.starts_with("http") {
                "http://127.0.0.1:1".into()
            } else {
                format!("{}@127.0.0.1:1/none", url.split('@').next().unwrap())
            };
            let workspace = Workspace::new();
            secrets.into_iter().for_each(|(name, keys)| workspace.secret(name, keys));
            let ran = Running::start(&workspace, &mut workspace.job("run", &scenario.spec)).end();
            assert!(!ran.assert_failed(scenario.reason, "127.0.0.1:1").stderr.contains(WAITS), "{ran}");
        }
    });
}
