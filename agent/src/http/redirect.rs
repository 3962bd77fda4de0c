//! Detects whether reqwest had already delivered a request when it failed.
//!
//! A call that never connected may be retried, even if it is a POST. But reqwest follows redirects.
//! If it cannot connect to a redirect's target, it gives the same error, with the same URL, as if
//! it had not reached the first host. A streamed body would show whether it had been read, but
//! reqwest would then stop following 307 and 308. So this module watches for two signs of a
//! redirect, and either of them is enough:
//!
//! - The client has dropped the body, but is still working. It does that after a 303, and after a
//!   301 or a 302 in response to a POST.
//! - The client's future wakes itself while it is being polled. It does that as it starts on each
//!   redirect.
//!
//! If a sign has some other cause, the only harm is that a safe retry is not made.

use std::{
    future::poll_fn,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Wake, Waker},
    thread::{self, ThreadId},
};

use bytes::Bytes;
use tower::BoxError;

use super::classify::AfterSending;

/// Tracks one request. The request's body holds a clone of this, so the reference count shows when
/// the body has been dropped.
#[derive(Clone, Default)]
pub struct DeliveryTracker(Arc<()>);

impl DeliveryTracker {
    /// Returns the same bytes, tied to this tracker until they are dropped.
    pub fn track(&self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(TrackedBytes {
            bytes,
            _tracker: self.clone(),
        })
    }

    /// Runs the client's future. If an error follows a sign of delivery, it is wrapped in
    /// [`AfterSending`].
    pub async fn watch<T, E: Into<BoxError>>(
        self,
        sending: impl Future<Output = Result<T, E>>,
    ) -> Result<T, BoxError> {
        let mut sending = pin!(sending);
        let mut was_delivered = false;
        let result = poll_fn(|context| {
            let waker = Arc::new(WatchedWaker {
                task: context.waker().clone(),
                polling_thread: thread::current().id(),
                woke_itself: AtomicBool::new(false),
            });
            let polled = sending
                .as_mut()
                .poll(&mut Context::from_waker(&Waker::from(waker.clone())));
            if polled.is_pending() {
                was_delivered |= Arc::strong_count(&self.0) == 1 || waker.woke_itself.load(Relaxed);
            }
            polled
        })
        .await;
        match result.map_err(Into::<BoxError>::into) {
            Err(error) if was_delivered => Err(AfterSending(error).into()),
            other => other,
        }
    }
}

struct TrackedBytes {
    bytes: Bytes,
    _tracker: DeliveryTracker,
}

impl AsRef<[u8]> for TrackedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The waker for one poll. If it is woken from the polling thread before that poll returns, then
/// the future must have woken itself.
struct WatchedWaker {
    task: Waker,
    polling_thread: ThreadId,
    woke_itself: AtomicBool,
}

impl Wake for WatchedWaker {
    fn wake(self: Arc<Self>) {
        if thread::current().id() == self.polling_thread {
            self.woke_itself.store(true, Relaxed);
        }
        self.task.wake_by_ref();
    }
}
