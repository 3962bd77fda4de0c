//! Follows the server's stream of the whole environment. Whatever goes wrong, the relay tries
//! again. The cache stays as it is, unless the server refuses the relay's own token.

use std::{
    convert::Infallible,
    pin::pin,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use fusebox_api::relay::{SERVICE_EVENT, SYNCED_EVENT, TOKENS_EVENT};
use fusebox_host::egress;
use fusebox_shared::{
    Name,
    protocol::{HEARTBEAT_EVENT, HEARTBEAT_INTERVAL, Heartbeat, STALE_AFTER},
};
use futures_util::StreamExt;
use reqwest::{Client, Method, RequestBuilder, Response, redirect::Policy};
use serde_json::{Value, from_str};
use sse_stream::SseByteStream;
use tokio::time::{sleep, timeout};

use crate::cache::Cache;

/// There are few relays, so they can try again often without a storm.
const RECONNECT_INTERVAL: Duration = Duration::from_secs(1);

/// The server has answered, and does not accept the relay's own token.
#[derive(Debug, thiserror::Error)]
#[error("the server refuses the relay's own token")]
struct TokenRefused;

/// The server, or its replicas, of which one is used at a time.
pub struct Upstream {
    pub(crate) environment: Name,
    token: String,
    /// Each replica's URL, with no slash at its end, and the client for it.
    servers: Vec<(String, Client)>,
    current: AtomicUsize,
}

impl Upstream {
    /// `urls` is a list with commas.
    pub fn new(urls: &str, token: Option<&str>, environment: &str) -> anyhow::Result<Self> {
        let token = token.map(str::trim).filter(|token| !token.is_empty());
        let token =
            token.context("set FUSEBOX_TOKEN to an agent token for the whole environment")?;
        let mut servers = Vec::new();
        for text in urls.trim().trim_end_matches(',').split(',') {
            let url = egress::parse_url(text)
                .map_err(|why| anyhow::anyhow!("for the server's address, {why}"))?;
            let client = egress::builder(&url)
                .redirect(Policy::none())
                .http1_only()
                .connect_timeout(HEARTBEAT_INTERVAL)
                .build()?;
            servers.push((url.as_str().trim_end_matches('/').to_owned(), client));
        }
        Ok(Self {
            environment: environment
                .parse()
                .map_err(|why| anyhow::anyhow!("the environment {why}"))?,
            token: token.into(),
            current: AtomicUsize::new(fusebox_client::system_random() as usize % servers.len()),
            servers,
        })
    }

    pub(crate) fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let (url, client) = &self.servers[self.current.load(SeqCst) % self.servers.len()];
        let url = format!("{url}/api/v1/envs/{}/relay/{route}", self.environment);
        client.request(method, url).bearer_auth(&self.token)
    }

    pub(crate) async fn follow(&self, cache: &Cache) {
        let mut last_logged = String::new();
        loop {
            let Err(error) = self.follow_once(cache).await;
            let why = format!("{error:#}");
            if cache.link().is_connected || why != last_logged {
                tracing::warn!(why, "there is no stream from Fusebox");
                last_logged = why;
            }
            if error.is::<TokenRefused>() && cache.has_tokens() {
                // The relay can no longer learn which tokens are revoked, so it must trust none.
                cache.set_tokens(Vec::new());
            }
            cache.set_connected(false);
            self.current.fetch_add(1, SeqCst);
            sleep(RECONNECT_INTERVAL).await;
        }
    }

    async fn follow_once(&self, cache: &Cache) -> anyhow::Result<Infallible> {
        let opening = timeout(STALE_AFTER, self.request(Method::GET, "stream").send());
        let response =
            require_success(opening.await.context("the server did not answer")??).await?;
        let mut events = pin!(SseByteStream::new(response.bytes_stream()));
        loop {
            let event = timeout(STALE_AFTER, events.next())
                .await
                .context("the server went silent")?;
            let event = event.context("the server closed the stream")??;
            let data = event.data.unwrap_or_default();
            match event.event.as_deref() {
                Some(HEARTBEAT_EVENT) => {
                    let heartbeat: Heartbeat = from_str(&data)?;
                    // Such a server may have missed a kill switch or a revocation that the cache has.
                    ensure!(
                        !heartbeat.cut_off || !cache.is_filled(),
                        "the server cannot reach its database"
                    );
                    cache.record_heartbeat(&heartbeat);
                }
                Some(TOKENS_EVENT) => cache.set_tokens(from_str(&data)?),
                Some(SERVICE_EVENT) => cache.set_service(from_str(&data)?),
                Some(SYNCED_EVENT) => {
                    let names: Vec<Name> = from_str(&data)?;
                    cache.keep_only(&names);
                    cache.set_connected(true);
                    tracing::info!(services = names.len(), "the cache is up to date");
                }
                _ => {}
            }
        }
    }
}

/// Fails, with the server's own words, unless it accepted the request.
pub(crate) async fn require_success(response: Response) -> anyhow::Result<Response> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let problem = timeout(HEARTBEAT_INTERVAL, response.json::<Value>()).await;
    let problem = problem.ok().and_then(Result::ok).unwrap_or_default();
    ensure!(problem["code"] != "unauthenticated", TokenRefused);
    bail!(
        "the server answered {status}. {}",
        problem["detail"].as_str().unwrap_or_default()
    )
}
