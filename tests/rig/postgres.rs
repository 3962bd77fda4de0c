//! A PostgreSQL server of a test's own, to stop, to start and to take back in time.

use std::{
    os::unix::fs::{MetadataExt, PermissionsExt, chown},
    process::Stdio,
};

use sqlx::{AnyConnection, Connection};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::{Database, run, signal, until, unused_port};

const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub url: String,
    pub folder: TempDir,
    port: u16,
    process: Option<Child>,
}

impl Postgres {
    /// It takes TLS with a certificate for `localhost`, which is in `server.crt` in its folder.
    pub async fn start() -> Self {
        let mut postgres = Self::without_data();
        postgres
            .run("initdb --pgdata data --username fusebox --auth trust --encoding UTF8 --no-locale --no-sync")
            .await;
        postgres.start_again().await;
        postgres
    }

    /// A second server that follows this one by streaming replication.
    pub async fn standby(&self) -> Self {
        let mut standby = Self::without_data();
        let copy = "pg_basebackup --pgdata data --write-recovery-conf --checkpoint fast --no-sync";
        standby.run(&format!("{copy} --dbname {}", self.url)).await;
        standby.start_again().await;
        standby
    }

    fn without_data() -> Self {
        let (folder, port) = (TempDir::new().unwrap(), unused_port());
        let rcgen::CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
        let files = [
            ("server.crt", cert.pem()),
            ("server.key", signing_key.serialize_pem()),
        ]
        .map(|(name, pem)| {
            let path = folder.path().join(name);
            std::fs::write(&path, pem).unwrap();
            std::fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
            path
        });
        // PostgreSQL refuses to run as root.
        if folder.path().metadata().unwrap().uid() == 0 {
            for path in files.iter().chain([&folder.path().to_owned()]) {
                chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
            }
        }
        Self {
            url: format!("postgres://fusebox@127.0.0.1:{port}"),
            folder,
            port,
            process: None,
        }
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// A program that runs in its folder, as its user.
    pub fn command(&self, line: &str) -> Command {
        let (owner, mut words) = (self.folder.path().metadata().unwrap(), line.split(' '));
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(self.folder.path())
            .uid(owner.uid())
            .gid(owner.gid())
            .kill_on_drop(true);
        command
    }

    /// In its folder, where its files are in `data`.
    pub async fn run(&self, line: &str) {
        let ran = run(&mut self.command(line)).await;
        assert_eq!(ran.status, 0, "{ran:?}");
    }

    pub async fn start_again(&mut self) {
        let tls = "-c ssl=on -c ssl_cert_file=../server.crt -c ssl_key_file=../server.key";
        let line = format!(
            "postgres -D data -h 127.0.0.1 -p {} -c unix_socket_directories= -F {tls}",
            self.port
        );
        self.process = Some(self.command(&line).stderr(Stdio::null()).spawn().unwrap());
        sqlx::any::install_default_drivers();
        until(
            async || {
                AnyConnection::connect(&format!("{}/postgres", self.url))
                    .await
                    .map(drop)
            },
            Result::is_ok,
        )
        .await
        .unwrap();
    }

    /// As in a crash.
    pub async fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        signal(process.id().unwrap(), "QUIT").await;
        process.wait().await.unwrap();
    }

    pub async fn database(&self) -> Database {
        Database::on_postgres(&self.url, "template1").await
    }
}
