//! Lists the destinations that an environment's notices go to, without their URLs and secrets.

use fusebox_api::{Destination, Page};
use fusebox_domain::Result;
use fusebox_store::{Store, outbox};

use crate::{paging::Paging, registry::Registry};

pub async fn list(
    store: &Store,
    registry: &Registry,
    environment: &str,
    paging: &Paging,
) -> Result<Page<Destination>> {
    let environment = registry.environment(environment)?;
    let webhooks = outbox::webhooks(&mut *store.reader().await?, &environment).await?;
    let destinations = webhooks.into_iter().map(|webhook| webhook.destination);
    paging.of(destinations, |destination| destination.name.to_string())
}
