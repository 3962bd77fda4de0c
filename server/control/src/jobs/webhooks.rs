//! Delivers the notices in the outbox to their webhooks.
//!
//! Each destination has a task of its own, so one that is down delays no other. A destination gets
//! its notices in order, and a notice that fails is retried with backoff for up to a day.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fusebox_api::Notice;
use fusebox_domain::notifications::{Webhook, message};
use fusebox_engine::backoff;
use fusebox_host::{clock::now, egress};
use fusebox_shared::{
    policy::{Backoff, Jitter},
    text::root_cause,
};
use fusebox_store as store;
use fusebox_store::outbox;
use fusebox_telemetry::DAY;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{Context, Job, Runtime};
use crate::writer::Writer;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(10);
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
/// Without this pause, a store that refuses writes would have one notice sent twice a second.
const PAUSE_AFTER_STORE_ERROR: Duration = Duration::from_secs(10);
const BACKOFF: Backoff = Backoff {
    base: Duration::from_secs(2),
    max: Duration::from_secs(300),
    multiplier: 2.0,
    jitter: Jitter::Equal,
};
/// The backoff has reached its maximum long before this many failures.
const MAX_COUNTED_FAILURES: u32 = 16;

/// A destination's last failure begins with this if it has said that it is gone for good.
const GONE: &str = "It answered 410";

pub struct Webhooks {
    sender: Arc<Sender>,
    /// The task that is sending to each destination, by the destination's id.
    tasks: HashMap<String, JoinHandle<()>>,
}

impl Job for Webhooks {
    const NAME: &'static str = "webhooks";
    const INTERVAL: Duration = Duration::from_millis(500);
    const RUNTIME: Runtime = Runtime::Writes;
    const LEADER_ONLY: bool = true;

    fn new(context: &Context) -> Self {
        let sender = Sender {
            writer: context.writer.clone(),
            public_url: context.public_url.clone(),
            shutdown: context.shutdown.clone(),
        };
        Self {
            sender: Arc::new(sender),
            tasks: HashMap::new(),
        }
    }

    async fn run(&mut self) -> fusebox_domain::Result<()> {
        // This comes before the read, so that no task starts from a row that its predecessor has
        // since updated.
        self.tasks.retain(|_, task| !task.is_finished());
        let due =
            async { outbox::due(&mut *self.sender.writer.store.reader().await?, now()).await };
        for webhook in store::within(STORE_TIMEOUT, due).await.unwrap_or_default() {
            self.tasks.entry(webhook.id.clone()).or_insert_with(|| {
                tokio::spawn(self.sender.clone().drain(webhook).in_current_span())
            });
        }
        Ok(())
    }
}

struct Sender {
    writer: Arc<Writer>,
    public_url: String,
    shutdown: CancellationToken,
}

impl Sender {
    /// Sends a destination's notices until none is left or one has to be retried later.
    async fn drain(self: Arc<Self>, mut webhook: Webhook) {
        while !self.shutdown.is_cancelled() && self.writer.cluster.leads() {
            match store::within(
                REQUEST_TIMEOUT + STORE_TIMEOUT,
                self.send_oldest(&mut webhook),
            )
            .await
            {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    tracing::warn!(%error, "the outbox cannot be read or written");
                    sleep(PAUSE_AFTER_STORE_ERROR).await;
                    return;
                }
            }
        }
    }

    /// Sends the oldest notice and stores the outcome. Returns whether to go on with the next one.
    async fn send_oldest(&self, webhook: &mut Webhook) -> store::Result<bool> {
        let oldest = outbox::oldest(&mut *self.writer.store.reader().await?, &webhook.id).await?;
        let Some((position, notice)) = oldest else {
            return Ok(false);
        };
        let notice = Notice {
            link: format!("{}{}", self.public_url, notice.link),
            ..notice
        };
        let outcome = post(webhook, &notice).await;
        let will_retry = outcome
            .as_ref()
            .is_err_and(|failure| failure.retry_after.is_some());
        match outcome {
            Ok(()) => record_success(webhook),
            Err(failure) => record_failure(webhook, failure),
        }

        let _write_lock = self.writer.lock().await;
        let mut transaction = self.writer.store.begin().await?;
        if will_retry {
            let expired =
                outbox::remove_before(&mut transaction, &webhook.id, now().0 - DAY).await?;
            webhook.destination.lost += expired;
        } else {
            outbox::remove(&mut transaction, &webhook.id, position).await?;
        }
        outbox::update_webhook(&mut transaction, webhook).await?;
        transaction.commit().await?;
        Ok(!will_retry)
    }
}

