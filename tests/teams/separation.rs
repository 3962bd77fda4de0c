//! Each team has its own handoff and its own notices.

use fusebox_api::Handoff;
use serde_json::json;

use super::{handoff_of, member, two_teams};
use crate::rig::Hook;

#[tokio::test]
async fn a_teams_destination_hears_only_of_its_services_and_the_environments_hears_of_all() {
    let server = two_teams().await;
    let payments = Hook::of_team(&server.admin, "payments").await;
    let everyone = Hook::add(&server.admin, "json").await;

    server
        .cli_ok("engage search spelling --for 1h --reason Test")
        .await;
    server
        .cli_ok("engage checkout extras --for 1h --reason Test")
        .await;
    server.cli_ok("release checkout extras").await;

    let services = async |hook: &Hook| {
        let notices = hook.notices_until("override.release").await;
        Vec::from_iter(
            notices
                .into_iter()
                .filter_map(|notice| Some(notice.service?.to_string())),
        )
    };
    assert_eq!(services(&payments).await, ["checkout", "checkout"]);
    assert_eq!(
        services(&everyone).await,
        ["search", "checkout", "checkout"]
    );
}

#[tokio::test]
async fn a_team_accepts_its_handoff_and_the_other_teams_shift_goes_on() {
    let server = two_teams().await;
    let ana = member(&server, "ana", "payments", "operator").await;
    for flip in ["search spelling", "checkout extras"] {
        server
            .cli_ok(&format!("engage {flip} --for 1h --reason Test"))
            .await;
    }
    for team in ["payments", "discovery"] {
        server
            .cli_ok(&format!("handoff note --team {team} For-{team}"))
            .await;
    }

    let draft = handoff_of(&ana, "payments").await;
    let whole = json!(draft).to_string();
    assert!(
        !whole.contains("search") && !whole.contains("For-discovery"),
        "{whole}"
    );
    // What another team does in the meantime does not outdate this one's report.
    server
        .cli_ok("engage search spelling --for 2h --reason Test")
        .await;
    let decisions = [json!({ "id": draft.overrides[0].id, "choice": "take_over" })];
    let accept = json!({ "mark": draft.mark, "decisions": decisions, "team": "payments" });
    let accepted: Handoff = ana
        .post("/envs/production/handoff/accept", accept)
        .await
        .read();

    assert_eq!((accepted.overrides.len(), accepted.notes.len()), (1, 1));
    assert_eq!(
        server.admin.switch("extras").await.overrides[0]
            .engaged
            .source
            .name,
        "ana"
    );
    assert!(handoff_of(&ana, "payments").await.notes.is_empty());
    let other = handoff_of(&ana, "discovery").await;
    assert_eq!(
        (other.notes.len(), other.overrides.len(), other.follows),
        (1, 1, None)
    );
    ana.post(
        "/envs/production/handoff/notes",
        json!({ "text": "For everyone" }),
    )
    .await
    .refused(403, "forbidden");
}

#[tokio::test]
async fn each_team_hears_that_a_change_to_every_caller_has_expired() {
    let server = two_teams().await;
    let hooks = [
        Hook::of_team(&server.admin, "payments").await,
        Hook::of_team(&server.admin, "discovery").await,
    ];

    server
        .cli_ok("breaker open --callers-of db --for 2s --reason Test")
        .await;

    for hook in hooks {
        assert_eq!(
            hook.notices_until("override.expire").await[0].kind,
            "bulk.engage"
        );
    }
}
