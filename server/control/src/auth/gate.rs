//! Passwords, the throttle on guessing them, and the two secrets that are not in the store.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use fusebox_domain::{Error, Result, secret};
use fusebox_shared::{limits::PASSWORD_MIN_CHARS, time::spoken};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    oidc::provider::Provider,
    throttle::{Client, Throttle},
};

const ADMIN_TOKEN_MIN_CHARS: usize = 32;
const PASSWORD_MAX_CHARS: usize = 1024;
const HASHES_AT_ONCE: usize = 2;
const HASH_WAIT: Duration = Duration::from_secs(5);
const TURN_WAIT: Duration = Duration::from_secs(15);

pub struct Gate {
    admin_token_hash: Option<String>,
    /// Creates the first admin, and works only while there are no local users.
    pub setup_secret: String,
    pub provider: Option<Provider>,
    hashing: Arc<Semaphore>,
    throttle: Throttle,
}

fn busy() -> Error {
    Error::unavailable("busy", "Many people are signing in. Try again.")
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
            throttle: Throttle::default(),
        })
    }

    pub fn is_admin_token(&self, hash: &str) -> bool {
        self.admin_token_hash.as_deref() == Some(hash)
    }

    /// Whether `password` is that of the user `name`, whose `hash` is None if there is no such user. A client that has
    /// given too many wrong passwords for the name is refused with 429.
    pub async fn check_password(
        &self,
        name: &str,
        client: &Client,
        password: String,
        hash: Option<String>,
    ) -> Result<bool> {
        let _turn = timeout(TURN_WAIT, self.throttle.wait_for_turn(client)).await.map_err(|_| busy())?;
        if let Err(wait) = self.throttle.take(name, client, Instant::now()) {
            let detail = format!("Too many tries. Wait {}.", spoken(wait + Duration::from_secs(1)));
            return Err(Error::too_many("throttled", detail, wait));
        }
        let is_right = self.verify(password, hash).await;
        if !matches!(is_right, Ok(false)) {
            self.throttle.give_back(name, client);
        }
        is_right
    }

    pub fn forget_old_tries(&self) {
        self.throttle.forget_idle(Instant::now());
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
    async fn verify(&self, password: String, hash: Option<String>) -> Result<bool> {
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
        let turn = turn.map_err(|_| busy())?;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(Error::internal)
    }
}
