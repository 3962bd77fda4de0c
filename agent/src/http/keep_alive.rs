//! Tells a kept-alive connection that closed under a request from a dependency that failed.
//!
//! A server may close an idle connection at any moment, and a request that is already on its way is then lost. That
//! says nothing about the server's health, and RFC 9110 lets an idempotent request go again. A new connection that
//! breaks is a real failure, and only the retry policy may repeat its request.
//!
//! hyper's client, which is also inside reqwest, does not say whether a connection was reused. It does give the local
//! port with each answer and each error, so this module remembers the ports on which answers came.

use std::{
    error::Error,
    io::{self, ErrorKind},
    iter::successors,
    sync::atomic::{AtomicU16, Ordering::Relaxed},
};

use http::Extensions;
use hyper_util::client::legacy::{self, connect::HttpInfo};

/// A prime, because some systems hand out even ports only.
const SLOTS: usize = 2039;

/// As an extension of a request: asks the client not to take a connection from its pool.
#[derive(Clone, Copy, Debug)]
pub struct NewConnection;

/// The local ports of the connections that most recently carried an answer.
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

fn is_closure(error: &(dyn Error + 'static)) -> bool {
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

    /// Notes the connection of the answer that has these extensions.
    pub fn remember(&self, answer: &Extensions) {
        if let Some(port) = local_port(answer) {
            self.slot(port).store(port, Relaxed);
        }
    }

    /// Whether a request failed because the other side closed a connection that had answered before.
    pub fn closed_on_reuse(&self, error: &(dyn Error + 'static)) -> bool {
        let causes = || successors(Some(error), |cause| (*cause).source());
        let Some(connection) =
            causes().find_map(|cause| cause.downcast_ref::<legacy::Error>()?.connect_info())
        else {
            return false;
        };
        let mut extensions = Extensions::new();
        connection.get_extras(&mut extensions);
        let Some(port) = local_port(&extensions) else { return false };
        let was_used = self.slot(port).compare_exchange(port, 0, Relaxed, Relaxed).is_ok();
        was_used && causes().any(is_closure)
    }
}
