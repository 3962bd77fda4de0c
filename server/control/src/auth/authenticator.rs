//! Checks credentials and passwords.
//!
//! Most credentials are in the directory. The two secrets that are not, the admin token and the
//! setup secret, are kept here. Hashing a password is slow on purpose, so only a few run at once.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use fusebox_domain::{Error, Result, secret};
use fusebox_shared::{limits::PASSWORD_MIN_CHARS, time::humanize};
use tokio::{sync::Semaphore, time::timeout};

use super::{
    Caller, Credential,
    oidc::Provider,
    throttle::{Client, Throttle},
};
use crate::registry::Registry;

const MIN_ADMIN_TOKEN_CHARS: usize = 32;
const MAX_PASSWORD_CHARS: usize = 1024;
const MAX_CONCURRENT_HASHES: usize = 2;
/// How long a request waits for one of the hashing permits.
const HASH_PERMIT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a sign-in waits in the throttle's queue.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(15);
/// How often an open stream's session is checked for having expired.
const RECHECK_INTERVAL: Duration = Duration::from_secs(60);

pub struct Authenticator {
    admin_token_hash: Option<String>,
    /// The secret in the link that creates the first admin. It works only while there are no local
    /// users.
    pub setup_secret: String,
    /// The identity provider, if single sign-on is configured.
    pub provider: Option<Provider>,
    hash_permits: Arc<Semaphore>,
    throttle: Throttle,
}

fn busy() -> Error {
    Error::unavailable("busy", "Many people are signing in. Try again.")
}

impl Authenticator {
    pub fn new(admin_token: Option<&str>, provider: Option<Provider>) -> anyhow::Result<Self> {
        let admin_token = admin_token.map(str::trim).filter(|token| !token.is_empty());
        anyhow::ensure!(
            admin_token
                .is_none_or(|token| token.len() >= MIN_ADMIN_TOKEN_CHARS && token.is_ascii()),
            "FUSEBOX_ADMIN_TOKEN needs {MIN_ADMIN_TOKEN_CHARS} ASCII characters or more: try openssl rand -hex 24"
        );
        Ok(Self {
            admin_token_hash: admin_token.map(secret::hash),
            provider,
            setup_secret: secret::generate(),
            hash_permits: Arc::new(Semaphore::new(MAX_CONCURRENT_HASHES)),
            throttle: Throttle::default(),
        })
    }

    /// Returns the caller that `credential` stands for now.
    pub fn authenticate(&self, registry: &Registry, credential: &Credential) -> Result<Caller> {
        let hash = credential.hash();
        if matches!(credential, Credential::Token(_))
            && self.admin_token_hash.as_ref() == Some(&hash)
        {
            return Ok(Caller::admin_token(credential));
        }
        Caller::find(&registry.directory(), credential, &hash)
    }

    /// Completes when the caller's credential stops working, or its role changes.
    pub async fn until_refused(&self, registry: &Registry, caller: &Caller) {
        let mut directory = registry.directory.subscribe();
        while self
            .authenticate(registry, &caller.credential)
            .is_ok_and(|latest| latest.role == caller.role)
        {
            let _ = timeout(RECHECK_INTERVAL, directory.changed()).await;
        }
    }

    /// Compares hashes, so that the time of the comparison does not reveal the secret.
    pub fn is_setup_secret(&self, given: &str) -> bool {
        secret::hash(given) == secret::hash(&self.setup_secret)
    }

    /// Whether `password` is that of the user `name`. `hash` is `None` if there is no such user.
    /// Fails if the client has given too many wrong passwords for this name.
    pub async fn check_password(
        &self,
        name: &str,
        client: &Client,
        password: String,
        hash: Option<String>,
    ) -> Result<bool> {
        let _turn = timeout(QUEUE_TIMEOUT, self.throttle.wait_for_turn(client))
            .await
            .map_err(|_| busy())?;
        if let Err(wait) = self.throttle.take(name, client, Instant::now()) {
            let detail = format!(
                "Too many tries. Wait {}.",
                humanize(wait + Duration::from_secs(1))
            );
            return Err(Error::too_many("throttled", detail, wait));
        }
        let is_right = self.verify_password(password, hash).await;
        if !matches!(is_right, Ok(false)) {
            self.throttle.give_back(name, client);
        }
        is_right
    }

    /// Frees the throttle's memory of clients that have been idle for long enough.
    pub fn forget_old_tries(&self) {
        self.throttle.forget_idle(Instant::now());
    }

    /// Checks the length of a new password, and returns the hash to store.
    pub async fn hash_password(&self, password: String) -> Result<String> {
        if !(PASSWORD_MIN_CHARS..=MAX_PASSWORD_CHARS).contains(&password.chars().count()) {
            return Err(Error::invalid(
                "password",
                format!("a password has from {PASSWORD_MIN_CHARS} to 1,024 characters"),
            ));
        }
        let hash = self
            .hash_blocking(move || Argon2::default().hash_password(password.as_bytes()))
            .await?;
        hash.map(|hash| hash.to_string()).map_err(Error::internal)
    }

    /// This takes as long with no hash as with one, so the time does not reveal which names exist.
    async fn verify_password(&self, password: String, hash: Option<String>) -> Result<bool> {
        self.hash_blocking(
            move || match hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
                Some(hash) => Argon2::default()
                    .verify_password(password.as_bytes(), &hash)
                    .is_ok(),
                None => {
                    let _ =
                        std::hint::black_box(Argon2::default().hash_password(password.as_bytes()));
                    false
                }
            },
        )
        .await
    }

    /// Runs `work` on a blocking thread. The thread holds the permit, so a request that is
    /// cancelled does not free it early.
    async fn hash_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T> {
        let permit = timeout(
            HASH_PERMIT_TIMEOUT,
            self.hash_permits.clone().acquire_owned(),
        )
        .await;
        let permit = permit.map_err(|_| busy())?;
        let task = tokio::task::spawn_blocking(move || {
            let _permit = permit;
            work()
        });
        task.await.map_err(Error::internal)
    }
}
