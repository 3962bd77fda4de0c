//! Tells the other replicas which silent agents still have a stream open here.
//!
//! Such an agent is probably paused, so a namesake on another replica must not take its place. This is said at every beat,
//! so that the others stop believing it soon after this replica dies, perhaps on the same machine as the agent.

use std::time::Duration;

use fusebox_shared::protocol::BEAT;
use tokio::time::sleep;

use crate::{app::App, cluster::message::Word};

/// The agent has missed a report by then, and the next beat still comes before it is stale.
const QUIET: Duration = Duration::from_secs(7);

pub async fn keep_listing(app: &App) {
    loop {
        sleep(BEAT).await;
        for live in app.registry.all() {
            let fleet = live.fleet.lock();
            for (agent, member) in fleet.members() {
                if member.streams > 0 && member.quiet_since.elapsed() >= QUIET {
                    super::pass_on(app, &live.id, &Word::StillConnected(agent.clone()));
                }
            }
        }
    }
}
