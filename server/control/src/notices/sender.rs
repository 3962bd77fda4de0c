//! Sends what is in the outbox. Each destination has a task of its own, so a dead one delays no other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use fusebox_api::Notice;
use fusebox_domain::notifications::{Webhook, message};
use fusebox_host::{clock::now, egress};
use fusebox_shared::text::root_cause;
use fusebox_store as store;
use fusebox_store::outbox;
use fusebox_telemetry::DAY;
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use tokio::{task::JoinHandle, time::sleep};

use crate::app::App;

const PAUSE: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// How a destination's last failure begins if it has said that it is gone for good.
const GONE: &str = "It answered 410";

struct Failure {
    why: String,
    /// Set unless the destination has said that it will never take this notice.
    least_wait: Option<Duration>,
}

pub async fn run(app: Arc<App>) {
    let mut sending = HashMap::<String, JoinHandle<()>>::new();
    while app.shutdown.run_until_cancelled(sleep(PAUSE)).await.is_some() {
        // Before the read, so that what a task has just saved is not sent from an older row.
        sending.retain(|_, task| !task.is_finished());
        if !app.cluster.leads() {
            continue;
        }
        let due = async { outbox::due(&mut *app.store.reader().await?, now()).await };
        for webhook in store::within(PATIENCE, due).await.unwrap_or_default() {
            sending.entry(webhook.id.clone()).or_insert_with(|| tokio::spawn(drain(app.clone(), webhook)));
        }
    }
}

async fn drain(app: Arc<App>, mut webhook: Webhook) {
    while !app.shutdown.is_cancelled() && app.cluster.leads() {
        match store::within(2 * PATIENCE, send_oldest(&app, &mut webhook)).await {
            Ok(true) => {}
            Ok(false) => return,
            Err(error) => {
                tracing::warn!(%error, "the outbox cannot be read or written");
                // Or a store that takes no writes would have the notice sent twice a second.
                return sleep(PATIENCE).await;
            }
        }
    }
}

/// Whether to go on with the next.
async fn send_oldest(app: &App, webhook: &mut Webhook) -> store::Result<bool> {
    let oldest = outbox::oldest(&mut *app.store.reader().await?, &webhook.id).await?;
    let Some((position, notice)) = oldest else { return Ok(false) };
    let outcome = post(webhook, &Notice { link: format!("{}{}", app.url, notice.link), ..notice }).await;
    let is_settled = !matches!(outcome, Err(Failure { least_wait: Some(_), .. }));
    let state = &mut webhook.destination;
    match outcome {
        Ok(()) => {
            (state.delivered_at, state.failing_since, state.failure, webhook.failures) =
                (Some(now()), None, None, 0)
        }
        Err(Failure { why, least_wait }) => {
            tracing::warn!(destination = %state.name, why, "a notice was not delivered");
            state.failing_since.get_or_insert(now());
            (state.failure, state.lost) = (Some(why), state.lost + u64::from(is_settled));
            webhook.failures = webhook.failures.saturating_add(1);
            let most = Duration::from_secs(1 << webhook.failures.min(16)).min(LONGEST_WAIT);
            let wait = least_wait
                .map(|least| most.mul_f64(0.5 + fastrand::f64() / 2.0).max(least.min(LONGEST_WAIT)));
            webhook.retry_at = now() + wait.unwrap_or_default();
        }
    }
    let _turn = app.writer.lock().await;
    let mut transaction = app.store.begin().await?;
    match is_settled {
        true => outbox::remove(&mut transaction, &webhook.id, position).await?,
        false => state.lost += outbox::remove_before(&mut transaction, &webhook.id, now().0 - DAY).await?,
    }
    outbox::update_webhook(&mut transaction, webhook).await?;
    transaction.commit().await?;
    Ok(is_settled)
}

fn gone() -> Failure {
    Failure {
        why: format!("{GONE} Gone, so it gets no more notices. Test it to try again."),
        least_wait: None,
    }
}

async fn post(webhook: &Webhook, notice: &Notice) -> Result<(), Failure> {
    let passing = |why| Failure { why, least_wait: Some(Duration::ZERO) };
    // Standard Webhooks asks a sender to stop after a 410. An admin's test finds out whether the destination is back.
    let is_gone = webhook.destination.failure.as_ref().is_some_and(|failure| failure.starts_with(GONE));
    if is_gone && notice.kind != "test" {
        return Err(gone());
    }
    let (body, seconds) = (message::body(notice, webhook.destination.form), now().0 / 1000);
    let signature = message::signature(&webhook.secret, &notice.id, seconds, &body);
    let client = egress::client(&webhook.url)
        .map_err(|error| passing(format!("It cannot be asked: {}.", root_cause(&error))))?;
    let request =
        (client.post(webhook.url.clone()).timeout(PATIENCE).header(CONTENT_TYPE, "application/json"))
            .header("webhook-id", &notice.id)
            .header("webhook-timestamp", seconds)
            .header("webhook-signature", signature.ok_or_else(|| passing("Its secret is damaged.".into()))?);
    let answer = request.body(body).send().await.map_err(|error| match error.is_timeout() {
        true => passing("It did not answer within 10 s.".into()),
        false => passing(format!("It cannot be reached: {}.", root_cause(&error.without_url()))),
    })?;
    let asked = answer.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
    match answer.status().as_u16() {
        200..300 => Ok(()),
        410 => Err(gone()),
        status => Err(Failure {
            why: format!("It answered {}.", answer.status()),
            least_wait: (!matches!(status, 400 | 413 | 422)).then(|| Duration::from_secs(asked.unwrap_or(0))),
        }),
    }
}
