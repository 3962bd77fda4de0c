//! What every operator's write goes through: its share of capacity, `Idempotency-Key`, and finishing even if the caller
//! hangs up.
//!
//! A key is reserved before the effect, and the answer is kept in the effect's own transaction. A refusal is
//! not kept, so the same key may be tried again. Answers can hold a new token, so they are encrypted with the
//! caller's credential, of which the store has only a hash.

use std::{collections::HashSet, sync::Arc, time::Duration};

use axum::{
    extract::{FromRequestParts, MatchedPath, Request, State},
    http::{StatusCode, header, request::Parts},
    middleware::Next,
    response::{IntoResponse, Response},
};
use chacha20poly1305::{
    ChaCha20Poly1305, Nonce,
    aead::{Aead, Generate, KeyInit},
};
use fusebox_api::Role;
use fusebox_host::secret;
use fusebox_shared::Time;
use parking_lot::Mutex;
use serde::Serialize;
use tokio::time::timeout;

use super::{Error, LONGEST_REQUEST, Result, extract};
use crate::{
    access::Caller,
    app::App,
    change::{Change, OVERTAKEN},
    store,
    store::{Connection, answers::Answer},
};

const LONGEST_WRITE: Duration = Duration::from_secs(20);
/// An apply of thousands of services is many short changes, and it leaves time for others between them.
const LONGEST_APPLY: Duration = Duration::from_secs(120);

/// How often a large change is tried as a draft.
const DRAFTS: usize = 3;

/// The keys of the writes in flight.
#[derive(Clone, Default)]
pub struct Reservations(Arc<Mutex<HashSet<String>>>);

pub struct Reservation {
    among: Reservations,
    key_hash: String,
    request_hash: String,
    cipher: ChaCha20Poly1305,
}

/// A caller who may change something.
pub struct Writer {
    pub app: Arc<App>,
    pub caller: Caller,
    reservation: Option<Arc<Reservation>>,
}

impl Writer {
    pub async fn begin(&self) -> Result<Change> {
        Change::begin(&self.app, self.caller.source.clone(), self.reservation.clone()).await
    }

    /// See [`Change::begin_large`].
    pub async fn begin_large(&self) -> Result<Change> {
        Change::begin_large(&self.app, self.caller.source.clone(), self.reservation.clone()).await
    }

    /// Runs `work`, which must commit the change that it is given, on a [`Change::draft`]. If other changes keep
    /// overtaking it, the last try has the turn to write from its start.
    pub async fn draft<T, F>(&self, work: impl Fn(Change) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for _ in 0..DRAFTS {
            let draft =
                Change::draft(&self.app, self.caller.source.clone(), self.reservation.clone()).await?;
            match work(draft).await {
                Err(error) if error.problem.code == OVERTAKEN => {}
                outcome => return outcome,
            }
        }
        let change = self.begin_large().await?;
        work(change).await
    }

    /// Keeps the answer to a write that took several changes. It may be long, so it is encrypted before the turn to
    /// write is taken.
    pub async fn keep_answer(&self, answer: &(impl Serialize + Sync)) -> Result<()> {
        let Some(reservation) = &self.reservation else { return Ok(()) };
        let sealed = tokio::task::block_in_place(|| reservation.seal(answer))?;
        self.begin_large().await?.commit_keeping(Some(sealed)).await
    }
}

impl FromRequestParts<Arc<App>> for Writer {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let caller = Caller::from_request_parts(parts, app).await?;
        Ok(Self { app: app.clone(), caller, reservation: parts.extensions.get().cloned() })
    }
}

/// The time that a request gets, if it needs more than others do.
pub fn longer_limit(request: &Request) -> Option<Duration> {
    let route = request.extensions().get::<MatchedPath>()?;
    let is_apply = !request.method().is_safe() && route.as_str() == "/api/v1/envs/{env}/policies";
    is_apply.then_some(LONGEST_APPLY)
}

/// Runs `work` to its end whether or not anyone still waits, so that a commit always reaches memory.
pub async fn to_the_end<T: Send + 'static>(
    app: &App,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    to_the_end_within(app, LONGEST_WRITE, work).await
}

async fn to_the_end_within<T: Send + 'static>(
    app: &App,
    limit: Duration,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    app.capacity
        .spawn_urgent(app.writes.track_future(timeout(limit, work)))
        .await
        .map_err(Error::internal)?
        .map_err(|_| Error::unconfirmed())
}

