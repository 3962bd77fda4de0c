//! Spreads the HTTP/2 requests for one upstream over as many connections as they need.
//!
//! A server limits the streams on one connection, often to 100, and hyper's client then makes further
//! requests wait. Long-lived streams would thus block every other call to a healthy server.

use std::sync::Arc;

use parking_lot::Mutex;

/// RFC 9113 recommends that a server allow at least this many.
const STREAMS_PER_CONNECTION: usize = 100;

/// Holds clients that each have one connection.
pub struct Http2Pool<C> {
    new_client: Box<dyn Fn() -> C + Send + Sync>,
    clients: Mutex<Vec<Arc<C>>>,
}

fn streams<C>(client: &Arc<C>) -> usize {
    Arc::strong_count(client) - 1
}

impl<C> Http2Pool<C> {
    pub fn new(new_client: impl Fn() -> C + Send + Sync + 'static) -> Self {
        Self {
            new_client: Box::new(new_client),
            clients: Mutex::default(),
        }
    }

    /// Returns a client that has room. The stream counts until what is returned has been dropped.
    pub fn take_stream(&self) -> Arc<C> {
        let mut clients = self.clients.lock();
        let with_room = clients
            .iter()
            .position(|client| streams(client) < STREAMS_PER_CONNECTION);
        let index = with_room.unwrap_or_else(|| {
            clients.push(Arc::new((self.new_client)()));
            clients.len() - 1
        });
        // One spare connection stays open, so that a load near the limit does not keep reopening it.
        while clients.len() > index + 2 && clients.pop_if(|client| streams(client) == 0).is_some() {
        }
        clients[index].clone()
    }
}

#[test]
fn connections_are_added_as_streams_open_and_dropped_after_they_close() {
    let pool = Http2Pool::new(|| ());
    let open: Vec<_> = (0..301).map(|_| pool.take_stream()).collect();
    assert_eq!(
        Vec::from_iter(pool.clients.lock().iter().map(streams)),
        [100, 100, 100, 1]
    );

    drop(open);
    let _one = pool.take_stream();
    assert_eq!(
        Vec::from_iter(pool.clients.lock().iter().map(streams)),
        [1, 0]
    );
}
