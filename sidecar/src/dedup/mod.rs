//! Runs a write that has an `Idempotency-Key` at most once, across all of a service's instances.
//!
//! Before a write is forwarded, its key is claimed in a store that the instances share. The claim is
//! then replaced by the response, which is replayed to any duplicate. A claim is given up only if
//! the write certainly did not run. So after a crash its key stays claimed, and a duplicate is told
//! that the outcome is unknown. While the store is down, no keyed write is forwarded.

mod postgres;
mod record;
mod redis;
mod store;

use std::{net::Ipv4Addr, sync::Arc, time::Duration};

use axum::{
    http::{HeaderName, HeaderValue, StatusCode, header, request::Parts, uri::Authority},
    response::{IntoResponse, Response},
};
use fusebox_agent::http::{
    Body,
    proxy::{IDEMPOTENCY_KEY, grpc_status_in, is_event_stream},
};
use fusebox_client::system_random;
use fusebox_host::clock::now;
use fusebox_shared::{limits::MIB, text::root_cause};
use sha2::{Digest, Sha256};
use tokio::time::{sleep, timeout};

pub use self::store::StoreUrl;
use self::{
    record::{Progress, Record, StoredResponse},
    store::Store,
};
use crate::problem::{NoAnswer, Problem, rejection};

const MAX_KEY_BYTES: usize = 255;
const MAX_REQUEST_BYTES: usize = 4 * MIB;
const MAX_RESPONSE_BYTES: usize = MIB;
/// A response that could not be stored is tried again this many times, a second apart.
const SAVE_RETRIES: u32 = 20;
/// A header whose name holds one of these words may say who the caller is.
const CREDENTIAL_WORDS: &[&str] = &[
    "account",
    "auth",
    "cert",
    "client-id",
    "cookie",
    "customer",
    "email",
    "identity",
    "jwt",
    "key",
    "oidc",
    "principal",
    "secret",
    "session",
    "tenant",
    "token",
    "user",
];

pub struct Dedup {
    store: Store,
    /// Several services and environments may share one store.
    namespace: String,
    key_header: Option<HeaderName>,
}

/// A request that is ready to have its key claimed.
pub struct KeyedWrite {
    /// The record's key in the store.
    id: String,
    /// A digest of everything that a duplicate must repeat.
    fingerprint: String,
    head: Parts,
    body: Body,
    /// A stream's body has not been read, and its response is not kept.
    is_stream: bool,
}

pub fn is_keyed_write(head: &Parts) -> bool {
    !head.method.is_safe() && head.headers.contains_key(IDEMPOTENCY_KEY)
}

fn digest<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hex::encode(hasher.finalize())
}

/// A host's name may tell tenants apart. An address or a port tells only instances apart.
fn host_name(host: Option<HeaderValue>) -> Option<String> {
    let authority = Authority::try_from(host?.as_bytes()).ok()?;
    let name = authority.host();
    let is_address = name.starts_with('[') || name.parse::<Ipv4Addr>().is_ok();
    (!is_address).then(|| name.to_ascii_lowercase())
}

fn fingerprint(head: &Parts, host: &str, body: &[u8]) -> String {
    let is_credential = |name: &HeaderName| {
        name != IDEMPOTENCY_KEY
            && name != header::USER_AGENT
            && CREDENTIAL_WORDS
                .iter()
                .any(|word| name.as_str().contains(word))
    };
    let mut credentials: Vec<_> = head
        .headers
        .iter()
        .filter(|(name, _)| is_credential(name))
        .collect();
    credentials.sort_by_key(|(name, _)| name.as_str());
    let target = head
        .uri
        .path_and_query()
        .map_or("", |target| target.as_str());
    let request = [
        head.method.as_str().as_bytes(),
        host.as_bytes(),
        target.as_bytes(),
        body,
    ];
    let credentials = credentials
        .iter()
        .flat_map(|(name, value)| [name.as_str().as_bytes(), value.as_bytes()]);
    digest(request.into_iter().chain(credentials))
}

