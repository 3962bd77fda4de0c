//! When a popular answer is missing, every caller asks for it at once, and that stampede can bring
//! the dependency down. This module answers such reads from the cache, or lets them share one call.
//!
//! Two reads are the same only if they have the same `cache_key`, which holds their credentials.

use std::{collections::HashMap, sync::Arc};

use fusebox_shared::{counters::Counter, text::root_cause};
use http::{Request, Response, header, request::Parts};
use parking_lot::Mutex;
use tokio::{sync::watch, time::timeout_at};

use super::{
    Body, ClientError, DEGRADED, HttpLayer, cache_control, cache_key, exchange,
    exchange::{CallResult, Client},
    invalidation::Version,
    routing::RoutedCall,
    stale_cache::{self, Freshness, Lookup, MAX_RESPONSE_BYTES},
    streamed::is_event_stream,
};
use crate::{CallError, Cause, scope};

/// What the call that is in flight tells the reads that wait for it.
enum Verdict {
    Shared(Box<CallResult>),
    /// The answer is too large to share, or is meant for one caller.
    AskAlone,
}

type Outcome = watch::Receiver<Option<Verdict>>;

/// The calls in flight, by their cache key.
#[derive(Default)]
pub struct Flights(Mutex<HashMap<Vec<u8>, (Version, Outcome)>>);

/// The right to make the call that identical reads share. If it is dropped with no verdict, one of
/// those reads takes over.
struct Flight {
    layer: Arc<HttpLayer>,
    key: Vec<u8>,
    verdict: watch::Sender<Option<Verdict>>,
}

enum Role {
    Leader(Flight),
    Follower(Outcome),
}

fn join(layer: &Arc<HttpLayer>, lookup: &Lookup) -> Role {
    let mut flights = layer.flights.0.lock();
    // A read must not get an answer that was asked for before a write that has since finished.
    if let Some((version, outcome)) = flights.get(&lookup.key)
        && layer.state.resources.is_current(*version)
    {
        return Role::Follower(outcome.clone());
    }
    let (verdict, outcome) = watch::channel(None);
    flights.insert(lookup.key.clone(), (lookup.version, outcome));
    Role::Leader(Flight {
        layer: layer.clone(),
        key: lookup.key.clone(),
        verdict,
    })
}

impl Drop for Flight {
    fn drop(&mut self) {
        let mut flights = self.layer.flights.0.lock();
        let own = self.verdict.subscribe();
        if flights
            .get(&self.key)
            .is_some_and(|(_, outcome)| outcome.same_channel(&own))
        {
            flights.remove(&self.key);
        }
    }
}

/// Copies a result whose body is in memory. A client's error cannot be cloned, so only its message
/// is kept.
fn copy(result: &CallResult) -> CallResult {
    match result {
        Ok(response) => {
            let mut copy = Response::new(response.body().clone_buffered());
            *copy.status_mut() = response.status();
            *copy.headers_mut() = response.headers().clone();
            *copy.extensions_mut() = response.extensions().clone();
            Ok(copy)
        }
        Err(CallError::Failed { error, cause }) => Err(CallError::Failed {
            error: ClientError(root_cause(error).into()),
            cause: *cause,
        }),
        Err(CallError::Rejected { by, retry_after }) => Err(CallError::Rejected {
            by: *by,
            retry_after: *retry_after,
        }),
        Err(CallError::TimedOut) => Err(CallError::TimedOut),
    }
}

/// Whether a response may go to other reads than the one that asked for it. A server's error is
/// shared whatever its headers say, because asking again for each read would add to an outage.
fn may_share(response: &Response<Body>) -> bool {
    let headers = response.headers();
    let may_reuse =
        !cache_control::response_age_limit(headers).is_zero() && cache_key::covers_vary(headers);
    (may_reuse || response.status().is_server_error())
        && !headers.contains_key(header::SET_COOKIE)
        && !is_event_stream(headers)
}

/// Makes the call, and passes its result to the reads that wait.
async fn lead(flight: Flight, client: impl Client, call: RoutedCall, head: Parts) -> CallResult {
    let deadline = call.deadline;
    let request = Request::from_parts(head, Body::default());
    let mut result = exchange::send(&flight.layer, client, call, request).await;
    if let Ok(response) = &mut result {
        let is_shareable = may_share(response);
        if is_shareable
            && let Err(error) = response.body_mut().buffer_up_to(MAX_RESPONSE_BYTES).await
        {
            result = Err(CallError::Failed {
                error: ClientError(error),
                cause: Cause::Transient,
            });
        } else if !is_shareable || response.body().as_buffered().is_none() {
            flight.verdict.send_replace(Some(Verdict::AskAlone));
            return result;
        }
    }
    // That this caller has run out of time says nothing to the others.
    if deadline.is_none_or(|deadline| !deadline.time_left().is_zero()) {
        flight
            .verdict
            .send_replace(Some(Verdict::Shared(Box::new(copy(&result)))));
    }
    result
}

/// Answers a GET under `coalesce` or `cache`.
pub async fn run(
    layer: Arc<HttpLayer>,
    client: impl Client,
    call: RoutedCall,
    head: Parts,
) -> CallResult {
    while let Some(lookup) =
        Lookup::new(&head, &layer.state.resources).filter(Lookup::accepts_stored)
    {
        let cached = || stale_cache::cached(&layer, &lookup, call.settings.cache?);
        if let Some((response, freshness)) = cached() {
            if freshness == Freshness::Stale
                && let Role::Leader(flight) = join(&layer, &lookup)
            {
                let refresh = RoutedCall {
                    deadline: None,
                    is_refresh: true,
                    ..call.clone()
                };
                tokio::spawn(lead(flight, client, refresh, head));
            }
            call.count(&layer.dependency, Counter::CacheHits);
            return Ok(response.map(Body::from));
        }
        let mut outcome = match join(&layer, &lookup) {
            // On another thread, a call may have filled the cache a moment ago.
            Role::Leader(_) if cached().is_some() => continue,
            Role::Leader(flight) => return lead(flight, client, call, head).await,
            Role::Follower(outcome) => outcome,
        };
        let waiting = outcome.wait_for(Option::is_some);
        let verdict = match call.deadline {
            Some(deadline) => timeout_at(deadline.0, waiting)
                .await
                .map_err(|_| CallError::TimedOut)?,
            None => waiting.await,
        };
        match verdict.as_deref() {
            Ok(Some(Verdict::Shared(result))) => {
                call.count(&layer.dependency, Counter::Coalesced);
                if (**result)
                    .as_ref()
                    .is_ok_and(|response| response.headers().contains_key(DEGRADED))
                {
                    scope::mark_degraded();
                }
                return copy(result);
            }
            Ok(Some(Verdict::AskAlone)) => break,
            Ok(None) | Err(_) => {}
        }
    }
    exchange::send(
        &layer,
        client,
        call,
        Request::from_parts(head, Body::default()),
    )
    .await
}
