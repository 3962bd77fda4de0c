//! Finds out what applies to one HTTP request before anything is sent: its route's settings, its
//! partition, its deadline, and whether a switch degrades it.

use std::sync::Arc;

use fusebox_engine::Assignment;
use fusebox_shared::{
    counters::Counter,
    policy::{self, RouteMatch},
};
use http::{HeaderMap, HeaderName, request::Parts};

use crate::{call::Dependency, deadline_header, grpc, scope::Deadline};

/// This header names the part of a dependency that a request goes to, such as a region or a shard.
/// Under `breaker.per_partition`, each value has its own breaker.
pub const PARTITION: HeaderName = HeaderName::from_static("fusebox-partition");

/// A request extension that says how many bytes of the path belong to the upstream's base URL.
/// Routes match what follows them.
#[derive(Clone, Copy)]
pub struct BasePathLength(pub usize);

#[derive(Clone)]
pub struct RoutedCall {
    pub assignment: Assignment,
    pub settings: Arc<policy::Dependency>,
    pub deadline: Option<Deadline>,
    pub is_switched_off: bool,
    pub is_grpc: bool,
    /// The call only refreshes the cache, so nobody needs a fallback from it.
    pub is_refresh: bool,
}

/// Returns the partition that a request names.
pub fn partition_in(headers: &HeaderMap) -> Option<&str> {
    headers.get(PARTITION)?.to_str().ok()
}

/// Returns the part of the path that routes match.
fn route_path(head: &Parts) -> &str {
    let base = head
        .extensions
        .get()
        .map_or(0, |BasePathLength(length)| *length);
    head.uri.path().get(base..).unwrap_or_default()
}

/// Checks the switches of every route that a server might take the request's path to mean.
fn is_any_reading_switched_off(dependency: &Dependency, head: &Parts) -> bool {
    let settings = dependency.with(|state| state.settings().clone());
    let patterns = settings.routes.iter().map(|route| &route.pattern);
    let found = RouteMatch::find(patterns, head.method.as_str(), route_path(head));
    found
        .all()
        .any(|position| dependency.is_switched_off(&settings.routes[position].settings))
}

fn assign(dependency: &Dependency, head: &Parts) -> (Assignment, Arc<policy::Dependency>) {
    let path = route_path(head);
    let partition = partition_in(&head.headers);
    dependency.with(|state| {
        let assignment = state.assign(Some((head.method.as_str(), path)), partition);
        (assignment, state.settings_for(assignment).clone())
    })
}

/// Whether the policy says that a request is a stream.
pub fn is_stream_route(dependency: &Dependency, head: &Parts) -> bool {
    let (_, settings) = assign(dependency, head);
    settings.stream
}

impl RoutedCall {
    pub fn new(dependency: &Dependency, head: &Parts) -> Self {
        let (assignment, settings) = assign(dependency, head);
        Self {
            assignment,
            deadline: Deadline::sooner(
                Deadline::current(),
                deadline_header::deadline_in(&head.headers),
            ),
            is_switched_off: if assignment.is_ambiguous {
                is_any_reading_switched_off(dependency, head)
            } else {
                dependency.is_switched_off(&settings)
            },
            is_grpc: grpc::is_grpc(&head.headers),
            is_refresh: false,
            settings,
        }
    }

    pub fn count(&self, dependency: &Dependency, counter: Counter) {
        dependency.with(|state| state.count(self.assignment, counter));
    }
}
