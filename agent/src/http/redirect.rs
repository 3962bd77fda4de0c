//! Tells whether reqwest had already delivered a request when it failed.
//!
//! A call that never connected may be retried, even a POST. But reqwest follows redirects, and if it cannot connect to
//! where one leads, it gives the same error, with the same URL, as if it had not reached the first host. A streamed
//! body would show whether it was read, but reqwest would then stop following 307 and 308. So this module watches for
//! two signs, and either of them is enough:
//!
//! - The client has dropped the body and is still at work. It does so after a 303, and after a 301 or 302 to a POST.
//! - The client's future wakes itself while it is being polled. It does so as it starts on each redirect.
//!
//! A sign that has another cause only costs a retry.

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

use super::exchange::AfterSending;

/// Watches one request. Its body holds a clone, so the count of clones shows when the body has been dropped.
#[derive(Clone, Default)]
pub struct Delivery(Arc<()>);

impl Delivery {
    /// The same bytes, as a body whose end this watches.
    pub fn track(&self, bytes: Bytes) -> Bytes {
        Bytes::from_owner(TrackedBytes { bytes, _delivery: self.clone() })
    }

    /// Runs the client's future. An error that follows a sign of delivery is wrapped in [`AfterSending`].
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
            let polled = sending.as_mut().poll(&mut Context::from_waker(&Waker::from(waker.clone())));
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
    _delivery: Delivery,
}

impl AsRef<[u8]> for TrackedBytes {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// The waker for one poll. Until that poll returns, only the future itself can wake it from the polling thread.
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
