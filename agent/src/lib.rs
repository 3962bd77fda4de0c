//! Timeouts, retries, breakers, admission and switches inside a service, governed live by a Fusebox
//! control plane.
//!
//! Start one [`Agent`] when the service starts. The code says what it calls and what it can do
//! without; the policy says how.
//!
//! ```no_run
//! use fusebox_agent::{Agent, Class, SwitchState};
//! # async fn fetch(user: &str) -> std::io::Result<Vec<String>> { Ok(vec![]) }
//! # async fn serve(user: &str) -> Result<(), Box<dyn std::error::Error>> {
//! // Reads FUSEBOX_URL and FUSEBOX_TOKEN.
//! let agent = Agent::builder("checkout")
//!     .state_dir("/var/lib/checkout")
//!     .default_state("new-orders", SwitchState::Killed) // Until the agent has a snapshot.
//!     .start()
//!     .await?;
//! let recommendations = agent.dependency("recommendations");
//!
//! if agent.switch("recommendations").allows_for(user) {
//!     let list = recommendations.call(|_| fetch(user)).classify(Class::of_io).run_or(Vec::new).await?;
//!     println!("{:?}, degraded: {:?}", list.value, list.degraded);
//! }
//! # Ok(()) }
//! ```
//!
//! | To | Use |
//! |---|---|
//! | leave a feature out | [`Agent::switch`] |
//! | guard any async call | [`Dependency::call`] |
//! | guard an HTTP client | [`Dependency::http_layer`] |
//! | guard a tonic client | `Dependency::grpc_layer` |
//! | admit the calls to a tonic server | [`InboundLayer::grpc`] |
//! | admit inbound requests | [`Agent::inbound_layer`] |
//! | answer a readiness probe | [`Agent::is_ready`] |
//!
//! Checks and calls read memory and nothing else, so the control plane is never on a request's
//! path. The agent talks to it from a thread of its own, which keeps a kill switch arriving while
//! the service's runtime is overloaded. Calls and layers need a Tokio runtime with its timer.
//!
//! # Features
//! `tower` adds the HTTP client layer, the connector layer and the inbound layers. `reqwest` lets
//! the HTTP client layer wrap a `reqwest::Client`. Both are on by default. `tonic` adds the layer
//! for a tonic client.
//!
//! # Tracing
//! Each call runs in a debug span named `fusebox.call`, with the fields `dependency`, `route`,
//! `attempt`, `breaker`, `rejection`, `fallback` and `outcome`. Within it, each request has a span
//! named `fusebox.attempt`, with `attempt`, `hedge`, `retried_for` and `outcome`. A breaker's
//! transitions are warnings.
//!
//! # What decides a switch
//! 1. The [emergency file](Builder::emergency_file), for the switches that it names.
//! 2. The overrides of the newest snapshot, from the server, the [disk copy](Builder::state_dir) or
//!    the [bootstrap file](Builder::bootstrap_file). They hold for as long as the server is away.
//! 3. With no snapshot at all, the [default in code](Builder::default_state). The agent is then
//!    [not ready](Agent::is_ready).
#![warn(missing_docs)]

mod builder;
mod call;
mod clock;
#[cfg(feature = "tower")]
mod deadline_header;
#[cfg(feature = "tower")]
mod grpc;
#[cfg(feature = "tower")]
pub mod http;
#[cfg(feature = "tower")]
mod inbound;
mod scope;
mod switch;
#[cfg(test)]
#[cfg(feature = "reqwest")]
mod tests;
mod unblock;

use std::{fmt, sync::Arc};

pub use builder::Builder;
pub use call::{
    Answer, Attempt, Call, CallError, Cause, Class, Degraded, Dependency, Fallback, LastGood,
    Rejection, Slot,
};
use clock::Clock;
use fusebox_client::ControlPlaneClient;
pub use fusebox_client::StartError;
use fusebox_engine::AgentState;
use fusebox_shared::protocol;
#[cfg(feature = "tower")]
pub use inbound::{GrpcBody, GrpcInbound, GrpcInboundLayer, Inbound, InboundLayer, Priority};
pub use scope::Deadline;
pub use switch::{Switch, SwitchState};

/// One instance's connection to the control plane. Clones share it, and dropping the last one signs
/// off.
#[derive(Clone)]
pub struct Agent {
    state: Arc<AgentState>,
    clock: Clock,
    /// This is `None` only in unit tests, which deliver snapshots themselves.
    client: Option<Arc<ControlPlaneClient>>,
}

/// Where the values that an agent runs came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// The server, though it may have gone away since.
    Server,
    /// The disk copy.
    Disk,
    /// The bootstrap file.
    Bootstrap,
    /// The defaults in code.
    Defaults,
}

impl Agent {
    /// Begins to set up the agent of one instance of `service`.
    pub fn builder(service: impl Into<String>) -> Builder {
        Builder::new(service.into())
    }

    /// Returns the switch of this name. The policy need not declare it.
    #[inline]
    pub fn switch<'a>(&'a self, name: &'a str) -> Switch<'a> {
        Switch::new(&self.state.switches, name)
    }

    /// Returns the names of the [known](Switch::is_known) switches, in order.
    pub fn switch_names(&self) -> Vec<String> {
        self.state
            .switches
            .known()
            .keys()
            .map(ToString::to_string)
            .collect()
    }

    /// Returns the dependency of this name. One that the policy does not name gets a 30 s timeout
    /// and nothing else.
    ///
    /// All handles to a name share one breaker, budget and bulkhead. Getting one takes a lock, so
    /// keep it.
    pub fn dependency(&self, name: &str) -> Dependency {
        Dependency {
            shared: self.state.dependency(name, self.clock.now()),
            agent: self.state.clone(),
            clock: self.clock,
        }
    }

    /// Returns a layer that puts the service's requests under the policy's `inbound` block.
    #[cfg(feature = "tower")]
    pub fn inbound_layer(&self) -> InboundLayer {
        InboundLayer::new(self.state.clone(), self.clock)
    }

    /// Returns whether the agent has a snapshot, from the server, the disk copy or the bootstrap
    /// file. Once true, it stays true.
    ///
    /// Until then the agent knows no policy and no kill switch, so fail the service's readiness
    /// probe on it.
    pub fn is_ready(&self) -> bool {
        self.origin() != Origin::Defaults
    }

    /// Returns what the agent would report now. This is for the sidecar, and is not supported API.
    #[doc(hidden)]
    pub fn status(&self) -> protocol::Status {
        self.state.status(|| self.clock.now())
    }

    /// Returns the policy's `inbound` block. This is for the sidecar, and is not supported API.
    #[doc(hidden)]
    pub fn inbound_settings(&self) -> Arc<fusebox_shared::policy::Inbound> {
        self.state.admission.lock().settings().clone()
    }

    /// Returns where the values in force came from.
    pub fn origin(&self) -> Origin {
        match self.state.origin() {
            protocol::Origin::Server => Origin::Server,
            protocol::Origin::Disk => Origin::Disk,
            protocol::Origin::Bootstrap => Origin::Bootstrap,
            protocol::Origin::Defaults => Origin::Defaults,
        }
    }

    /// Tells the server that this instance is stopping, so that it is not shown as stale. Call it
    /// last, before the process exits. It takes a second at most, and switches keep their values
    /// afterwards.
    pub async fn sign_off(&self) {
        let Some(client) = &self.client else { return };
        let stopping = client.clone();
        if unblock::unblock(move || stopping.stop()).await.is_err() {
            // The system has no thread to spare, so the wait has to block.
            client.stop();
        }
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent")
            .field("origin", &self.origin())
            .finish_non_exhaustive()
    }
}
