//! Passwords, the throttle on guessing them, and the two secrets that are not in the store.

use std::{net::IpAddr, num::NonZeroU32, sync::Arc, time::Duration};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use fusebox_shared::{
    limits::{NAME_CHARS, PASSWORD_MIN_CHARS},
    text::clipped,
    time::spoken,
};
use governor::{DefaultKeyedRateLimiter, Quota, clock::Clock};
use tokio::{sync::Semaphore, time::timeout};

use super::oidc::Provider;
use crate::{
    http::{Error, Result},
    secret,
};

const ADMIN_TOKEN_MIN_CHARS: usize = 32;
const PASSWORD_MAX_CHARS: usize = 1024;
const HASHES_AT_ONCE: usize = 2;
const HASH_WAIT: Duration = Duration::from_secs(5);
/// One name from one address: a burst of 10, and then two a minute.
const TRIES_FOR_NAME: Quota =
    Quota::per_minute(NonZeroU32::new(2).unwrap()).allow_burst(NonZeroU32::new(10).unwrap());
const TRIES_FOR_ADDRESS: Quota = Quota::per_minute(NonZeroU32::new(60).unwrap());

pub struct Gate {
    admin_token_hash: Option<String>,
    /// Creates the first admin, and works only while there are no local users.
    pub setup_secret: String,
    pub provider: Option<Provider>,
    hashing: Arc<Semaphore>,
    by_name: DefaultKeyedRateLimiter<(String, IpAddr)>,
    by_address: DefaultKeyedRateLimiter<IpAddr>,
}

impl Gate {
    pub fn new(admin_token: Option<&str>, provider: Option<Provider>) -> anyhow::Result<Self> {
        let admin_token = admin_token.map(str::trim).filter(|token| !token.is_empty());
        anyhow::ensure!(
            admin_token.is_none_or(|token| token.len() >= ADMIN_TOKEN_MIN_CHARS && token.is_ascii()),
            "FUSEBOX_ADMIN_TOKEN needs {ADMIN_TOKEN_MIN_CHARS} ASCII characters or more: try openssl rand -hex 24"
        );
        Ok(Self {
            admin_token_hash: admin_token.map(secret::hash),
            provider,
            setup_secret: secret::generate(),
            hashing: Arc::new(Semaphore::new(HASHES_AT_ONCE)),
            by_name: DefaultKeyedRateLimiter::keyed(TRIES_FOR_NAME),
            by_address: DefaultKeyedRateLimiter::keyed(TRIES_FOR_ADDRESS),
        })
    }

    pub fn is_admin_token(&self, hash: &str) -> bool {
        self.admin_token_hash.as_deref() == Some(hash)
    }

    /// Counts one try. The name alone is never the key, so a stranger elsewhere cannot lock anyone out.
    pub fn throttle(&self, name: &str, address: IpAddr) -> Result<()> {
        let by_address = self
            .by_address
            .check_key(&address)
            .map_err(|at| at.wait_time_from(self.by_address.clock().now()));
        let by_name = |()| {
            let tried = self.by_name.check_key(&(clipped(name, NAME_CHARS), address));
            tried.map_err(|at| at.wait_time_from(self.by_name.clock().now()))
        };
        by_address.and_then(by_name).map_err(|wait| {
            let detail = format!("Too many tries. Wait {}.", spoken(wait + Duration::from_secs(1)));
            Error::too_many("throttled", detail, wait)
        })
    }

    pub fn forget_old_tries(&self) {
        self.by_name.retain_recent();
        self.by_address.retain_recent();
    }

    pub async fn hash(&self, password: String) -> Result<String> {
        if !(PASSWORD_MIN_CHARS..=PASSWORD_MAX_CHARS).contains(&password.chars().count()) {
            return Err(Error::invalid(
                "password",
                format!("a password has from {PASSWORD_MIN_CHARS} to 1,024 characters"),
            ));
        }
        let hash = self.slowly(move || Argon2::default().hash_password(password.as_bytes())).await?;
        hash.map(|hash| hash.to_string()).map_err(Error::internal)
    }

    /// Takes as long with no hash as with one, so that the time does not tell which names exist.
    pub async fn verify(&self, password: String, hash: Option<String>) -> Result<bool> {
        self.slowly(move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
            None => {
                let _ = std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
                false
            }
        })
        .await
    }

    async fn slowly<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let turn = timeout(HASH_WAIT, self.hashing.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| Error::unavailable("busy", "Many people are signing in. Try again."))?;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(Error::internal)
    }
}
