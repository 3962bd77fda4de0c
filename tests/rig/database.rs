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
    pub async fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let Ok(server) = std::env::var("FUSEBOX_TEST_POSTGRES") else {
            let url = format!("sqlite://{}", folder.path().join("fusebox.db").display());
            return Self { url, folder, postgres: None, lock: None };
        };
        let name = format!("test_{:x}", fastrand::u64(..));
        let create = AssertSqlSafe(format!("CREATE DATABASE {name}"));
        connect(&format!("{server}/postgres")).await.execute(create).await.unwrap();
        let (user, address) = server.rsplit_once('@').expect("write postgres://USER@HOST:PORT");
        let proxy = Proxy::to(address).await;
        let url = format!("{user}@{}/{name}", proxy.address);
        Self { url, folder, postgres: Some((proxy, address.into())), lock: None }
    }

    pub async fn execute(&self, statement: &'static str) {
        connect(&self.url).await.execute(statement).await.unwrap();
    }

    /// The numbers that a statement with one parameter selects from the history.
    pub async fn history_numbers(&self, statement: &'static str, parameter: i64) -> Vec<i64> {
        let mut connection = super::history::connect(&self.url).await.unwrap();
        sqlx::query_scalar(statement).bind(parameter).fetch_all(&mut connection).await.unwrap()
    }

    /// Cuts the way to PostgreSQL, or holds SQLite's write lock.
    pub async fn cut(&mut self) {
        match &self.postgres {
            Some((proxy, _)) => proxy.cut(),
            None => {
                self.lock.insert(connect(&self.url).await).execute("BEGIN IMMEDIATE").await.unwrap();
            }
        }
    }

    pub async fn mend(&mut self) {
        self.postgres.iter().for_each(|(proxy, address)| proxy.lead_to(address));
        if let Some(lock) = self.lock.take() {
            lock.close().await.unwrap();
        }
    }
}
