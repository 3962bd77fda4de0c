//! Starting and stopping the client block for up to a second. An async caller must not be blocked,
//! and may not be running on Tokio, so that work goes to a thread of its own.

use std::{io, thread};

use tokio::sync::oneshot;

/// Runs `work` on a new thread, and waits for its result without blocking.
pub async fn unblock<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = oneshot::channel();
    thread::Builder::new()
        .name("fusebox-wait".into())
        .spawn(move || sender.send(work()).is_ok())?;
    receiver.await.map_err(io::Error::other)
}
