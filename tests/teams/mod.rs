//! These tests put two teams on one server. This module has the scene that they share.

mod every_write;
mod glass;
mod membership;
mod separation;

use fusebox_api::Handoff;
use serde_json::json;

use crate::rig::{Api, Server};

pub const SEARCH: &str = "/envs/production/services/search";

pub const CHECKOUT_POLICY: &str = "service: checkout
team: payments
dependencies: { db: { timeout: 60s } }
switches: { orders: { kind: kill }, extras: { kind: brownout, tier: 1 } }
";

pub const SEARCH_POLICY: &str = "service: search
team: discovery
dependencies: { db: { timeout: 60s } }
switches: { spelling: { kind: brownout, tier: 1 } }
";

/// Starts a server on which team payments owns `checkout`, and team discovery owns `search`.
pub async fn two_teams() -> Server {
    let server = Server::start().await;
    for team in ["payments", "discovery"] {
        server.cli_ok(&format!("team create {team}")).await;
    }
    let policies = format!("{CHECKOUT_POLICY}---\n{SEARCH_POLICY}");
    server.admin.apply(&policies).await.ok();
    server
}

/// Adds a user who may read everything and holds `role` in `team`, and signs them in.
pub async fn member(server: &Server, name: &str, team: &str, role: &str) -> Api {
    server.admin.add_user(name, "viewer").await;
    server
        .cli_ok(&format!("team add {team} {name} --role {role}"))
        .await;
    server.admin.signed_in(name).await
}

async fn team_token(server: &Server, role: &str, team: &str) -> String {
    let new = json!({ "role": role, "teams": [team], "environment": "production" });
    server.admin.token(new).await
}

async fn handoff_of(api: &Api, team: &str) -> Handoff {
    api.get(&format!("/envs/production/handoff?team={team}"))
        .await
        .read()
}
