//! Gives Redis and PostgreSQL the same two atomic operations on a record.

use std::{str::FromStr, time::Duration};

use tokio::time::timeout;

use super::{postgres::PostgresStore, redis::RedisStore};

/// How long the store has to answer one operation.
pub const STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// The value of `--dedup-store`.
pub enum StoreUrl {
    Redis(Box<::redis::Client>),
    Postgres(Box<sqlx::postgres::PgConnectOptions>),
}

impl FromStr for StoreUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let scheme = text
            .split_once("://")
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        let url = match scheme.as_deref() {
            Some("redis" | "rediss") => ::redis::Client::open(text)
                .ok()
                .map(Box::new)
                .map(Self::Redis),
            Some("postgres" | "postgresql") => text.parse().ok().map(Box::new).map(Self::Postgres),
            _ => None,
        };
        url.ok_or(
            "--dedup-store must be a URL like redis://HOST:6379 or postgres://USER@HOST/DATABASE"
                .into(),
        )
    }
}

pub enum Store {
    Redis(RedisStore),
    Postgres(PostgresStore),
}

impl Store {
    pub fn open(url: StoreUrl) -> anyhow::Result<Self> {
        Ok(match url {
            StoreUrl::Redis(client) => Self::Redis(RedisStore::new(*client)?),
            StoreUrl::Postgres(options) => Self::Postgres(PostgresStore::new(*options)),
        })
    }

    /// Stores `claim` for `lifetime`, unless the id already has a record. Returns the record that it
    /// then has.
    pub async fn claim(&self, id: &str, claim: &str, lifetime: Duration) -> anyhow::Result<String> {
        let claiming = async {
            match self {
                Self::Redis(store) => anyhow::Ok(store.claim(id, claim, lifetime).await?),
                Self::Postgres(store) => Ok(store.claim(id, claim, lifetime).await?),
            }
        };
        timeout(STORE_TIMEOUT, claiming).await?
    }

    /// If the id still has `claim`, replaces that with `record` for `lifetime`, or removes it.
    pub async fn replace(
        &self,
        id: &str,
        claim: &str,
        record: Option<&str>,
        lifetime: Duration,
    ) -> anyhow::Result<()> {
        let replacing = async {
            match self {
                Self::Redis(store) => anyhow::Ok(store.replace(id, claim, record, lifetime).await?),
                Self::Postgres(store) => Ok(store.replace(id, claim, record, lifetime).await?),
            }
        };
        timeout(STORE_TIMEOUT, replacing).await?
    }
}
