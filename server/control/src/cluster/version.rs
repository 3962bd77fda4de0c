//! The cluster's version, which keeps a newer replica from storing what an older one would misread.
//!
//! Replicas are upgraded one by one, so two releases share the database for a while. Each replica
//! records its version with its lease, and the cluster's version is the lowest among the live
//! replicas. A feature that stores something new waits until the cluster has reached the version
//! that introduced it.
//!
//! A release that raises [`VERSION`] must also add a migration. That keeps older releases from
//! starting, so the cluster's version cannot fall again.

use fusebox_domain::{Error, Result};
use fusebox_store as store;
use fusebox_store::{Connection, replicas::VERSION};

use super::Cluster;

/// Something that is stored in a form that earlier releases cannot read, or would read wrongly.
#[derive(Clone, Copy)]
pub enum Feature {
    AccessReview,
    CursorPages,
    EnvironmentTokens,
    /// The last release would ignore a guard, and let through what it forbids.
    Guards,
    Labels,
    /// The last release would not notice an edit by hand, and would list a retired service.
    Lifecycle,
    /// The last release would give a limited token its role for every service.
    Teams,
    /// The history of routes and partitions is in series that the last release cannot decode.
    Routes,
}

impl Feature {
    /// The version that introduced the feature, and the feature's name as the subject of a
    /// sentence.
    fn details(self) -> (i64, &'static str) {
        match self {
            Self::AccessReview => (2, "Recording a review of access"),
            Self::EnvironmentTokens => (2, "Limiting a token of this role to one environment"),
            Self::Routes => (
                2,
                "A policy with routes, partitions, streams, adaptive limits, quotas, inbound idempotency or a dependency's switch",
            ),
            Self::Guards => (2, "A policy with guards"),
            Self::Lifecycle => (
                2,
                "Applying from a repository, or retiring or renaming a service",
            ),
            Self::Labels => (
                2,
                "Choosing instances by label, keys or every caller of a service",
            ),
            Self::Teams => (2, "A team, a grant or a token for one service"),
            Self::CursorPages => (2, "Storing a large fleet's totals in several rows"),
        }
    }
}

/// Reads the lowest version among the live replicas from the store.
async fn cluster_version(db: &mut Connection, cluster: &Cluster) -> store::Result<i64> {
    if !cluster.is_shared {
        return Ok(VERSION);
    }
    let lowest = store::replicas::lowest_version(db).await?;
    Ok(lowest.unwrap_or(VERSION).min(VERSION))
}

/// Whether every live replica can read what `feature` stores.
pub async fn allows(
    db: &mut Connection,
    cluster: &Cluster,
    feature: Feature,
) -> store::Result<bool> {
    let (needed, _) = feature.details();
    Ok(cluster_version(db, cluster).await? >= needed)
}

/// Refuses a request, with the reason, unless every live replica can read what `feature` stores.
pub async fn require(db: &mut Connection, cluster: &Cluster, feature: Feature) -> Result<()> {
    let (needed, name) = feature.details();
    let version = cluster_version(db, cluster).await?;
    if version >= needed {
        return Ok(());
    }
    let detail = format!(
        "{name} needs cluster version {needed}, but a replica of an older release keeps the cluster at \
         version {version}. Nothing was saved. Upgrade every replica, and then try again."
    );
    Err(Error::conflict("cluster_not_upgraded", detail))
}
