//! Who holds which role where, and how a service changes hands.

use fusebox_api::{Applied, RolledBack, Session};
use reqwest::Method;
use serde_json::json;

use super::{CHECKOUT_POLICY, SEARCH, SEARCH_POLICY, member, team_token, two_teams};
use crate::rig::{Api, CHECKOUT, Server};

async fn team_of_checkout(server: &Server) -> Option<String> {
    server
        .admin
        .checkout()
        .await
        .summary
        .team
        .map(|team| team.to_string())
}

async fn can_engage(api: &Api) -> bool {
    api.try_engage("extras", json!({})).await.status == 200
}

#[tokio::test]
async fn a_member_changes_their_own_services_and_reads_all_until_they_are_removed() {
    let server = two_teams().await;
    let ana = member(&server, "ana", "payments", "editor").await;

    assert!(can_engage(&ana).await);
    ana.apply(&CHECKOUT_POLICY.replace("60s", "50s")).await.ok();
    ana.get(SEARCH).await.ok();
    let both = format!(
        "{CHECKOUT_POLICY}---\n{}",
        SEARCH_POLICY.replace("60s", "50s")
    );
    assert!(
        ana.apply(&both)
            .await
            .refused(403, "forbidden")
            .contains("discovery")
    );
    assert_eq!(
        server.admin.checkout().await.summary.policy_version,
        Some(2)
    );
    assert!(server.cli_ok("team list").await.contains("ana (editor)"));

    server.cli_ok("team remove payments ana").await;
    assert!(!can_engage(&ana).await);
    ana.get(CHECKOUT).await.ok();
}

#[tokio::test]
async fn moving_a_service_takes_an_editor_of_both_teams_and_a_rollback_does_not_move_it_back() {
    let server = two_teams().await;
    let ana = member(&server, "ana", "payments", "editor").await;
    let ben = member(&server, "ben", "discovery", "editor").await;
    let moved = CHECKOUT_POLICY.replace("payments", "discovery");

    for api in [&ana, &ben] {
        api.apply(&moved).await.refused(403, "forbidden");
        api.apply(&CHECKOUT_POLICY.replace("team: payments\n", ""))
            .await
            .refused(403, "forbidden");
        api.apply("service: teamless")
            .await
            .refused(403, "forbidden");
    }
    ben.apply("service: ranking\nteam: Discovery").await.ok();

    server.cli_ok("team add discovery ana --role editor").await;
    let mut applied: Applied = ana.apply(&moved.replace("60s", "50s")).await.read();
    assert!(
        applied
            .services
            .remove(0)
            .warning
            .unwrap()
            .contains("from team payments to team discovery")
    );
    let rolled_back = ben
        .post(
            &format!("{CHECKOUT}/rollback"),
            json!({ "reason": "A test" }),
        )
        .await;
    assert!(
        rolled_back
            .read::<RolledBack>()
            .outcome
            .contains("still belongs to team discovery")
    );
    assert_eq!(
        team_of_checkout(&server).await.as_deref(),
        Some("discovery")
    );
}

#[tokio::test]
async fn a_role_can_be_held_for_one_service_or_in_one_environment() {
    let server = two_teams().await;
    server
        .admin
        .post("/envs", json!({ "name": "eu" }))
        .await
        .ok();
    server.save("p.yaml", CHECKOUT_POLICY);
    server.cli_ok("apply p.yaml --reason First --env eu").await;
    let flip = "engage checkout extras --for 1h --reason Test";
    let token = server
        .cli_ok("token create --role editor --team payments --env eu")
        .await;

    assert_eq!(
        server
            .cli_with(token.trim(), &format!("{flip} --env eu"))
            .await
            .status,
        0
    );
    server
        .cli_with(token.trim(), &format!("{flip} --env production"))
        .await
        .failed_with("eu");

    server.admin.add_user("ana", "viewer").await;
    let ana = server.admin.signed_in("ana").await;
    server
        .cli_ok("grant add ana --role operator --env eu")
        .await;
    server
        .cli_ok("grant add ana --role operator --service search")
        .await;
    assert!(!can_engage(&ana).await);
    server
        .cli_ok("grant add ana --role operator --service checkout")
        .await;
    assert!(can_engage(&ana).await);
    ana.apply(CHECKOUT_POLICY).await.refused(403, "forbidden");
    assert_eq!(ana.get("/session").await.read::<Session>().rights.len(), 4);
}

