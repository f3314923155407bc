//! Secrets, certificates and proxies.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Job, numbered};
use crate::support::service::{Reply, Service};
use crate::support::{Ran, Workspace, setting};

fn from_secret(key: &str) -> Value {
    json!({"secretKeyRef": {"name": "api", "key": key}})
}

#[test]
fn a_secret_that_the_service_sends_back_is_in_no_log_status_or_ledger() {
    let service = Service::start(|call| {
        let seen = json!([call.headers["authorization"], call.headers["x-api-key"], call.target]);
        match &*call.body {
            "3" => Reply::new(400, "", seen.to_string()),
            "4" if call.target.contains("env") => Reply::new(401, "", seen.to_string()),
            _ => Reply::json(seen),
        }
    });
    let headers = json!([
        {"name": "Authorization", "scheme": "Bearer", "valueFrom": from_secret("A")},
        {"name": "X-Api-Key", "value": "literal"},
        {"name": "X-Absent", "valueFrom": {"secretKeyRef": {"name": "api", "key": "NONE", "optional": true}}},
    ]);
    let url = format!("{}/v1?token=literal", service.url);
    let http = json!({"url": url, "headers": headers, "body": ".n", "urlFrom": r#""?k=\($ENV.B | @uri)""#, "concurrency": 1, "result": ".[0]"});
    let job = Job::new(&service, numbered(0..5))
        .http(http)
        .with(json!({"mapper": {"env": [{"name": "B", "valueFrom": from_secret("B")}]}}));
    let job = job.allowing_bad_records();
    job.run().assert_failed("InvalidSpec", "--secret api=ENVFILE");
    job.workspace.secret("api", [("A", "hush-header"), ("B", "hush/env")]);

    let ran = Ran::from(job.workspace.job("run", &job.spec).arg("--json").env("RUST_LOG", "debug").output().unwrap());
    assert!(
        ran.assert_failed("AccessDenied", "401").stderr.contains("Bearer [secret]")
            && !ran.to_string().contains("hush"),
        "{ran}"
    );
    assert!(!service.calls()[0].headers.contains_key("x-absent"));
    let journal = job.journal();
    assert!(journal.contains("Bearer") && !journal.contains("hush"), "{journal}");

    // The saved replies serve while the Secret is the same. A new one is never put into them.
    job.run().assert_failed("AccessDenied", "401");
    assert_eq!(service.count(), 4 + 2);
    job.workspace.secret("api", [("A", "hush-renewed"), ("B", "hush/other")]);
    assert_eq!((job.output().0, service.count()), ("\"Bearer hush-renewed\"\n".repeat(4), 6 + 6));
    for name in [job.files("out"), job.files("bad")].concat().iter().filter(|name| !name.starts_with("out/part-")) {
        assert!(!String::from_utf8_lossy(&job.workspace.read(name)).contains("hush"), "{name}");
    }
}

#[test]
fn a_header_with_a_line_end_is_refused_without_being_shown() {
    let service = Service::start(|_| Reply::json(1));
    let job = Job::new(&service, numbered(0..1))
        .http(json!({"headers": [{"name": "X-Key", "valueFrom": from_secret("THE_KEY")}]}));
    let run = |key| Ran::from(job.workspace.job("run", &job.spec).arg("--json").env("THE_KEY", key).output().unwrap());
    assert!(!run("hush\r\nEvil: 1").assert_failed("InvalidSpec", "X-Key").to_string().contains("hush"));
    run("hush\n").assert_succeeded();
    assert_eq!(service.calls()[0].headers["x-key"], "hush");
}

/// A service whose certificate the lab's authority has signed, and that authority.
pub fn signed_service(host: &str) -> (Service, String) {
    let authority = setting("MAPJOB_TEST_DATABASE_CA");
    let service =
        Service::with_tls(host, &Path::new(&authority).with_file_name("data"), |call| Reply::json(&call.body));
    (service, std::fs::read_to_string(authority).unwrap())
}

#[test]
fn a_certificate_is_checked_against_the_public_authorities_or_the_given_ones() {
    let (signed, authority) = signed_service("127.0.0.1");
    let job = |service: &Service| Job::new(service, numbered(0..3)).http(json!({"retries": 0}));
    let trusting = |service, pem: &str| job(service).http(json!({"ca": {"value": pem}}));
    job(&signed).run().assert_failed("ServiceUnreachable", "name its authority in mapper.http.ca");
    trusting(&signed, "nonsense").run().assert_failed("InvalidSpec", "PEM");
    assert_eq!(trusting(&signed, &authority).output().0, numbered(0..3));
    let installed =
        json!({"mapper": {"env": [{"name": "SSL_CERT_FILE", "value": setting("MAPJOB_TEST_DATABASE_CA")}]}});
    assert_eq!(job(&signed).with(installed).output().0, numbered(0..3));

    let folder = Workspace::new();
    let arguments = "req -x509 -newkey rsa:2048 -nodes -subj /CN=own -addext subjectAltName=DNS:localhost -keyout server.key -out server.crt";
    assert!(
        Command::new("openssl")
            .args(arguments.split(' '))
            .current_dir(folder.path())
            .output()
            .unwrap()
            .status
            .success()
    );
    let own = Service::with_tls("127.0.0.1", folder.path(), |call| Reply::json(&call.body));
    let (certificate, by_name) = (
        String::from_utf8(folder.read("server.crt")).unwrap(),
        json!({"url": own.url.replace("127.0.0.1", "localhost")}),
    );
    assert_eq!(trusting(&own, &certificate).http(by_name.clone()).output().0, numbered(0..3));
    trusting(&own, &certificate).run().assert_failed("ServiceUnreachable", "not valid for name");
    trusting(&own, &authority).http(by_name).run().assert_failed("ServiceUnreachable", "certificate");
    trusting(&signed, &certificate).run().assert_failed("ServiceUnreachable", "certificate");
}

#[test]
fn the_proxy_variables_are_followed() {
    let proxy =
        Service::start(|call| if call.method == "CONNECT" { Reply::Tunnel } else { Reply::json(json!(call.target)) });
    let (plain, (secure, authority)) = (Service::start(|_| Reply::json(0)), signed_service("127.0.0.1"));
    let address = proxy.url.replace("//", "//ann:hush@");
    let job = |service, variable: &str, address: &str, spared: &str| {
        let env = json!([{"name": variable, "value": address}, {"name": "no_proxy", "value": spared}]);
        Job::new(service, numbered(0..1)).with(json!({"mapper": {"env": env}}))
    };
    assert_eq!(job(&plain, "http_proxy", &address, "other.invalid").output().0, format!("\"{}/v1\"\n", plain.url));
    assert_eq!(job(&plain, "http_proxy", &address, "a.invalid, 127.0.0.0/8").output().0, "0\n");
    let tunnelled = job(&secure, "https_proxy", &address, "other.invalid").http(json!({"ca": {"value": authority}}));
    assert_eq!(tunnelled.output().0, numbered(0..1));
    let logins: Vec<_> = proxy.calls().iter().map(|call| call.headers["proxy-authorization"].clone()).collect();
    assert_eq!(logins, ["Basic YW5uOmh1c2g="; 2]);
    assert!(!secure.calls()[0].headers.contains_key("proxy-authorization"));
    job(&plain, "http_proxy", "socks5://127.0.0.1:1", "other.invalid").run().assert_failed("InvalidSpec", "HTTP_PROXY");
}
