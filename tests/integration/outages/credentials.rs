//! Tokens that expire, passwords that are rotated, and sources of credentials that fail.

use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::{Value, json};

use super::{held_mapper, while_held};
use crate::support::cluster::output;
use crate::support::proxy::{Fault, Proxy};
use crate::support::service::{Reply, Service};
use crate::support::{Bucket, Running, Workspace, program, setting, unique};
use crate::tables::server::{Db, Server};

const ROLE: &str = "arn:aws:iam::000000000000:role/test";

/// The answer of the store's own STS, and in it the key, the secret and the token.
fn temporary_keys() -> (String, [String; 3]) {
    let mut curl = Command::new("curl");
    let keys = format!("{}:{}", setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"));
    curl.args(["-fsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:sts", "--user", &keys]);
    curl.args(["-d", "Action=AssumeRole&Version=2011-06-15", &setting("AWS_ENDPOINT_URL")]);
    let answer = output(&mut curl, "").unwrap();
    let text = |name| answer.split(&format!("<{name}>")).nth(1).unwrap().split('<').next().unwrap().to_owned();
    let keys = ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(text);
    (answer, keys)
}

fn copy(bucket: &Bucket, secret: Option<&str>) -> Value {
    ["a", "b"].iter().for_each(|name| bucket.put(&format!("in/{name}"), format!("{name}\n")));
    json!({
        "input": {"files": {"paths": [bucket.url("in/")], "secretName": secret, "maxFilesPerSplit": 1}},
        "output": {"files": {"path": bucket.url("out/"), "secretName": secret}},
        "parallelism": 1, "maxAttempts": 1,
    })
}

#[test]
fn a_token_that_expires_is_replaced_by_the_one_that_the_secret_gets() {
    let (bucket, workspace, has_expired) = (Bucket::new(), Workspace::new(), Arc::new(AtomicBool::new(false)));
    let refuses = has_expired.clone();
    let proxy =
        Proxy::start(move |request| match refuses.load(Relaxed) && request.headers.contains("x-amz-security-token:") {
            true => Fault::Answer(400, "<Error><Code>ExpiredToken</Code></Error>".into()),
            false => Fault::None,
        });
    let (_, [key, secret, token]) = temporary_keys();
    let expiring = [
        ("AWS_ACCESS_KEY_ID", key),
        ("AWS_SECRET_ACCESS_KEY", secret),
        ("AWS_SESSION_TOKEN", token.clone()),
        ("AWS_ENDPOINT_URL", proxy.url()),
    ];
    workspace.secret("s3", expiring.clone());
    let mut spec = copy(&bucket, Some("s3"));
    spec["mapper"] = held_mapper();
    let mut run = Running::start(&workspace, &mut workspace.job("run", &spec));
    while_held(&workspace, || has_expired.store(true, Relaxed));
    run.says("CredentialsUnavailable");
    workspace.secret("s3", proxy.credentials());
    let ran = run.end();
    assert!(ran.assert_succeeded().status["failures"] == json!([]) && !ran.to_string().contains(&token), "{ran}");
    assert_eq!(bucket.parts("out/"), b"a\nb\n");

    // A token that has never worked is a wrong password.
    workspace.secret("s3", expiring);
    workspace.run(spec).assert_failed("AccessDenied", "expired");
}

#[test]
fn a_native_mapper_waits_for_new_keys_and_gets_them() {
    let (bucket, workspace) = (Bucket::new(), Workspace::new());
    let proxy = Proxy::start(|request| match request.method == "GET" && request.target.contains("/in/order") {
        true if request.headers.contains("x-amz-security-token:") => {
            Fault::Answer(400, "<Error><Code>ExpiredToken</Code></Error>".into())
        }
        _ => Fault::None,
    });
    let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
    workspace.secret("s3", names.into_iter().zip(temporary_keys().1).chain([("AWS_ENDPOINT_URL", proxy.url())]));
    bucket.put("in/order", r#"{"id": 7, "lines": [{"quantity": 2, "cents": 3}]}"#);
    let spec = json!({
        "input": {"files": {"paths": [bucket.url("in/")], "secretName": "s3"}}, "output": {"files": {"path": "out"}},
        "mapper": {"command": [program("examples/order_totals")], "protocol": "Native"}, "maxAttempts": 1,
    });
    let mut run = Running::start(&workspace, &mut workspace.job("run", &spec));
    run.says("CredentialsUnavailable");
    workspace.secret("s3", proxy.credentials());
    run.end().assert_succeeded();
    assert_eq!(workspace.parts("out"), b"{\"id\":7,\"cents\":6}\n");
}

#[test]
fn a_source_of_credentials_is_waited_for_while_it_fails_but_not_when_it_refuses() {
    let (answer, [key, secret, token]) = temporary_keys();
    let of_container =
        json!({"AccessKeyId": key, "SecretAccessKey": secret, "Token": token, "Expiration": "2100-01-01T00:00:00Z"});
    let of_sts =
        answer.replace("AssumeRoleRes", "AssumeRoleWithWebIdentityRes").replace("<Arn><", &format!("<Arn>{ROLE}<"));
    for (variable, keys) in
        [("AWS_CONTAINER_CREDENTIALS_FULL_URI", of_container.to_string()), ("AWS_ENDPOINT_URL_STS", of_sts)]
    {
        let (bucket, workspace, status) = (Bucket::new(), Workspace::new(), Arc::new(std::sync::Mutex::new(403)));
        println!("by {variable}");
        let current = status.clone();
        let source = Service::start(move |_| match *current.lock().unwrap() {
            200 => Reply::new(200, "", keys.clone()),
            other => Reply::status(other),
        });
        let mut command = workspace.job("run", &copy(&bucket, None));
        command.env_remove("AWS_ACCESS_KEY_ID").env_remove("AWS_SECRET_ACCESS_KEY").env("HOME", workspace.path());
        command.env(variable, &source.url);
        if variable.ends_with("STS") {
            command.env("AWS_ROLE_ARN", ROLE);
            command.env("AWS_WEB_IDENTITY_TOKEN_FILE", workspace.write("token", "hunter2"));
        }
        let refused = crate::support::Ran::from(command.output().unwrap());
        assert!(
            refused.code == 1 && refused.stderr.contains("AccessDenied") && !refused.stderr.contains("hunter2"),
            "{refused}"
        );

        *status.lock().unwrap() = 503;
        let mut run = Running::start(&workspace, &mut command);
        run.says("CredentialsUnavailable");
        *status.lock().unwrap() = 200;
        run.end().assert_succeeded();
        assert_eq!(bucket.parts("out/"), b"a\nb\n");
    }
}

#[test]
fn a_password_that_is_rotated_is_waited_for_until_the_secret_has_it() {
    for server in [Server::Postgres, Server::MySql] {
        let (db, user) = (Db::new(server), unique("user").replace('-', "_"));
        let password = server.pick("PASSWORD", "IDENTIFIED BY");
        db.sql(&format!("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT n FROM {}", db.numbers(100)));
        db.sql(&format!("CREATE USER {user} {password} 'first'; GRANT SELECT ON t TO {user}"));
        let url = format!("{}://{user}@{}", server.pick("postgres", "mysql"), db.uri().split_once('@').unwrap().1);
        db.workspace.secret("db", [("password", "first")]);
        let spec = json!({
            "input": Db::spec(json!({"url": url, "table": "t", "splits": 2})), "output": {"files": {"path": "out"}},
            "mapper": held_mapper(), "parallelism": 1, "maxAttempts": 1,
        });
        let mut run = Running::start(&db.workspace, &mut db.workspace.job("run", &spec));
        while_held(&db.workspace, || drop(db.sql(&format!("ALTER USER {user} {password} 'second'"))));
        run.says("CredentialsUnavailable");
        db.workspace.secret("db", [("password", "second")]);
        assert_eq!(run.end().assert_succeeded().status["counters"]["outputRecords"], 100);
        db.sql(&format!("{}DROP USER {user}", server.pick(format!("DROP OWNED BY {user}; "), String::new())));
    }
}
