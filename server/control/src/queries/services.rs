//! Reads receipts.

use fusebox_api::Receipt;
use fusebox_domain::{Error, Result, views::View};
use fusebox_store as store;

use crate::registry::Live;

pub async fn receipt(store: &store::Store, live: &Live, number: u64) -> Result<Receipt> {
    let recent = live.view(|View { current, fleet, instant, .. }| {
        fleet.tally(number).map(|tally| fleet.receipt(tally, current, instant))
    });
    if let Some(receipt) = recent {
        return Ok(receipt);
    }
    let tally = store::revisions::find(&mut *store.reader().await?, &live.id, number).await?;
    let missing =
        || Error::not_found("unknown_revision", format!("{} has no revision {number}.", live.id.name));
    let tally = tally.ok_or_else(missing)?;
    Ok(live.view(|View { current, fleet, instant, .. }| fleet.receipt(&tally, current, instant)))
}
