//! The dashboard for a company with several teams and regions.

use std::time::Duration;

use fusebox_agent::{Agent, Dependency};
use fusebox_api::ServiceSummary;
use serde_json::json;
use tokio::task::JoinSet;

use super::tab::{Screen, Tab};
use crate::{
    rig::{CHECKOUT, Server, until},
    teams::{CHECKOUT_POLICY, SEARCH_POLICY, member, two_teams},
};

/// An instance of each team's service in each of two regions. Their calls to `db` fail in eu.
struct Fleet {
    agents: Vec<Agent>,
    _calling: JoinSet<()>,
}

async fn keep_calling(db: Dependency, works: bool) {
    loop {
        let _ = db
            .call(|_| async move { works.then_some(()).ok_or(()) })
            .run()
            .await;
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

impl Fleet {
    async fn start(server: &Server) -> Self {
        let token = server
            .admin
            .token(json!({ "role": "agent", "environment": "production" }))
            .await;
        let (mut agents, mut calling) = (Vec::new(), JoinSet::new());
        for service in ["checkout", "search"] {
            for region in ["eu", "us"] {
                let builder = Agent::builder(service)
                    .url(&server.url)
                    .token(&token)
                    .environment("production");
                let agent = builder
                    .instance(region)
                    .label("region", region)
                    .start()
                    .await
                    .unwrap();
                calling.spawn(keep_calling(agent.dependency("db"), region == "us"));
                agents.push(agent);
            }
        }
        let services = async || {
            server
                .admin
                .list::<ServiceSummary>("/envs/production/services")
                .await
        };
        until(services, |all| {
            all.iter().all(|service| service.agents.current == 2)
        })
        .await;
        Self {
            agents,
            _calling: calling,
        }
    }

    async fn calls_pass(&self) -> Vec<bool> {
        let mut all = Vec::new();
        for agent in &self.agents {
            all.push(
                agent
                    .dependency("db")
                    .call(|_| async { Ok::<_, ()>(()) })
                    .run()
                    .await
                    .is_ok(),
            );
        }
        all
    }
}

async fn open_as(screen: Screen, server: &Server, name: &str, path: &str) -> Tab {
    let tab = Tab::open(screen, &format!("{}{path}", server.url)).await;
    tab.sign_in(name).await;
    tab
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn four_taps_on_a_phone_open_the_breakers_of_every_caller_in_one_region() {
    let server = two_teams().await;
    let fleet = Fleet::start(&server).await;
    let tab = Tab::signed_in(Screen::Phone, &server, "operator", "/").await;

    for control in ["Map", "Open all breakers to db", "eu"] {
        tab.tap(tab.spot(control).await, 1).await;
        // A dialog ignores taps while it opens.
        let moving = async || {
            tab.script("return document.querySelector('dialog')?.getAnimations({ subtree: true }).length ?? 0", "").await
        };
        until(moving, |animations| animations == 0).await;
    }
    tab.sees("dialog .sentence", "eu only: 2 of 4 instances")
        .await;
    tab.tap(tab.spot("Open their breakers").await, 1).await;

    tab.sees("main", "Applied on 2 of 2").await;
    assert_eq!(fleet.calls_pass().await, [false, true, false, true]);

    tab.press("Undo").await;
    tab.sees("dialog", "Release the 2 overrides").await;
    tab.press("Undo the bulk change").await;
    until(async || fleet.calls_pass().await, |all| *all == [true; 4]).await;
    tab.sees("main", "Undone").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_member_sees_their_teams_first_with_trouble_in_what_they_depend_on() {
    let server = two_teams().await;
    member(&server, "ana", "payments", "operator").await;
    let tab = open_as(Screen::Desk, &server, "ana", "/").await;
    tab.sees("tbody", "checkout").await;
    assert!(!tab.text("tbody").await.contains("search"));

    tab.press("All teams").await;
    tab.sees("tbody", "search").await;
    tab.press("My teams").await;
    until(
        async || tab.text("tbody").await,
        |rows| !rows.contains("search"),
    )
    .await;

    server
        .admin
        .apply(&CHECKOUT_POLICY.replace("db:", "search:"))
        .await
        .ok();
    server
        .cli_ok("engage search spelling --for 1h --reason Test")
        .await;
    tab.sees("tbody", "search").await;
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn another_teams_control_names_the_team_and_a_second_step_breaks_glass() {
    let server = two_teams().await;
    member(&server, "ana", "payments", "operator").await;
    member(&server, "ben", "discovery", "editor").await;
    let tab = open_as(Screen::Desk, &server, "ben", CHECKOUT).await;

    tab.press("Degrade extras").await;
    tab.press("Shedding load").await;
    tab.press("Degrade extras").await;
    tab.sees("dialog", "payments").await;
    assert!(server.admin.switch("extras").await.overrides.is_empty());
    tab.press("Break glass").await;
    tab.sees("dialog", "You broke glass").await;
    tab.press("Done").await;
    tab.press("Edit policy").await;
    tab.press("Review and save").await;
    tab.sees("body", "Team payments can do this").await;

    let tab = open_as(Screen::Phone, &server, "ana", "/envs/production/handoff").await;
    tab.sees("main", "Broken glass").await;
    tab.press("Acknowledge").await;
    tab.sees("dialog", "Confirm that your team knows").await;
    tab.press("Acknowledge").await;
    tab.sees("main", "No other problem was found").await;
    let latest = &server.admin.audit("").await[0];
    assert!(
        latest
            .sentence()
            .starts_with("ana acknowledged that ben broke glass"),
        "{}",
        latest.sentence()
    );
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn the_pinned_bar_shows_what_is_engaged_in_other_environments() {
    let server = two_teams().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    server.save("p.yaml", SEARCH_POLICY);
    server
        .cli_ok("apply p.yaml --reason First --env staging")
        .await;
    let tab = Tab::signed_in(Screen::Desk, &server, "viewer", "/envs/production").await;

    server
        .cli_ok("engage search spelling --for 1h --reason Test --env staging")
        .await;

    tab.sees(".pinned", "staging").await;
    assert!(server.cli_ok("status").await.contains("staging"));
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn an_admin_creates_a_team_and_gives_a_user_a_role_in_it() {
    let server = Server::start().await;
    server.admin.add_user("ana", "viewer").await;
    let tab = Tab::signed_in(Screen::Desk, &server, "admin", "/admin/teams").await;

    tab.press("Create team").await;
    tab.fill("Name", "payments").await;
    tab.press("Create team").await;
    tab.press("Add member to payments").await;
    tab.fill("Name", "ana").await;
    tab.press("Give the role").await;

    tab.sees("[aria-label=Members] tbody", "team payments")
        .await;
    assert!(server.cli_ok("team list").await.contains("ana (operator)"));
}
