//! Decides what a failed HTTP attempt means for retries and for the breaker.
//!
//! The most important question is whether the dependency may have received the request. If the
//! client never connected, even a POST can safely be retried. Any failure that is not recognised is
//! therefore taken to be `transient`, which means that the request may have been received.

use std::{error::Error, iter::successors, time::Duration};

use fusebox_engine::Outcome;
use http::Response;
use hyper_util::client::legacy;
use tower::BoxError;

use super::{Body, connect::ConnectError, retry_after, upload::RequestBodyError};
use crate::{call::Class, grpc};

/// Wraps a client's error to say that the request may have been delivered before it happened.
#[derive(Debug, thiserror::Error)]
#[error("the request failed after it was sent")]
pub struct AfterSending(#[source] pub BoxError);

/// A retry has found that the dependency cannot say what became of an earlier attempt of the same
/// write. That attempt has timed out, and its outcome is not known yet.
#[derive(Debug, thiserror::Error)]
#[error("an earlier attempt of this write may still be running")]
pub struct StillRunning {
    pub retry_after: Duration,
}

/// Why one HTTP attempt failed.
pub enum HttpAttemptError {
    /// The response has a status of 400 or above, or a gRPC code that stands for one.
    Status {
        status: u16,
        response: Box<Response<Body>>,
        /// How long the rest of the body may take, if this response is returned to the caller.
        body_timeout: Duration,
    },
    /// The client gave no response.
    Client(BoxError),
    /// The client could not connect, but the request may have been delivered on an earlier
    /// connection.
    NotReconnected(BoxError),
}

impl HttpAttemptError {
    pub fn class(&self) -> Class {
        match self {
            Self::Status {
                status, response, ..
            } => {
                let headers = response.headers();
                let pushback = grpc::pushback(response.body().trailers().unwrap_or(headers));
                Class::status(*status)
                    .retry_after(pushback.unwrap_or_else(|| retry_after::wait(headers)))
            }
            Self::Client(error) => classify_client_error(&**error),
            Self::NotReconnected(_) => Class::TRANSIENT,
        }
    }
}

/// Classifies an error by the first of its causes that is recognised.
pub fn classify_client_error(error: &(dyn Error + 'static)) -> Class {
    successors(Some(error), |cause| (*cause).source())
        .find_map(recognise)
        .unwrap_or(Class::TRANSIENT)
}

/// Whether an HTTP/2 server has said that it did not begin to process a request, as it does when it
/// shuts down. Any request may then be sent again (RFC 9113, section 8.7).
pub fn was_not_processed(error: &(dyn Error + 'static)) -> bool {
    let mut causes = successors(Some(error), |cause| (*cause).source());
    let Some(error) = causes.find_map(|cause| cause.downcast_ref::<h2::Error>()) else {
        return false;
    };
    error.is_remote()
        && match error.reason() {
            Some(h2::Reason::REFUSED_STREAM) => true,
            Some(h2::Reason::NO_ERROR) => error.is_go_away(),
            _ => false,
        }
}

fn recognise(error: &(dyn Error + 'static)) -> Option<Class> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref() {
        return super::reqwest::classify(error);
    }
    #[cfg(feature = "tonic")]
    if error.is::<tonic::ConnectError>() {
        return Some(Class::CONNECT);
    }
    if let Some(StillRunning { retry_after }) = error.downcast_ref() {
        return Some(Class::TIMEOUT.retry_after(*retry_after));
    }
    if error.is::<RequestBodyError>() {
        // The caller's own body broke, which says nothing about the dependency.
        return Some(Class::of(Outcome::Cancelled));
    }
    if error.is::<ConnectError>() || error.downcast_ref().is_some_and(legacy::Error::is_connect) {
        return Some(Class::CONNECT);
    }
    None
}
