//! Sends what agents say to the server, in batches and in order.
//!
//! An agent's request is answered only when the server has answered its batch. Nothing is kept for
//! later, so the agents of a relay that is cut off go stale, and no old acknowledgement can make one
//! look alive.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::StatusCode;
use fusebox_api::relay::{RelayedAnswers, RelayedBatch, RelayedMessage};
use fusebox_shared::{Name, limits::MIB, protocol::HEARTBEAT_INTERVAL, quota::QuotaShares};
use parking_lot::Mutex;
use reqwest::Method;
use tokio::{
    sync::{Notify, oneshot},
    time::sleep,
};

use crate::{Relay, routes::Refusal, upstream::require_success};

/// The time for which messages gather before a batch is sent.
const LINGER: Duration = Duration::from_millis(10);
/// A batch ends with the message that takes it to this size.
const MAX_BATCH_BYTES: usize = MIB / 2;
const MAX_QUEUE_BYTES: usize = 32 * MIB;
/// What a message takes besides its body.
const OVERHEAD_BYTES: usize = 256;

/// An accepted message has an answer only if it asked for shares of quotas.
pub type Answer = Result<Option<QuotaShares>, Refusal>;

pub struct Outbox {
    relay: Name,
    queue: Mutex<Queue>,
    has_messages: Notify,
}

#[derive(Default)]
struct Queue {
    waiting: std::collections::VecDeque<Waiting>,
    bytes: usize,
}

struct Waiting {
    message: RelayedMessage,
    since: Instant,
    answer: oneshot::Sender<Answer>,
}

fn size_of(message: &RelayedMessage) -> usize {
    message.body.len() + OVERHEAD_BYTES
}

impl Outbox {
    pub fn new(relay: Name) -> Self {
        Self {
            relay,
            queue: Mutex::default(),
            has_messages: Notify::new(),
        }
    }

    /// Queues a message. It is sent whether or not anyone waits for the answer. The answer never
    /// comes if the queue is full, or if the batch does not reach the server.
    pub fn push(&self, message: RelayedMessage) -> oneshot::Receiver<Answer> {
        let (answer, answered) = oneshot::channel();
        let queue = &mut *self.queue.lock();
        if queue.bytes < MAX_QUEUE_BYTES {
            queue.bytes += size_of(&message);
            queue.waiting.push_back(Waiting {
                message,
                since: Instant::now(),
                answer,
            });
            self.has_messages.notify_one();
        }
        answered
    }

    /// Takes the oldest messages, except for those that their agents have given up on.
    fn take_batch(&self) -> (Vec<RelayedMessage>, Vec<oneshot::Sender<Answer>>) {
        let queue = &mut *self.queue.lock();
        let (mut messages, mut answers) = (Vec::new(), Vec::new());
        let mut bytes = 0;
        while bytes < MAX_BATCH_BYTES
            && let Some(Waiting {
                message,
                since,
                answer,
            }) = queue.waiting.pop_front()
        {
            queue.bytes -= size_of(&message);
            if since.elapsed() < HEARTBEAT_INTERVAL {
                bytes += size_of(&message);
                messages.push(message);
                answers.push(answer);
            }
        }
        (messages, answers)
    }
}

pub async fn keep_sending(relay: Arc<Relay>) {
    loop {
        let (messages, answers) = relay.outbox.take_batch();
        if messages.is_empty() {
            relay.outbox.has_messages.notified().await;
            sleep(LINGER).await;
            continue;
        }
        // A complete receipt should mean that a pod which starts after a restart gets the change too.
        relay.disk.wait_until_saved(&relay.cache).await;
        match send(&relay, messages).await {
            Ok(RelayedAnswers { refused, shares }) => {
                let mut shares = shares.into_iter().peekable();
                let mut refused = refused.into_iter().peekable();
                for (index, answer) in answers.into_iter().enumerate() {
                    let refusal =
                        refused
                            .next_if(|refusal| refusal.index == index)
                            .map(|refusal| {
                                let status = StatusCode::from_u16(refusal.status)
                                    .unwrap_or(StatusCode::BAD_GATEWAY);
                                Refusal::new(status, refusal.code, refusal.detail)
                            });
                    let granted = shares
                        .next_if(|own| own.index == index)
                        .map(|own| own.answer);
                    let _ = answer.send(refusal.map_or(Ok(granted), Err));
                }
            }
            Err(error) => {
                tracing::debug!(error = format!("{error:#}"), "Fusebox did not take a batch")
            }
        }
    }
}

async fn send(relay: &Relay, messages: Vec<RelayedMessage>) -> anyhow::Result<RelayedAnswers> {
    let batch = RelayedBatch {
        relay: relay.outbox.relay.clone(),
        messages,
    };
    let request = relay
        .upstream
        .request(Method::POST, "messages")
        .json(&batch)
        .timeout(HEARTBEAT_INTERVAL);
    drop(batch);
    Ok(require_success(request.send().await?).await?.json().await?)
}
