//! A new, empty database for each test.

use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};
use tempfile::TempDir;

use super::Proxy;

pub struct Database {
    pub url: String,
    pub folder: TempDir,
    /// The way to PostgreSQL, and its real address.
    postgres: Option<(Proxy, String)>,
    lock: Option<AnyConnection>,
}

async fn connect(url: &str) -> AnyConnection {
    sqlx::any::install_default_drivers();
    AnyConnection::connect(url).await.unwrap()
}

impl Database {
    /// Of the engine that the tests were asked to run on.
    pub async fn new() -> Self {
        match std::env::var("FUSEBOX_TEST_POSTGRES") {
            Ok(server) => Self::on_postgres(&server, "template1").await,
            Err(_) => Self::on_sqlite(),
        }
    }

    pub fn on_sqlite() -> Self {
        let folder = TempDir::new().unwrap();
        let url = format!("sqlite://{}", folder.path().join("fusebox.db").display());
        Self {
            url,
            folder,
            postgres: None,
            lock: None,
        }
    }

    pub async fn on_postgres(server: &str, template: &str) -> Self {
        let name = format!("test_{:x}", fastrand::u64(..));
        let create = AssertSqlSafe(format!("CREATE DATABASE {name} TEMPLATE {template}"));
        connect(&format!("{server}/postgres"))
            .await
            .execute(create)
            .await
            .unwrap();
        let (user, address) = server
            .rsplit_once('@')
            .expect("write postgres://USER@HOST:PORT");
        let proxy = Proxy::to(address).await;
        let url = format!("{user}@{}/{name}", proxy.address);
        Self {
            url,
            folder: TempDir::new().unwrap(),
            postgres: Some((proxy, address.into())),
            lock: None,
        }
    }

    /// The same PostgreSQL database, by a way that is cut apart from this one.
    pub async fn by_another_way(&self) -> Self {
        let (own, address) = self.postgres.as_ref().unwrap();
        let proxy = Proxy::to(address).await;
        let url = self.url.replace(&own.address, &proxy.address);
        Self {
            url,
            folder: TempDir::new().unwrap(),
            postgres: Some((proxy, address.clone())),
            lock: None,
        }
    }

    /// With the engine's own means. No server may be running on it.
    pub async fn copy(&self) -> Self {
        let (server, name) = self.url.rsplit_once('/').unwrap();
        let Some((proxy, address)) = &self.postgres else {
            let copy = Self::on_sqlite();
            std::fs::copy(self.folder.path().join(name), copy.folder.path().join(name)).unwrap();
            return copy;
        };
        Self::on_postgres(&server.replace(&proxy.address, address), name).await
    }

    /// A copy that does not show that it is one, as when a snapshot of the whole disk is put back.
    pub async fn copy_as_disk_snapshot(&self) -> Self {
        let copy = self.copy().await;
        copy.execute("DELETE FROM store_identity").await;
        copy
    }

    /// The way to PostgreSQL.
    pub fn proxy(&self) -> &Proxy {
        &self.postgres.as_ref().unwrap().0
    }

    /// Connections to PostgreSQL stay open, and nothing passes.
    pub fn black_hole(&self) {
        self.postgres.as_ref().unwrap().0.black_hole();
    }

    pub async fn execute(&self, statement: impl Into<String>) {
        let mut connection = connect(&self.url).await;
        connection
            .execute(AssertSqlSafe(statement.into()))
            .await
            .unwrap();
        connection.close().await.unwrap();
    }

    /// The one value that a statement selects.
    pub async fn text(&self, statement: &'static str) -> String {
        sqlx::query_scalar(statement)
            .fetch_one(&mut connect(&self.url).await)
            .await
            .unwrap()
    }

    /// The numbers that a statement with one parameter selects from the history.
    pub async fn history_numbers(&self, statement: &'static str, parameter: i64) -> Vec<i64> {
        let mut connection = super::history::connect(&self.url).await.unwrap();
        sqlx::query_scalar(statement)
            .bind(parameter)
            .fetch_all(&mut connection)
            .await
            .unwrap()
    }

    /// Cuts the way to PostgreSQL, or holds SQLite's write lock.
    pub async fn cut(&mut self) {
        match &self.postgres {
            Some((proxy, _)) => proxy.cut(),
            None => {
                self.lock
                    .insert(connect(&self.url).await)
                    .execute("BEGIN IMMEDIATE")
                    .await
                    .unwrap();
            }
        }
    }

    pub async fn mend(&mut self) {
        if let Some((proxy, address)) = &self.postgres {
            proxy.lead_to(address);
        }
        if let Some(lock) = self.lock.take() {
            lock.close().await.unwrap();
        }
    }
}
