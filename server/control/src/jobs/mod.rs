//! The work that a server does in the background, with no request behind it.
//!
//! Each job is a type that implements [`Job`]. It describes one round of its work and when that is
//! due. The [`runner`] repeats the rounds and deals with panics and shutdown.

mod burn_alerts;
mod cleanup;
mod expiry;
mod expiry_warnings;
pub mod flush_receipts;
mod gossip;
pub mod history;
mod impact;
mod lease;
mod ramp_down;
mod rollouts;
mod runner;
mod scrape;
mod store_health;
mod watchdog;
mod webhooks;

use std::{sync::Arc, time::Duration};

use fusebox_domain::Result;
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::sync::CancellationToken;

use self::runner::spawn;
use crate::{auth::Authenticator, telemetry::Telemetry, writer::Writer};

/// Starts every job. Each task ends when `context.shutdown` is cancelled.
pub fn start(context: &Context) -> Vec<JoinHandle<()>> {
    vec![
        spawn::<store_health::StoreProbe>(context),
        spawn::<store_health::StoreRecovery>(context),
        spawn::<store_health::StoreIdentity>(context),
        spawn::<lease::Lease>(context),
        spawn::<lease::FollowChanges>(context),
        spawn::<lease::Listen>(context),
        spawn::<gossip::GossipSend>(context),
        spawn::<gossip::GossipReceive>(context),
        spawn::<gossip::GossipAnnounce>(context),
        spawn::<gossip::GossipRepeat>(context),
        spawn::<history::Aggregate>(context),
        spawn::<history::History>(context),
        spawn::<scrape::Scrape>(context),
        spawn::<webhooks::Webhooks>(context),
        spawn::<flush_receipts::FlushReceipts>(context),
        spawn::<expiry::Expiry>(context),
        spawn::<expiry_warnings::ExpiryWarnings>(context),
        spawn::<rollouts::Rollouts>(context),
        spawn::<ramp_down::RampDowns>(context),
        spawn::<impact::Impact>(context),
        spawn::<burn_alerts::BurnAlerts>(context),
        spawn::<cleanup::Cleanup>(context),
    ]
}

/// The parts of a server from which a job takes the ones that it needs.
#[derive(Clone)]
pub struct Context {
    /// The writer also gives access to the store, the registry, the cluster and readiness.
    pub writer: Arc<Writer>,
    pub telemetry: Arc<Telemetry>,
    pub auth: Arc<Authenticator>,
    /// Where people reach the dashboard, with no slash at the end.
    pub public_url: String,
    pub shutdown: CancellationToken,
}

/// The threads on which a job runs. See [`crate::capacity`].
pub enum Runtime {
    /// The threads that carry connections.
    Main,
    /// Every job that takes the write lock must run here.
    Writes,
    /// These threads have a lower priority than the others.
    Telemetry,
}

/// A piece of background work that is done in rounds.
pub trait Job: Send + 'static {
    /// The job's name in logs, `/readyz` and `/metrics`.
    const NAME: &'static str;
    /// The pause between the end of one round and the start of the next, unless [`Job::wait`] is
    /// overridden.
    const INTERVAL: Duration;
    const RUNTIME: Runtime;
    /// Whether rounds are skipped while another replica leads.
    const LEADER_ONLY: bool = false;
    /// Whether rounds are skipped while the store is down.
    const NEEDS_STORE: bool = false;
    /// Whether the first round starts at once. Otherwise the job waits first.
    const RUNS_AT_START: bool = false;
    /// A round that takes longer than this is cancelled.
    const TIMEOUT: Option<Duration> = None;
    /// Whether shutdown cancels a round that is under way. Otherwise the round may finish.
    const CANCEL_ON_SHUTDOWN: bool = false;

    /// Creates the job. This is called again after a panic, so that no damaged state is kept.
    fn new(context: &Context) -> Self;

    /// Whether this server has any use for the job. If not, it is never started.
    fn is_needed(_context: &Context) -> bool {
        true
    }

    /// Waits until the next round is due. A job that reacts to events overrides this.
    fn wait(&mut self) -> impl Future<Output = ()> + Send {
        sleep(Self::INTERVAL)
    }

    /// Does one round. An error is logged, and the next round follows as usual.
    fn run(&mut self) -> impl Future<Output = Result<()>> + Send;
}