/// Returns the response to a duplicate of a write that may or may not have taken effect.
pub fn outcome_unknown() -> Response {
    let detail = "An earlier request with this Idempotency-Key never finished, so it may or may not have taken \
                  effect. Find out which, and use a new key if you need to send it again.";
    rejection(StatusCode::CONFLICT, "outcome_unknown", detail.into())
}

fn retry_soon(response: Response) -> Response {
    (
        [(header::RETRY_AFTER, HeaderValue::from_static("1"))],
        response,
    )
        .into_response()
}

/// Answers a request whose key has been claimed before.
fn answer_duplicate(stored: &str, fingerprint: &str) -> Response {
    let Ok(record) = serde_json::from_str::<Record>(stored) else {
        return outcome_unknown();
    };
    if record.fingerprint != fingerprint {
        let detail =
            "This Idempotency-Key has been used with another method, URL, body or credentials.";
        return rejection(
            StatusCode::UNPROCESSABLE_ENTITY,
            "key_reused",
            detail.into(),
        );
    }
    match record.progress {
        Progress::Running { until, .. } if now() < until => {
            let detail =
                "An earlier request with this Idempotency-Key has not finished. Ask again soon.";
            retry_soon(rejection(StatusCode::CONFLICT, "in_flight", detail.into()))
        }
        Progress::Running { .. } | Progress::Unknown => outcome_unknown(),
        Progress::Answered(response) => response.replay().unwrap_or_else(outcome_unknown),
        Progress::NotKept { status } => {
            let detail = format!(
                "An earlier request with this Idempotency-Key was answered with {status}. That response was a \
                 stream or over 1 MiB, so it was not kept."
            );
            rejection(StatusCode::CONFLICT, "already_answered", detail)
        }
    }
}

/// Whether the service has refused a request before acting on it. The caller is then expected to send
/// it again, perhaps with new credentials. gRPC's RESOURCE_EXHAUSTED can also follow a write.
fn was_not_run(response: &Response<Body>) -> bool {
    matches!(response.status().as_u16(), 401 | 429)
        || grpc_status_in(response.headers()) == Some(401)
}

/// Reads a response as far as it can be kept. Returns it with what is to be stored, which is `None`
/// if the write did not run.
async fn receive(
    sent: Result<Response<Body>, NoAnswer>,
    is_stream: bool,
) -> (Response, Option<Progress>) {
    let mut response = match sent {
        Ok(response) => response,
        Err(error) => {
            return (
                error.response(),
                error.may_have_arrived().then_some(Progress::Unknown),
            );
        }
    };
    if was_not_run(&response) {
        return (response.map(axum::body::Body::new), None);
    }
    let status = response.status();
    if !is_stream
        && !is_event_stream(response.headers())
        && let Err(error) = response.body_mut().buffer_up_to(MAX_RESPONSE_BYTES).await
    {
        let detail = format!("The service's response broke off: {}", root_cause(&*error));
        let response = rejection(StatusCode::SERVICE_UNAVAILABLE, "transient", detail);
        return (response, Some(Progress::Unknown));
    }
    let progress = match StoredResponse::of(&response) {
        Some(stored) => Progress::Answered(stored),
        None => Progress::NotKept {
            status: status.as_u16(),
        },
    };
    (response.map(axum::body::Body::new), Some(progress))
}

async fn read_whole(body: &mut Body) -> Result<&[u8], Problem> {
    let read = body.buffer_up_to(MAX_REQUEST_BYTES).await;
    read.map_err(|error| Problem::malformed(&root_cause(&*error)))?;
    match body.as_buffered() {
        Some(bytes) if bytes.len() <= MAX_REQUEST_BYTES => Ok(bytes),
        _ => {
            let detail = "A write with an Idempotency-Key can have a body of at most 4 MiB.";
            Err(Problem::new(
                StatusCode::PAYLOAD_TOO_LARGE,
                "too_large",
                detail,
            ))
        }
    }
}

