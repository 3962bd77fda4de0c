//! Policies as immutable versions, in environments.

use fusebox_api::{Applied, Version};
use reqwest::Method;
use serde_json::json;

use crate::rig::{CHECKOUT, SHOP, Server};

#[tokio::test]
async fn a_changed_document_makes_a_version_and_the_old_one_stays_as_written() {
    let server = Server::with_shop().await;

    let applied: Applied = server
        .admin
        .apply(&SHOP.replace("300ms", "250ms"))
        .await
        .read();

    let versions: Vec<_> = applied
        .services
        .iter()
        .map(|outcome| {
            (
                outcome.service.as_str(),
                outcome.version,
                outcome.receipt.is_some(),
            )
        })
        .collect();
    assert_eq!(versions, [("checkout", 2, true), ("pricing", 1, false)]);
    let first: Version = server
        .admin
        .get(&format!("{CHECKOUT}/versions/1"))
        .await
        .read();
    assert_eq!(first.text.trim(), SHOP.split("---").next().unwrap().trim());
}

#[tokio::test]
async fn one_broken_document_stores_none() {
    let server = Server::start().await;

    let answer = server
        .admin
        .apply(&SHOP.replace("deadline: 280ms", "deadline: 280"))
        .await;

    answer.refused(422, "invalid_policy");
    assert_eq!(
        answer.body["diagnostics"][0]["line"],
        1 + SHOP
            .lines()
            .position(|line| line.contains("280ms"))
            .unwrap()
    );
    server
        .admin
        .get(CHECKOUT)
        .await
        .refused(404, "unknown_service");
    assert_eq!(server.admin.audit("").await, []);
}

#[tokio::test]
async fn a_policy_that_drops_an_engaged_switch_is_refused_and_the_others_are_stored() {
    let server = Server::with_shop().await;
    server.admin.engage("new-orders", json!({})).await;

    let answer = server
        .admin
        .apply("service: another\n---\nservice: checkout\n")
        .await;

    assert!(answer.refused(409, "switch_engaged").contains("new-orders"));
    assert_eq!(
        server.admin.checkout().await.summary.policy_version,
        Some(1)
    );
    server
        .admin
        .get("/envs/production/services/another")
        .await
        .ok();
}

#[tokio::test]
async fn environments_keep_their_services_apart_and_one_in_use_cannot_be_deleted() {
    let server = Server::with_shop().await;
    for name in ["staging", "spare"] {
        server
            .admin
            .post("/envs", json!({ "name": name }))
            .await
            .ok();
    }
    server.save("shop.yaml", SHOP);
    assert_eq!(
        server
            .cli("apply shop.yaml --reason test --env staging")
            .await
            .status,
        0
    );

    assert_eq!(
        server
            .cli("engage checkout new-orders --for 1h --reason test --env staging")
            .await
            .status,
        0
    );

    assert!(server.admin.checkout().await.summary.engaged.is_empty());
    let delete = async |name| {
        server
            .admin
            .send(Method::DELETE, &format!("/envs/{name}"), json!({}))
            .await
    };
    delete("staging").await.refused(409, "environment_in_use");
    delete("spare").await.ok();
    server
        .admin
        .get("/envs/spare/services")
        .await
        .refused(404, "unknown_environment");
}

#[tokio::test]
async fn a_name_in_other_letter_case_makes_no_second_service() {
    let server = Server::with_shop().await;
    let answer = server.admin.apply("service: Checkout").await;
    assert!(
        answer
            .refused(409, "similar_name")
            .contains("service: checkout")
    );
}

#[tokio::test]
async fn old_line_ends_are_read_and_a_no_break_space_is_named() {
    let server = Server::with_shop().await;
    let applied = server.admin.apply(&SHOP.replace('\n', "\r")).await.body;
    assert_eq!(
        [
            &applied["services"][0]["version"],
            &applied["services"][1]["version"]
        ],
        [1, 1]
    );
    let refused = server.admin.apply("service:\u{a0}basket").await.body;
    assert!(
        refused["diagnostics"]
            .to_string()
            .contains("no-break space"),
        "{refused}"
    );
}