struct Failure {
    reason: String,
    /// The shortest wait before a retry, or `None` if the destination will never accept the notice.
    retry_after: Option<Duration>,
}

impl Failure {
    fn temporary(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            retry_after: Some(Duration::ZERO),
        }
    }

    fn gone() -> Self {
        let reason = format!("{GONE} Gone, so it gets no more notices. Test it to try again.");
        Self {
            reason,
            retry_after: None,
        }
    }
}

fn record_success(webhook: &mut Webhook) {
    webhook.destination.delivered_at = Some(now());
    webhook.destination.failing_since = None;
    webhook.destination.failure = None;
    webhook.failures = 0;
}

fn record_failure(
    webhook: &mut Webhook,
    Failure {
        reason,
        retry_after,
    }: Failure,
) {
    let destination = &mut webhook.destination;
    tracing::warn!(destination = %destination.name, why = reason, "a notice was not delivered");
    destination.failing_since.get_or_insert(now());
    destination.failure = Some(reason);
    webhook.failures = webhook.failures.saturating_add(1);
    if let Some(requested) = retry_after {
        let retry = webhook.failures.min(MAX_COUNTED_FAILURES);
        let wait = backoff::wait(&BACKOFF, retry, Duration::ZERO, fastrand::f64());
        webhook.retry_at = now() + wait.max(requested.min(BACKOFF.max));
    } else {
        destination.lost += 1;
        webhook.retry_at = now();
    }
}

async fn post(webhook: &Webhook, notice: &Notice) -> Result<(), Failure> {
    // Standard Webhooks asks a sender to stop after a 410. An admin's test finds out whether the
    // destination is back.
    let is_gone = webhook
        .destination
        .failure
        .as_ref()
        .is_some_and(|failure| failure.starts_with(GONE));
    if is_gone && notice.kind != "test" {
        return Err(Failure::gone());
    }
    let client = egress::client(&webhook.url).map_err(|error| {
        Failure::temporary(format!("It cannot be asked: {}.", root_cause(&error)))
    })?;
    let body = message::body(notice, webhook.destination.form);
    let timestamp = now().0 / 1000;
    let signature = message::signature(&webhook.secret, &notice.id, timestamp, &body)
        .ok_or_else(|| Failure::temporary("Its secret is damaged."))?;
    let request = client
        .post(webhook.url.clone())
        .timeout(REQUEST_TIMEOUT)
        .header(CONTENT_TYPE, "application/json")
        .header("webhook-id", &notice.id)
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", signature)
        .body(body);
    let response = request.send().await.map_err(|error| {
        if error.is_timeout() {
            Failure::temporary("It did not answer within 10 s.")
        } else {
            Failure::temporary(format!(
                "It cannot be reached: {}.",
                root_cause(&error.without_url())
            ))
        }
    })?;

    let retry_after = match response.status().as_u16() {
        200..300 => return Ok(()),
        410 => return Err(Failure::gone()),
        400 | 413 | 422 => None,
        _ => {
            let seconds = response
                .headers()
                .get(RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok());
            Some(Duration::from_secs(seconds.unwrap_or(0)))
        }
    };
    Err(Failure {
        reason: format!("It answered {}.", response.status()),
        retry_after,
    })
}
