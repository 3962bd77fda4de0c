//! Reads how services were changed shortly before this server started, so that a restart does not
//! change a diagnosis.

use std::sync::Arc;

use fusebox_api::Override;
use fusebox_domain::diagnosis::{CHANGE_WINDOW, PolicySteps};
use fusebox_shared::Time;
use serde::Deserialize;

use crate::{
    Connection, Result,
    codec::{RowExt, readable},
    policies,
    rows::{Rows, integer},
    services::Stored,
};

/// Fills in the `changes` of services that have been loaded from scratch.
pub async fn recall(db: &mut Connection, services: &mut [Stored], now: Time) -> Result<()> {
    recall_releases(db, services, now).await?;
    recall_policies(db, services, now).await
}

/// The audit log has each override as it was when it ended.
async fn recall_releases(db: &mut Connection, services: &mut [Stored], now: Time) -> Result<()> {
    let since = now.0 - CHANGE_WINDOW.as_millis() as i64;
    let mut wanted = Rows::default();
    let mut changed = Vec::new();
    for service in services {
        if service.current.issued_at.0 >= since {
            wanted.push_for(&service.current.id, [integer("since", since)]);
            changed.push(service);
        }
    }
    let select = "SELECT g.ordinal, a.at, a.before_json FROM given g CROSS JOIN audit a
                  WHERE a.environment = g.environment AND a.service = g.service AND a.at >= g.since
                    AND a.after_json = 'null'
                  ORDER BY a.id";
    for (service, rows) in changed.into_iter().zip(wanted.look_up(db, select).await?) {
        for row in rows {
            // Other things than overrides are deleted too.
            if let Ok(ended) =
                Override::deserialize(row.raw_json("before_json").unwrap_or_default())
            {
                service.changes.recall_release(ended, row.time("at")?);
            }
        }
    }
    Ok(())
}

async fn recall_policies(db: &mut Connection, services: &mut [Stored], now: Time) -> Result<()> {
    let mut wanted = Rows::default();
    let mut changed = Vec::new();
    for service in services {
        if let Some(steps) = PolicySteps::latest_in(&service.trackers, now) {
            wanted.push_for(&service.current.id, [integer("version", steps.version)]);
            changed.push((service, steps));
        }
    }
    // This selects the version that was stable before each given one, and then the given one.
    let select =
        "SELECT g.ordinal, v.version, v.text, v.document FROM given g CROSS JOIN policy_versions v
                  WHERE v.environment = g.environment AND v.service = g.service
                    AND v.version IN (g.version, (
                        SELECT f.version FROM fates f
                        WHERE f.environment = g.environment AND f.service = g.service
                          AND f.version < g.version AND f.stable_at IS NOT NULL
                        ORDER BY f.stable_at DESC LIMIT 1))
                  ORDER BY v.version";
    let found = wanted.look_up(db, select).await?;
    for ((service, steps), rows) in changed.into_iter().zip(found) {
        // A first policy has nothing to be compared with.
        if rows.len() == 2
            && let Ok([from, to]) = <[_; 2]>::try_from(readable(
                "policy_versions",
                &rows,
                policies::whole_policy_version,
            ))
        {
            service
                .changes
                .recall_policy(Arc::new(from), Arc::new(to), steps);
        }
    }
    Ok(())
}
