//! These tests aim changes at some of a service's instances, or at some of its keys. This module has
//! the fleet that they share.

mod callers;
mod health;
mod keys;
mod regions;
mod stages;

use fusebox_agent::{Agent, Builder};

use crate::rig::{Server, checkout_agent};

/// Returns the builder of an instance of `checkout` whose name begins with its region, as `eu-1`.
fn pod(url: &str, token: &str, name: &str) -> Builder {
    checkout_agent(url, token, name).label("region", &name[..2])
}

/// Starts these instances, and returns when the server knows them.
async fn pods<const N: usize>(server: &Server, names: [&str; N]) -> [Agent; N] {
    let token = server.admin.agent_token().await;
    let started = names.map(|name| pod(&server.url, &token, name).start());
    let agents = futures_util::future::try_join_all(started).await.unwrap();
    server.admin.await_current_agents(N as u32).await;
    agents.try_into().ok().unwrap()
}