#[tokio::test]
async fn a_role_for_everywhere_covers_every_team() {
    let server = two_teams().await;
    server.admin.add_user("ana", "editor").await;
    let ana = server.admin.signed_in("ana").await;

    assert!(can_engage(&ana).await);
    assert!(can_engage(&server.admin.as_token("pipeline", "operator").await).await);
    ana.apply(&CHECKOUT_POLICY.replace("60s", "50s")).await.ok();
}

#[tokio::test]
async fn an_approver_must_be_an_editor_of_the_services_team() {
    let server = two_teams().await;
    let ana = member(&server, "ana", "payments", "editor").await;
    let ben = member(&server, "ben", "discovery", "editor").await;
    let eva = member(&server, "eva", "payments", "editor").await;
    server
        .admin
        .send(
            Method::PATCH,
            "/envs/production",
            json!({ "needs_approval": true }),
        )
        .await
        .ok();
    ana.apply(&CHECKOUT_POLICY.replace("60s", "50s")).await.ok();

    let approve = format!("{CHECKOUT}/rollouts/2/approve");
    ben.post(&approve, json!({}))
        .await
        .refused(403, "forbidden");
    eva.post(&approve, json!({})).await.ok();
}

#[tokio::test]
async fn an_unknown_team_is_refused_with_the_nearest_and_a_team_in_use_is_not_deleted() {
    let server = two_teams().await;
    server.admin.add_user("ana", "viewer").await;
    server.save("p.yaml", CHECKOUT_POLICY.replace("payments", "paymnets"));
    for command in [
        "apply p.yaml --reason Test",
        "team add paymnets ana --role editor",
        "team remove paymnets ana",
        "team delete paymnets",
        "token create --role editor --team paymnets",
        "handoff --team paymnets",
    ] {
        server
            .cli(command)
            .await
            .failed_with("did you mean \"payments\"");
    }
    server
        .cli("team create Payments")
        .await
        .failed_with("already a team");
    server
        .cli("team delete payments")
        .await
        .failed_with("move checkout in production");

    server.cli_ok("team create empty").await;
    server.cli_ok("team add empty ana --role admin").await;
    server.cli_ok("team delete empty").await;
    server.cli_ok("team create empty").await;
    assert!(!server.cli_ok("grant list").await.contains("ana"));
}

#[tokio::test]
async fn a_restore_keeps_teams_and_limits_and_brings_back_no_role_that_was_taken_away() {
    let mut server = two_teams().await;
    member(&server, "stayer", "payments", "operator").await;
    member(&server, "leaver", "payments", "operator").await;
    let outsider = team_token(&server, "operator", "discovery").await;
    server.cli_ok("backup old.gz").await;
    server.cli_ok("team remove payments leaver").await;

    server.restore("old.gz").await;

    assert_eq!(team_of_checkout(&server).await.as_deref(), Some("payments"));
    assert!(can_engage(&server.admin.signed_in("stayer").await).await);
    assert!(!can_engage(&server.admin.signed_in("leaver").await).await);
    assert!(!can_engage(&server.admin.bearing(&outsider)).await);
}

#[tokio::test]
async fn a_team_cannot_claim_a_name_that_another_team_owns_in_another_environment() {
    let server = two_teams().await;
    server
        .admin
        .post("/envs", json!({ "name": "staging" }))
        .await
        .ok();
    server.save(
        "taken.yaml",
        CHECKOUT_POLICY.replace("payments", "discovery"),
    );
    server.save("own.yaml", SEARCH_POLICY);
    let token = server
        .admin
        .token(json!({ "role": "editor", "teams": ["discovery"] }))
        .await;
    let apply = async |file: &str| {
        server
            .cli_with(
                &token,
                &format!("apply {file} --reason First --env staging"),
            )
            .await
    };

    apply("taken.yaml").await.failed_with("payments");
    assert_eq!(apply("own.yaml").await.status, 0);
}
