//! Searching the audit log by service.

use crate::rig::Server;

#[tokio::test]
async fn a_service_is_found_by_its_exact_name_or_by_any_part_of_it_in_any_case() {
    let server = Server::start().await;
    for name in ["checkout", "Checkout_v2", "checkout-v2", "pricing"] {
        server.admin.apply(&format!("service: {name}")).await.ok();
    }
    let found = async |query: &str| {
        let entries = server.admin.audit(query).await.into_iter().rev();
        Vec::from_iter(entries.map(|entry| entry.service.unwrap().to_string()))
    };

    assert_eq!(found("service=checkout").await, ["checkout"]);
    assert_eq!(
        found("service_contains=HECK").await,
        ["checkout", "Checkout_v2", "checkout-v2"]
    );
    assert_eq!(found("service_contains=t_v").await, ["Checkout_v2"]);
    assert_eq!(found("service=check").await, [""; 0]);
    for text in ["%25", "c%25t", "!", "'", "%00", &"a".repeat(2000)] {
        let query = format!("service_contains={text}");
        assert_eq!(found(&query).await, [""; 0], "{text}");
    }
}
