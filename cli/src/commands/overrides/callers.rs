//! Carries out `--callers-of`, which acts on every caller of a service as one bulk change.

use std::collections::BTreeSet;

use fusebox_api::{
    ActiveOverride, BulkReceipt, CallersOf, CallingService, Engage, SourceKind, Why,
};

use super::ReleaseFlags;
use crate::{Failure, Outcome, client::Client, commands::bulk, wait::Wait};

pub async fn engage(client: &Client, wanted: &CallersOf, body: &Engage, wait: &Wait) -> Outcome {
    let receipt = client
        .post(&client.environment_path(&wanted.route()), body)
        .await?;
    bulk::report(client, receipt, wait).await
}

/// Undoes each such change that is in force. Overrides that were engaged in another way stay.
pub async fn release(
    client: &Client,
    wanted: &CallersOf,
    flags: &ReleaseFlags,
    wait: &Wait,
) -> Outcome {
    let selector = flags.selector.selector()?;
    let active: Vec<ActiveOverride> = client
        .get_all(&client.environment_path("/overrides"))
        .await?;
    let mut ids = BTreeSet::new();
    for ActiveOverride { engaged, .. } in active {
        if engaged.source.kind == SourceKind::Bulk
            && engaged.kind == wanted.kind
            && selector.matches(&engaged.audience.selector)
        {
            ids.insert(engaged.source.id);
        }
    }

    let mut outcomes = Vec::new();
    for id in ids {
        let path = client.environment_path(&format!("/bulk/{id}"));
        let found: BulkReceipt = client.get(&path).await?;
        if found.change.callers_of.as_ref() == Some(wanted) {
            let why = Why {
                reason: flags.reason.clone(),
            };
            let released = client.post(&format!("{path}/release"), &why).await?;
            outcomes.push(bulk::report(client, released, wait).await);
        }
    }
    if outcomes.is_empty() {
        // This refuses a misspelt name, with a suggestion.
        let path = client.environment_path(&format!("/callers/{}", wanted.service));
        client.get_all::<CallingService>(&path).await?;
        return Err(Failure::Failed(format!(
            "no such change to every caller of {} is in force. To see what is engaged, run fusebox status",
            wanted.service
        )));
    }
    outcomes.into_iter().collect()
}
