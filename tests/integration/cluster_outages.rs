//! Stores, databases and credentials that go away under jobs on real pods.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::cluster_tables::table;
use crate::outages::failover::{assert_copied, copy};
use crate::outages::stages::{Scenario, for_each_server_and_outage};
use crate::support::breaker::{Breaker, Outage};
use crate::support::cluster::{HOLD, Job, Namespace, condition, merged, name_of, secret, shell};
use crate::support::own_servers::Postgres;
use crate::support::{unique, wait_for};
use crate::tables::server::{Client, Db, Server};

fn submit<'a>(namespace: &'a Namespace, scenario: &Scenario, changes: Value) -> Job<'a> {
    for (name, keys) in &scenario.secrets {
        namespace.apply(secret(name, json!(keys.iter().cloned().collect::<BTreeMap<_, _>>())));
    }
    namespace.submit("copy", merged(scenario.spec.clone(), changes))
}

#[test]
fn a_server_that_is_away_at_every_stage_shows_in_reason_and_spends_no_attempt() {
    for_each_server_and_outage(|scenario, outage| {
        let namespace = Namespace::new();
        scenario.arm(0, outage);
        let job = submit(&namespace, &scenario, json!({"progressTimeout": "1m"}));
        scenario.suffer(outage, || {
            assert_eq!(condition(&job.stalls(scenario.reason, ""), "Reconciling")["status"], "False");
        });
        assert!(job.succeeds()["reason"].is_null());
        scenario.assert_exact();
    });
}

#[test]
fn a_pod_and_the_operator_give_up_at_the_timeout_and_a_rerun_finishes_the_job() {
    std::thread::scope(|scope| {
        // The operator meets the first stage, and pods the others. At the last two, the ledger is away as well.
        let postgres = Some(Server::Postgres);
        for (server, stage) in [(postgres, 0), (postgres, 2), (postgres, 3), (None, 2)] {
            scope.spawn(move || {
                let (mut scenario, namespace) = (Scenario::new(server), Namespace::new());
                scenario.stages = vec![scenario.stages[stage].clone()];
                scenario.arm(0, Outage::Cut);
                let job = submit(&namespace, &scenario, json!({"outageTimeout": "8s"}));
                scenario.suffer_briefly(|| {
                    let status = job.fails("OutageTimeout", scenario.reason);
                    assert_eq!(status["counters"]["inputRecords"], 0, "{status:#}");
                });
                job.edit(json!({"rerun": 1}));
                job.succeeds();
                scenario.assert_exact();
            });
        }
    });
}

#[test]
fn a_plan_that_begins_after_an_outage_may_outlast_the_timeout() {
    let (scenario, namespace) = (Scenario::new(Some(Server::Postgres)), Namespace::new());
    let mut rival = scenario.db().connect();
    scenario.arm(0, Outage::Cut);
    let job = submit(&namespace, &scenario, json!({"outageTimeout": "20s"}));
    let mut began = Instant::now();
    scenario.suffer_briefly(|| {
        job.stalls("DatabaseUnreachable", "");
        began = Instant::now();
        rival.sql("BEGIN; LOCK TABLE source");
    });
    std::thread::sleep(Duration::from_secs(22).saturating_sub(began.elapsed()));
    assert_eq!(job.try_get().unwrap()["status"]["phase"], "Planning");
    rival.sql("ROLLBACK");
    job.succeeds();
    scenario.assert_exact();
}

#[test]
fn a_job_goes_on_across_the_promotion_of_a_replica() {
    let (servers, namespace) = (Postgres::start(), Namespace::new());
    let (replica, (breaker, uri)) = (servers.replicate(), Breaker::before(&servers.uri()));
    namespace.apply(secret("db", json!({"uri": uri})));
    let mapper = shell(&format!("cat; [ $split$attempt != 11 ] || {HOLD}"));
    let job = namespace.submit("copy", merged(copy(&mut Client::at(&servers.uri())), json!({"mapper": mapper})));
    let held = job.until("the second split", |status| status["active"][0]["split"] == 1)["active"][0]["pod"].take();
    servers.kill();
    job.release(held.as_str().unwrap());
    job.stalls("DatabaseUnreachable", "");
    breaker.lead_to(&replica);
    job.stalls("DatabaseReadOnly", "");
    let mut admin = Client::at(&replica);
    admin.sql("SELECT pg_promote()");
    job.succeeds();
    assert_copied(&mut admin);
}

#[test]
fn a_pod_waits_for_a_rotated_password_to_reach_its_secret() {
    let (db, namespace, user) = (Db::new(Server::Postgres), Namespace::new(), unique("user").replace('-', "_"));
    db.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 100)");
    db.sql(&format!("CREATE USER {user} PASSWORD 'first'; GRANT SELECT ON t TO {user}"));
    let url = format!("postgres://{user}@{}", db.uri_for_pods().split_once('@').unwrap().1);
    namespace.apply(secret("db", json!({"password": "first"})));
    let spec =
        json!({"input": table(json!({"url": url, "table": "t", "splits": 2})), "parallelism": 1, "maxAttempts": 1});
    let job =
        namespace.submit("rotated", merged(spec, json!({"mapper": shell(&format!("cat; [ $split != 0 ] || {HOLD}"))})));
    let first = job.runs(1).remove(0);
    job.until("the first split's rows", |status| status["counters"]["inputBytes"].as_u64() > Some(0));
    db.sql(&format!("ALTER USER {user} PASSWORD 'second'"));
    job.release(&first);
    job.stalls("CredentialsUnavailable", "Secret");
    namespace.apply(secret("db", json!({"password": "second"})));
    let status = wait_for("the job to end", || {
        // The kubelet brings a Secret within a minute or two, and at once to a pod that changes.
        for pod in job.pods() {
            namespace
                .try_kubectl(&["annotate", "pod", &name_of(&pod), "--overwrite", &format!("touch={}", unique("t"))])
                .ok();
        }
        Some(job.try_get().ok()?["status"].take()).filter(|status| status["completionTime"].is_string())
    });
    assert!(status["counters"]["outputRecords"] == 100 && status["failures"] == json!([]), "{status:#}");
    db.sql(&format!("DROP OWNED BY {user}; DROP USER {user}"));
}
