//! Jobs whose servers go away at every stage, for a test to run locally or in the cluster.
//!
//! Each outage lasts until the job has told of it, and for at least `MAPJOB_OUTAGE_SECONDS`.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::breaker::{Breaker, Outage};
use crate::support::{Bucket, setting};
use crate::tables::relay::SPLIT_COMMIT;
use crate::tables::server::{Db, Server};

const INPUT: usize = 0;
const OUTPUT: usize = 1;
const ROWS: u32 = 2000;

pub enum Data {
    Objects(Bucket),
    Tables(Box<Db>),
}

/// A copy in two splits, from the Secret `from` to the Secret `to`, with no attempt to spare.
pub struct Scenario {
    pub spec: Value,
    pub secrets: [(&'static str, Vec<(&'static str, String)>); 2],
    pub reason: &'static str,
    /// Which side goes away, at which words of a request, in the order in which the job sends them.
    pub stages: Vec<(usize, String)>,
    breakers: [Breaker; 2],
    data: Data,
}

impl Scenario {
    /// `None` is the object store.
    pub fn new(server: Option<Server>) -> Self {
        let mut scenario = server.map_or_else(Self::of_objects, Self::of_tables);
        (scenario.spec["parallelism"], scenario.spec["maxAttempts"]) = (1.into(), 1.into());
        scenario
    }

    fn of_objects() -> Self {
        let bucket = Bucket::new();
        ["a", "b"].iter().for_each(|name| bucket.put(&format!("in/{name}"), format!("{name}\n")));
        let [(from, from_url), (to, to_url)] = [(); 2].map(|()| Breaker::before(&setting("AWS_ENDPOINT_URL")));
        let keys = |url| [&Bucket::credentials()[..3], &[("AWS_ENDPOINT_URL", url)]].concat();
        let read = format!("GET /{}/in/a", bucket.name);
        let stages = [
            (OUTPUT, "/plan"),
            (INPUT, &read),
            (OUTPUT, "partNumber="),
            (OUTPUT, "if-none-match"),
            (OUTPUT, "_SUCCESS?uploads"),
        ];
        Self {
            spec: json!({
                "input": {"files": {"paths": [bucket.url("in/")], "secretName": "from", "maxFilesPerSplit": 1}},
                "output": {"files": {"path": bucket.url("out/"), "secretName": "to"}},
            }),
            secrets: [("from", keys(from_url)), ("to", keys(to_url))],
            reason: "StoreUnreachable",
            stages: stages.map(|(side, words)| (side, words.into())).into(),
            breakers: [from, to],
            data: Data::Objects(bucket),
        }
    }

    /// The output has no key, and so would take a doubled row.
    fn of_tables(server: Server) -> Self {
        let db = Db::new(server);
        db.sql(
            "CREATE TABLE source (id int PRIMARY KEY, word varchar(20)); CREATE TABLE sink (id int, word varchar(20))",
        );
        db.sql(&format!("INSERT INTO source SELECT n, concat('w', n) FROM {}", db.numbers(ROWS)));
        let [(from, from_url), (to, to_url)] = [(); 2].map(|()| Breaker::before(&(db.uri() + "?sslmode=disable")));
        let stages = [
            (INPUT, "LIMIT 0"),
            (OUTPUT, "INSERT INTO mapjob_ledger"),
            (INPUT, server.pick("COPY (", "ORDER BY `id`")),
            (OUTPUT, server.pick("FROM STDIN", "LOAD DATA")),
            (OUTPUT, SPLIT_COMMIT),
            (OUTPUT, "FOR UPDATE"),
        ];
        Self {
            spec: json!({
                "input": {"files": null, "database": {"secretName": "from", "table": "source", "splits": 2}},
                "output": {"files": null, "database": {"secretName": "to", "table": "sink"}},
            }),
            secrets: [("from", vec![("uri", from_url)]), ("to", vec![("uri", to_url)])],
            reason: "DatabaseUnreachable",
            stages: stages.map(|(side, words)| (side, words.into())).into(),
            breakers: [from, to],
            data: Data::Tables(db.into()),
        }
    }

    pub fn db(&self) -> &Db {
        let Data::Tables(db) = &self.data else { panic!("the scenario is one of objects") };
        db
    }

    /// Call it before the job starts.
    pub fn arm(&self, stage: usize, outage: Outage) {
        if let Some((side, words)) = self.stages.get(stage) {
            self.breakers[*side].arm(words, outage);
        }
    }

    /// Ends each outage in turn. `await_telling` returns once the job has told of the outage that has just begun.
    pub fn suffer(&self, outage: Outage, mut await_telling: impl FnMut()) {
        for (stage, (side, words)) in self.stages.iter().enumerate() {
            self.breakers[*side].await_outage(words);
            let began = Instant::now();
            await_telling();
            std::thread::sleep(least_outage().saturating_sub(began.elapsed()));
            println!("{} ({outage:?}) for {:.0?} at {words}", self.reason, began.elapsed());
            self.arm(stage + 1, outage);
            self.breakers[*side].restore();
        }
    }

    /// The first stage's outage lasts for as long as `meanwhile` does.
    pub fn suffer_briefly(&self, meanwhile: impl FnOnce()) {
        let (side, words) = &self.stages[0];
        self.breakers[*side].await_outage(words);
        meanwhile();
        self.breakers[*side].restore();
    }

    /// Turns the first stage's outage into silence.
    pub fn silence(&self) {
        self.breakers[self.stages[0].0].trip(Outage::Silent);
    }

    pub fn assert_exact(&self) {
        match &self.data {
            Data::Objects(bucket) => {
                assert_eq!((bucket.parts("out/"), bucket.try_get("out/_SUCCESS").is_some()), (b"a\nb\n".into(), true));
            }
            Data::Tables(db) => {
                let rows = db.sql("SELECT * FROM sink ORDER BY id");
                assert!(rows.len() == ROWS as usize && rows == db.sql("SELECT * FROM source ORDER BY id"));
            }
        }
    }
}

/// Runs `test` for the store and for two kinds of database, side by side, since it mostly waits.
pub fn for_each_server(test: impl Fn(Scenario) + Sync) {
    std::thread::scope(|scope| {
        for server in [None, Some(Server::Postgres), Some(Server::MySql)] {
            let test = &test;
            scope.spawn(move || test(Scenario::new(server)));
        }
    });
}

/// Cuts each kind of server off. With long outages it also silences each, which takes too long to notice otherwise.
pub fn for_each_server_and_outage(test: impl Fn(Scenario, Outage) + Sync) {
    std::thread::scope(|scope| {
        if !least_outage().is_zero() {
            scope.spawn(|| for_each_server(|scenario| test(scenario, Outage::Silent)));
        }
        for_each_server(|scenario| test(scenario, Outage::Cut));
    });
}

fn least_outage() -> Duration {
    Duration::from_secs(std::env::var("MAPJOB_OUTAGE_SECONDS").map_or(0, |seconds| seconds.parse().unwrap()))
}
