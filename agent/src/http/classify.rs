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
use crate::call::Class;

/// Wraps a client's error to say that the request may have been delivered before it happened.
#[derive(Debug, thiserror::Error)]
#[error("the request failed after it was sent")]
pub struct AfterSending(#[source] pub BoxError);

/// Why one HTTP attempt failed.
pub enum HttpAttemptError {
    /// The response has a status of 400 or above.
    Status {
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
            Self::Status { response, .. } => Class::status(response.status().as_u16())
                .retry_after(retry_after::wait(response.headers())),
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

fn recognise(error: &(dyn Error + 'static)) -> Option<Class> {
    #[cfg(feature = "reqwest")]
    if let Some(error) = error.downcast_ref() {
        return super::reqwest::classify(error);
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