pub async fn guard(
    State((app, needed)): State<(Arc<App>, Role)>,
    caller: Caller,
    request: Request,
    next: Next,
) -> Result<Response> {
    if request.method().is_safe() {
        return app.capacity.read(next.run(request)).await;
    }
    let _place =
        if needed == Role::Operator { &app.capacity.flips } else { &app.capacity.other_writes }.enter(1)?;
    let limit = longer_limit(&request).unwrap_or(LONGEST_WRITE);
    let (mut parts, body) = request.into_parts();
    let reading = timeout(LONGEST_REQUEST, extract::bytes(Request::from_parts(parts.clone(), body)));
    let too_slow = |_| Error::unavailable("timed_out", "The request's body took over 30 s.");
    let body = reading.await.map_err(too_slow)??;
    let reservation = parts.headers.get("idempotency-key").map(|key| {
        if !(1..=255).contains(&key.len()) {
            return Err(Error::invalid("Idempotency-Key", "a key has from 1 to 255 characters"));
        }
        let (credential, key) = (caller.credential.secret().as_bytes(), key.as_bytes());
        let request = [credential, parts.method.as_str().as_bytes(), parts.uri.path().as_bytes(), &body];
        app.reservations.reserve(credential, key, secret::digest(&request))
    });
    let (reservation, shared) = (reservation.transpose()?, app.clone());
    let write = async move {
        if let Some(reservation) = reservation {
            let kept =
                store::answers::find(&mut *shared.store.urgent().await?, &reservation.key_hash).await?;
            if let Some(kept) = kept {
                return reservation.replay(&kept);
            }
            parts.extensions.insert(Arc::new(reservation));
        }
        Ok(next.run(Request::from_parts(parts, body.into())).await)
    };
    to_the_end_within(&app, limit, write).await?
}

fn in_flight() -> Error {
    Error::conflict("in_flight", "A request with this Idempotency-Key is still running.")
}

impl Reservations {
    fn reserve(&self, credential: &[u8], key: &[u8], request: [u8; 32]) -> Result<Reservation> {
        let key_hash = hex::encode(secret::digest(&[b"key", credential, key]));
        if !self.0.lock().insert(key_hash.clone()) {
            return Err(in_flight());
        }
        let cipher = ChaCha20Poly1305::new(&secret::digest(&[b"answer", credential, key]).into());
        Ok(Reservation { among: self.clone(), key_hash, request_hash: hex::encode(request), cipher })
    }
}

impl Reservation {
    /// Refuses if the same key has meanwhile taken effect on another replica. The next try gets its answer.
    pub async fn still_holds(&self, db: &mut Connection) -> Result<()> {
        store::answers::find(db, &self.key_hash).await?.map_or(Ok(()), |_| Err(in_flight()))
    }

    pub fn seal(&self, answer: &impl Serialize) -> Result<Answer> {
        let (nonce, plain) = (Nonce::generate(), serde_json::to_vec(answer).map_err(Error::internal)?);
        let encrypted = self.cipher.encrypt(&nonce, &plain[..]).map_err(Error::internal)?;
        let sealed = hex::encode([&nonce[..], &encrypted].concat());
        Ok(Answer { request_hash: self.request_hash.clone(), sealed })
    }

    pub async fn keep(&self, db: &mut Connection, answer: &Answer, now: Time) -> Result<()> {
        Ok(store::answers::add(db, &self.key_hash, answer, now).await?)
    }

    fn replay(&self, kept: &Answer) -> Result<Response> {
        if kept.request_hash != self.request_hash {
            let detail = "This Idempotency-Key was used for a different request. Use a new key.";
            return Err(Error::new(StatusCode::UNPROCESSABLE_ENTITY, "key_reused", detail));
        }
        let sealed = hex::decode(&kept.sealed).map_err(Error::internal)?;
        let (nonce, encrypted) =
            sealed.split_first_chunk::<12>().ok_or_else(|| Error::internal("a short answer"))?;
        let answer = self.cipher.decrypt(nonce.into(), encrypted).map_err(Error::internal)?;
        Ok(([(header::CONTENT_TYPE, "application/json")], answer).into_response())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.among.0.lock().remove(&self.key_hash);
    }
}
