//! `mappers` in pods.

use serde_json::{Value, json};

use crate::services::numbered;
use crate::support::cluster::{Namespace, merged, secret, shell};
use crate::support::service::{Reply, Service};

#[test]
fn mappers_share_a_pod_keep_their_own_secrets_and_change_with_a_rerun() {
    let namespace = Namespace::new();
    namespace.apply(secret("keys", json!({"first": "key-one", "second": "key-two", "word": "hidden"})));
    (0..3).for_each(|file| namespace.bucket.put(&format!("in/{file}"), numbered(file * 5..(file + 1) * 5)));
    let from = |key: &str| json!({"secretKeyRef": {"name": "keys", "key": key}});
    let services = [(); 2].map(|()| Service::for_pods(|call| Reply::json(&call.body)));
    let call = |service: &Service, key: &str| {
        let http = json!({"url": service.url, "headers": [{"name": "x-key", "valueFrom": from(key)}]});
        json!({"http": http, "resources": {"requests": {"cpu": "5m"}}})
    };
    let mappers = |script: &str| -> Value {
        let env = json!([{"name": "MARK", "value": "$(own)"}, {"name": "WORD", "valueFrom": from("word")}]);
        let filter = json!({"jq": "[.[], $ENV.MARK] | @tsv | raw", "env": [{"name": "MARK", "value": "jq"}]});
        json!([
            call(&services[0], "first"),
            call(&services[1], "second"),
            filter,
            merged(shell(script), json!({"env": env}))
        ])
    };
    let input = json!({"files": {"format": "jsonl"}});
    let spec = json!({"input": input, "mappers": mappers("cat; exit 3"), "parallelism": 1, "maxAttempts": 1});
    let job = namespace.submit("chain", spec);
    job.fails("MapperFailed", "mappers[3]: ");

    job.edit(json!({"mappers": mappers("sed \"s/$/ $MARK $WORD/\""), "rerun": 1}));
    assert_eq!(job.succeeds()["counters"]["outputRecords"], 15);
    let expected: String = (0..15).map(|id| format!("{id}\tjq $(own) hidden\n")).collect();
    assert_eq!(String::from_utf8(job.parts()).unwrap(), expected);
    for (service, key) in services.iter().zip(["key-one", "key-two"]) {
        assert_eq!(service.calls().iter().map(|call| &*call.headers["x-key"]).collect::<Vec<_>>(), [key; 15]);
    }
}
