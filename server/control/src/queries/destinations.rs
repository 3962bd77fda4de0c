//! Lists the destinations that an environment's notices go to, without their URLs and secrets.

use fusebox_api::{Asset, Destination, Page};
use fusebox_domain::{Result, access::permissions::Permission};
use fusebox_store::{Store, outbox};

use crate::{auth::Caller, paging::Paging, registry::Registry};

/// Lists those that the caller may manage.
pub async fn list(
    store: &Store,
    registry: &Registry,
    caller: &Caller,
    environment: &str,
    paging: &Paging,
) -> Result<Page<Destination>> {
    let environment = registry.environment(environment)?;
    let webhooks = outbox::webhooks(&mut *store.reader().await?, &environment).await?;
    let destinations = webhooks
        .into_iter()
        .map(|webhook| webhook.destination)
        .filter(|destination| {
            caller.may(
                Permission::ManageIntegrations,
                Asset::of_team(&environment, destination.team.as_ref()),
            )
        });
    paging.of(destinations, |destination| destination.name.to_string())
}
