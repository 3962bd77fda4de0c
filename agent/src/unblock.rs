//! Starting and stopping the client block for up to a second. An async caller must not be blocked,
//! and may not be running on Tokio, so that work goes to a thread of its own.

use std::{io, thread};

use tokio::sync::oneshot;

/// Runs `work` on a new thread, and waits for its result without blocking.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = oneshot::channel();
    // What the work logs goes to the caller's subscriber, inside the caller's span.
    let subscriber = tracing::dispatcher::get_default(Clone::clone);
    let span = tracing::Span::current();
    thread::Builder::new()
        .name("fusebox-wait".into())
        .spawn(move || {
            let result = tracing::dispatcher::with_default(&subscriber, || span.in_scope(work));
            sender.send(result).is_ok()
        })?;
    receiver.await.map_err(io::Error::other)
}
