//! A person acts on another team's service in an emergency.

use fusebox_api::{BulkReceipt, Handoff, ItemKind};
use serde_json::json;

use super::{handoff_of, member, team_token, two_teams};
use crate::rig::{CHECKOUT, Hook};

fn broken_glass(handoff: &Handoff) -> Vec<String> {
    let items = handoff
        .abnormal
        .iter()
        .filter(|item| item.matter == ItemKind::BreakGlass);
    items
        .map(|item| item.glass_id().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn it_tells_the_owners_and_stays_in_their_handoff_until_they_acknowledge_it() {
    let mut server = two_teams().await;
    let hook = Hook::of_team(&server.admin, "payments").await;
    let owner = member(&server, "ana", "payments", "operator").await;
    member(&server, "ben", "discovery", "operator").await;
    let new = json!({ "name": "ben", "role": "operator", "teams": ["discovery"] });
    let token = server.admin.token(new).await;
    let flip = "engage checkout orders --for 1h --reason Fraud";

    server
        .cli_with(&token, flip)
        .await
        .failed_with("add --break-glass");
    let ran = server
        .cli_with(&token, &format!("{flip} --break-glass"))
        .await;
    assert!(
        ran.status == 0 && ran.err.contains("You broke glass"),
        "{ran:?}"
    );

    let notice = hook
        .notices_until("override.break_glass")
        .await
        .pop()
        .unwrap();
    assert!(
        notice.text.contains("ben") && notice.reason.as_deref() == Some("Fraud"),
        "{notice:?}"
    );

    // Neither a release, a restart nor an accepted handoff takes it out.
    assert_eq!(
        server
            .cli_with(&token, "release checkout orders")
            .await
            .status,
        0
    );
    server.stop().await;
    server.start_again().await;
    let mark = handoff_of(&server.admin, "payments").await.mark;
    server
        .cli_ok(&format!("handoff accept --team payments {mark}"))
        .await;
    let ids = broken_glass(&handoff_of(&server.admin, "payments").await);
    assert_eq!(ids.len(), 1);
    assert!(broken_glass(&handoff_of(&server.admin, "discovery").await).is_empty());

    let acknowledge = format!("handoff acknowledge {}", ids[0]);
    server
        .cli_with(&token, &acknowledge)
        .await
        .failed_with("payments");
    owner
        .post(
            &format!("/envs/production/broken-glass/{}/acknowledge", ids[0]),
            json!({}),
        )
        .await
        .ok();
    assert!(broken_glass(&handoff_of(&server.admin, "payments").await).is_empty());
}

#[tokio::test]
async fn it_is_only_for_an_operator_who_is_a_person_and_an_override_that_protects() {
    let server = two_teams().await;
    let ben = member(&server, "ben", "discovery", "operator").await;
    let viewer = member(&server, "eva", "discovery", "viewer").await;
    let script = server
        .admin
        .bearing(&team_token(&server, "admin", "discovery").await);
    let glass = json!({ "break_glass": true, "for": "10m", "reason": "A test" });

    viewer
        .try_engage("orders", glass.clone())
        .await
        .refused(403, "forbidden");
    let refusal = script.try_engage("orders", glass.clone()).await;
    assert!(refusal.refused(403, "forbidden").contains("Only a person"));
    let refusal = ben
        .post(&format!("{CHECKOUT}/breakers/db/close"), glass)
        .await;
    assert!(
        refusal
            .refused(403, "forbidden")
            .contains("removes a safeguard")
    );
    ben.try_engage("orders", json!({ "break_glass": true, "reason": " " }))
        .await
        .refused(422, "invalid_field");

    // Having broken glass gives no say over the owners' overrides.
    server.admin.engage("orders", json!({})).await;
    ben.engage("orders", json!({ "break_glass": true })).await;
    ben.post(&format!("{CHECKOUT}/switches/orders/release"), json!({}))
        .await
        .refused(403, "forbidden");
    assert_eq!(server.admin.switch("orders").await.overrides.len(), 2);
}

#[tokio::test]
async fn a_change_to_every_caller_breaks_glass_only_for_the_other_teams_and_can_be_undone() {
    let server = two_teams().await;
    let ben = member(&server, "ben", "discovery", "operator").await;
    let open = "/envs/production/callers/db/breakers/open";
    let mut body = json!({ "for": "10m", "reason": "A test" });

    ben.post(open, body.clone())
        .await
        .refused(403, "other_team");
    body["break_glass"] = true.into();
    let receipt: BulkReceipt = ben.post(open, body).await.read();

    assert_eq!(receipt.engaged, 2);
    for (team, expected) in [("payments", 1), ("discovery", 0)] {
        assert_eq!(broken_glass(&handoff_of(&ben, team).await).len(), expected);
    }
    ben.post(
        &format!("/envs/production/bulk/{}/release", receipt.change.id),
        json!({}),
    )
    .await
    .ok();
    assert_eq!(server.admin.checkout().await.overrides().count(), 0);
}
