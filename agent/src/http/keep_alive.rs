//! Distinguishes a reused connection that the server closed from a real failure of the dependency.
//!
//! A server may close an idle connection at any moment, and a request that is already on its way is
//! then lost. That says nothing about the server's health, and RFC 9110 allows an idempotent
//! request to be sent again. If a new connection breaks, that is a real failure, and only the retry
//! policy may repeat its request.
//!
//! hyper's client, which reqwest also uses, does not say whether a connection was reused. But it
//! does give the local port with each response and each error. So this module remembers the ports
//! on which responses have arrived.

use std::{
    error::Error,
    io::{self, ErrorKind},
    iter::successors,
    sync::atomic::{AtomicU16, Ordering::Relaxed},
};

use http::Extensions;
use hyper_util::client::legacy::{self, connect::HttpInfo};

/// The size of the table of ports. It is a prime, because some systems use only even ports.
const SLOTS: usize = 2039;

/// A request extension that asks the client to open a new connection, and not to use its pool.
#[derive(Clone, Copy, Debug)]
pub struct NewConnection;

/// The local ports of the connections that have recently carried a response.
#[derive(Debug)]
pub struct UsedConnections([AtomicU16; SLOTS]);

impl Default for UsedConnections {
    fn default() -> Self {
        Self([const { AtomicU16::new(0) }; SLOTS])
    }
}

fn local_port(extensions: &Extensions) -> Option<u16> {
    Some(extensions.get::<HttpInfo>()?.local_addr().port())
}

fn is_closed_by_peer(error: &(dyn Error + 'static)) -> bool {
    if let Some(error) = error.downcast_ref::<hyper::Error>() {
        return error.is_incomplete_message() || error.is_canceled() || error.is_closed();
    }
    matches!(
        error.downcast_ref::<io::Error>().map(io::Error::kind),
        Some(
            ErrorKind::ConnectionReset
                | ErrorKind::ConnectionAborted
                | ErrorKind::BrokenPipe
                | ErrorKind::UnexpectedEof
        )
    )
}

impl UsedConnections {
    fn slot(&self, port: u16) -> &AtomicU16 {
        &self.0[usize::from(port) % SLOTS]
    }

    /// Records the connection that a response arrived on.
    pub fn remember(&self, response_extensions: &Extensions) {
        if let Some(port) = local_port(response_extensions) {
            self.slot(port).store(port, Relaxed);
        }
    }

    /// Returns true if a request failed because the server closed a connection that had already
    /// carried a response.
    pub fn closed_on_reuse(&self, error: &(dyn Error + 'static)) -> bool {
        let causes = || successors(Some(error), |cause| (*cause).source());
        let Some(connection) =
            causes().find_map(|cause| cause.downcast_ref::<legacy::Error>()?.connect_info())
        else {
            return false;
        };
        let mut extensions = Extensions::new();
        connection.get_extras(&mut extensions);
        let Some(port) = local_port(&extensions) else {
            return false;
        };
        let was_used = self
            .slot(port)
            .compare_exchange(port, 0, Relaxed, Relaxed)
            .is_ok();
        was_used && causes().any(is_closed_by_peer)
    }
}