impl Dedup {
    /// This connects to the store only when a write needs it, so the sidecar can start without it.
    pub fn new(
        url: StoreUrl,
        environment: &str,
        service: &str,
        key_header: Option<HeaderName>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            store: Store::open(url)?,
            namespace: format!("fusebox:idempotency:{environment}:{service}"),
            key_header,
        })
    }

    /// Checks a write's key, and reads its body unless it is a stream. `host` is the one that the
    /// caller asked for.
    pub async fn read(
        &self,
        mut head: Parts,
        host: Option<HeaderValue>,
        mut body: Body,
        is_stream: bool,
    ) -> Result<KeyedWrite, Problem> {
        // The standard puts the key in quotes, and most clients do not.
        let key = match Vec::from_iter(
            head.headers
                .get_all(IDEMPOTENCY_KEY)
                .iter()
                .map(HeaderValue::as_bytes),
        )[..]
        {
            [[b'"', key @ .., b'"'] | key] if (1..=MAX_KEY_BYTES).contains(&key.len()) => key,
            _ => {
                return Err(Problem::malformed(
                    "Send one Idempotency-Key, of 1 to 255 bytes.",
                ));
            }
        };
        let tenant = self
            .key_header
            .as_ref()
            .and_then(|name| head.headers.get(name));
        let id = digest([tenant.map_or(&[][..], HeaderValue::as_bytes), key]);

        let bytes = if is_stream {
            &[]
        } else {
            head.headers.remove(header::EXPECT);
            read_whole(&mut body).await?
        };
        Ok(KeyedWrite {
            id: format!("{}:{id}", self.namespace),
            fingerprint: fingerprint(&head, &host_name(host).unwrap_or_default(), bytes),
            head,
            body,
            is_stream,
        })
    }

    /// Runs a write with `send`, unless it is a duplicate. The service has `time_limit` in which to
    /// answer, and its response is kept for `keep`.
    pub async fn run_once<F: Future<Output = Result<Response<Body>, NoAnswer>>>(
        self: Arc<Self>,
        write: KeyedWrite,
        keep: Duration,
        time_limit: Duration,
        send: impl FnOnce(Parts, Body) -> F,
    ) -> Response {
        let KeyedWrite {
            id,
            fingerprint,
            head,
            body,
            is_stream,
        } = write;
        let running = Progress::Running {
            owner: format!("{:016x}", system_random()),
            until: now() + time_limit,
        };
        let claim = Record::encode(&fingerprint, running);
        match self.store.claim(&id, &claim, time_limit + keep).await {
            Ok(stored) if stored == claim => {}
            Ok(stored) => return answer_duplicate(&stored, &fingerprint),
            Err(error) => {
                tracing::error!(
                    error = root_cause(&*error),
                    "the dedup store cannot be used, so a keyed write was refused"
                );
                // The claim may have been stored although no answer came.
                tokio::spawn(self.keep_trying(id, claim, None, keep));
                let detail =
                    "The store of idempotency keys cannot be reached, so the request was not run.";
                return retry_soon(rejection(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "dedup_store",
                    detail.into(),
                ));
            }
        }

        let answering = async { receive(send(head, body).await, is_stream).await };
        // A stream may take as long as it likes, provided that it is not silent.
        let time_limit = if is_stream { Duration::MAX } else { time_limit };
        let (response, progress) = timeout(time_limit, answering).await.unwrap_or_else(|_| {
            let detail = "The service did not answer in time.".into();
            (
                rejection(StatusCode::GATEWAY_TIMEOUT, "timeout", detail),
                Some(Progress::Unknown),
            )
        });
        let record = progress.map(|progress| Record::encode(&fingerprint, progress));
        if let Err(error) = self
            .store
            .replace(&id, &claim, record.as_deref(), keep)
            .await
        {
            tracing::error!(
                error = root_cause(&*error),
                "the response to a keyed write could not be stored"
            );
            tokio::spawn(self.keep_trying(id, claim, record, keep));
        }
        response
    }

    async fn keep_trying(
        self: Arc<Self>,
        id: String,
        claim: String,
        record: Option<String>,
        keep: Duration,
    ) {
        for _ in 0..SAVE_RETRIES {
            sleep(Duration::from_secs(1)).await;
            if self
                .store
                .replace(&id, &claim, record.as_deref(), keep)
                .await
                .is_ok()
            {
                return;
            }
        }
    }
}
