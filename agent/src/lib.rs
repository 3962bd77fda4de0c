//! Brownouts and kill switches inside a service, delivered by a Fusebox control plane.
//!
//! Start one [`Agent`] when the service starts, and check a switch wherever a feature can be left out:
//!
//! ```no_run
//! # async fn serve(user: &str) -> Result<(), fusebox_agent::StartError> {
//! // Reads FUSEBOX_URL and FUSEBOX_TOKEN.
//! let agent = fusebox_agent::Agent::builder("checkout").state_dir("/var/lib/checkout").start().await?;
//!
//! if agent.switch("recommendations").allows_for(user) {
//!     // Call the recommendations service.
//! }
//! # Ok(()) }
//! ```
//!
//! A check reads memory and nothing else, so the control plane is never on a request's path. The agent talks
//! to it from a thread of its own, which keeps a kill switch arriving while the service's runtime is overloaded.
//!
//! # What decides a switch
//! 1. The [emergency file](Builder::emergency_file), for the switches that it names.
//! 2. The overrides of the newest snapshot, from the server, the [disk copy](Builder::state_dir) or the
//!    [bootstrap file](Builder::bootstrap_file). They hold for as long as the server is away.
//! 3. With no snapshot at all, the [default in code](Builder::default_state).
#![warn(missing_docs)]

mod board;
mod builder;
mod emergency;
mod link;
mod running;
mod saved;
mod state;
mod switch;

use std::{fmt, sync::Arc};

pub use builder::{Builder, StartError};
use fusebox_shared::protocol;
pub use switch::{Switch, SwitchState};
use tokio::sync::watch;

/// One instance's connection to the control plane. Clones share it, and dropping the last one signs off.
#[derive(Clone)]
pub struct Agent {
    state: Arc<state::State>,
    /// The agent's thread holds the receiver, and ends when this is set or dropped.
    stop: Arc<watch::Sender<bool>>,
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

    /// The switch of this name. The policy need not declare it.
    pub fn switch<'a>(&'a self, name: &'a str) -> Switch<'a> {
        Switch::new(&self.state.board, name)
    }

    /// Where the values in force came from.
    pub fn origin(&self) -> Origin {
        match self.state.origin() {
            protocol::Origin::Server => Origin::Server,
            protocol::Origin::Disk => Origin::Disk,
            protocol::Origin::Bootstrap => Origin::Bootstrap,
            protocol::Origin::Defaults => Origin::Defaults,
        }
    }

    /// Tells the server that this instance is stopping, so that it is not shown as stale. Call it last, before
    /// the process exits. It takes a second at most, and switches keep their values afterwards.
    pub async fn sign_off(&self) {
        self.stop.send_replace(true);
        self.stop.closed().await;
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("origin", &self.origin()).finish_non_exhaustive()
    }
}
