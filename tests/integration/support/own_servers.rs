//! A MinIO and databases that no other test uses, so that they can be killed or set up otherwise.

use std::path::Path;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::support::cluster::output;
use crate::support::{repository, setting, wait_for};
use crate::tables::server::Client;

/// Below the range from which the kernel picks ports, so that a restart finds its port still free.
fn some_port() -> u16 {
    fastrand::u16(20_000..30_000)
}

pub struct Store {
    pub url: String,
    data: TempDir,
    server: Option<Child>,
}

impl Store {
    pub const BUCKET: &str = "own";
    /// No resolver knows it, so it is reached only through a proxy. Below it, a host's name is a bucket's.
    pub const DOMAIN: &str = "store.invalid";
    pub const KMS_KEY: &str = "own-key";

    pub fn start() -> Self {
        Self::speaking("http", TempDir::new().unwrap())
    }

    /// With the certificate of the lab's databases.
    pub fn start_with_tls() -> Self {
        let (data, theirs) =
            (TempDir::new().unwrap(), Path::new(&setting("MAPJOB_TEST_DATABASE_CA")).with_file_name("data"));
        for (from, to) in [("server.crt", "public.crt"), ("server.key", "private.key")] {
            std::fs::copy(theirs.join(from), data.path().join(to)).unwrap();
        }
        Self::speaking("https", data)
    }

    fn speaking(scheme: &str, data: TempDir) -> Self {
        let url = format!("{scheme}://{}:{}", setting("LAB_HOST_IP"), some_port());
        let mut store = Self { url, data, server: None };
        store.restart();
        store.put("", "");
        store
    }

    pub fn restart(&mut self) {
        self.kill();
        let mut minio = Command::new("minio");
        minio.args(["server", "--quiet", "--address", self.url.split_once("//").unwrap().1]);
        minio.arg("--certs-dir").arg(self.data.path()).arg(self.data.path().join("objects"));
        minio
            .env("MINIO_ROOT_USER", setting("AWS_ACCESS_KEY_ID"))
            .env("MINIO_ROOT_PASSWORD", setting("AWS_SECRET_ACCESS_KEY"));
        minio
            .env("MINIO_DOMAIN", Self::DOMAIN)
            .env("MINIO_KMS_SECRET_KEY", format!("{}:{}=", Self::KMS_KEY, "A".repeat(43)));
        minio.env("MINIO_UPDATE", "off").env("MINIO_BROWSER", "off").stdout(Stdio::null()).stderr(Stdio::null());
        self.server = Some(minio.spawn().unwrap());
        wait_for("MinIO", || self.request("", &[], "").ok());
    }

    pub fn put(&self, key: &str, text: &str) {
        self.request(&format!("{}/{key}", Self::BUCKET), &["-X", "PUT", "--data-binary", "@-"], text).unwrap();
    }

    pub fn get(&self, key: &str) -> String {
        self.request(&format!("{}/{key}", Self::BUCKET), &[], "").unwrap()
    }

    /// `options` are curl's.
    pub fn request(&self, path: &str, options: &[&str], body: &str) -> Result<String, String> {
        let keys = format!("{}:{}", setting("AWS_ACCESS_KEY_ID"), setting("AWS_SECRET_ACCESS_KEY"));
        let mut curl = Command::new("curl");
        curl.args(["-fsS", "--noproxy", "*", "--aws-sigv4", "aws:amz:us-east-1:s3", "--user", &keys]);
        curl.args(["--cacert", &setting("MAPJOB_TEST_DATABASE_CA")]);
        curl.args(["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]).args(options).arg(format!("{}/{path}", self.url));
        output(&mut curl, body)
    }

    pub fn kill(&mut self) {
        if let Some(mut server) = self.server.take() {
            server.kill().ok();
            server.wait().ok();
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.kill();
    }
}

pub struct Postgres {
    state: String,
    port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let port = some_port();
        let postgres = Self { state: format!("/var/tmp/mapjob-chaos-{port}"), port };
        postgres.script(&["up"]).unwrap();
        postgres
    }

    pub fn uri(&self) -> String {
        let shared = setting("MAPJOB_TEST_POSTGRES");
        format!("{}@{}:{}/mapjob", shared.split_once('@').unwrap().0, setting("LAB_HOST_IP"), self.port)
    }

    /// That of the MySQL which runs beside it.
    pub fn mysql_uri(&self) -> String {
        self.uri()
            .replacen("postgres", "mysql", 1)
            .replace(&format!(":{}/", self.port), &format!(":{}/", self.port + 2))
    }

    /// Starts a streaming replica that has every commit before the commit is answered, and returns its URI.
    pub fn replicate(&self) -> String {
        self.script(&["replicate"]).unwrap();
        self.uri().replace(&format!(":{}/", self.port), &format!(":{}/", self.port + 4))
    }

    /// Starts a replica of the `mysql` or `mariadb` that runs beside it. Returns both URIs, the primary's first.
    pub fn replicate_mysql(&self, name: &str) -> [String; 2] {
        self.script(&["replicate", name]).unwrap();
        let port = self.port + if name == "mysql" { 2 } else { 3 };
        [port, port + 3].map(|port| self.mysql_uri().replace(&format!(":{}/", self.port + 2), &format!(":{port}/")))
    }

    /// A file of the servers, such as `ca.crt` or `data/server.key`.
    pub fn file(&self, name: &str) -> String {
        format!("{}/{name}", self.state)
    }

    pub fn restart(&self) {
        self.script(&["restart", "postgres"]).unwrap();
    }

    pub fn kill(&self) {
        self.script(&["kill", "postgres"]).unwrap();
    }

    pub fn sql(&self, sql: &str) -> Vec<String> {
        Client::at(&self.uri()).sql(sql)
    }

    fn script(&self, arguments: &[&str]) -> Result<String, String> {
        let mut script = Command::new(repository("tests/lab/databases"));
        script.env("LAB_DATABASE_STATE", &self.state).env("LAB_DATABASE_PORT", self.port.to_string());
        output(script.args(arguments), "")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.script(&["down"]).ok();
    }
}
