//! Sends one notice shortly before each override expires, so that someone can extend it in time.

use std::{collections::HashSet, sync::Arc, time::Duration};

use fusebox_api::{AtExpiry, Notice, Override, SourceKind, links, override_wording};
use fusebox_domain::{
    Result,
    audit::system_source,
    ids::ServiceId,
    notifications::{about, notice},
};
use fusebox_host::clock::now;
use fusebox_shared::{Time, time::humanize};
use fusebox_store as store;

use super::{Context, Job, Runtime};
use crate::writer::Writer;

/// A warning comes this long before expiry, or a third of the override's lifetime if that is less.
const MAX_LEAD_TIME: Duration = Duration::from_secs(600);
const NOTICE_KIND: &str = "override.expiring";

pub struct ExpiryWarnings {
    writer: Arc<Writer>,
    /// The keys of the warnings that have been sent. The store has them too, and this copy saves
    /// asking it in every round.
    sent: HashSet<String>,
}

impl Job for ExpiryWarnings {
    const NAME: &'static str = "expiry_warnings";
    const INTERVAL: Duration = Duration::from_secs(1);
    const RUNTIME: Runtime = Runtime::Writes;
    const LEADER_ONLY: bool = true;
    const NEEDS_STORE: bool = true;
    const TIMEOUT: Option<Duration> = Some(Duration::from_secs(20));

    fn new(context: &Context) -> Self {
        Self {
            writer: context.writer.clone(),
            sent: HashSet::new(),
        }
    }

    async fn run(&mut self) -> Result<()> {
        let mut expiring = Vec::new();
        for service in self.writer.registry.all() {
            let current = service.current();
            for active in &current.overrides {
                if expires_soon(active, now()) {
                    expiring.push((active.clone(), current.clone()));
                }
            }
        }
        let keys: HashSet<_> = expiring
            .iter()
            .map(|(active, _)| warning_key(active))
            .collect();
        self.sent.retain(|key| keys.contains(key));

        for (active, current) in &expiring {
            let key = warning_key(active);
            if self.sent.contains(&key) {
                continue;
            }
            let mut change = self.writer.begin(system_source()).await?;
            let now = change.now;
            if store::dedup_keys::claim(change.db(), &key, now).await? {
                let sharing = expiring
                    .iter()
                    .filter(|(other, _)| warning_key(other) == key);
                let teams = sharing
                    .filter_map(|(_, service)| service.team.clone())
                    .collect();
                change.notify(warning(active, &current.overrides, now), teams);
            }
            change.commit(()).await?;
            self.sent.insert(key);
        }
        Ok(())
    }
}

fn expires_soon(active: &Override, now: Time) -> bool {
    let lead_time = MAX_LEAD_TIME.min(active.until.since(active.engaged_at) / 3);
    now < active.until && active.until.since(now) <= lead_time
}

/// Identifies a warning. The overrides of one bulk change share one, and an override that is
/// extended gets another.
fn warning_key(active: &Override) -> String {
    let id = if active.source.kind == SourceKind::Bulk {
        &active.source.id
    } else {
        &active.id
    };
    format!("expiring {id} {}", active.until.0)
}

/// `all` holds every override of the service.
fn warning(active: &Override, all: &[Override], now: Time) -> Notice {
    let when = format!("in {}", humanize(active.until.since(now)));
    let environment = &active.environment;
    let warning = if active.source.kind == SourceKind::Bulk {
        let outcome = match active.at_expiry {
            AtExpiry::Hold => "Its brownouts then stay until someone releases them.",
            AtExpiry::Release => {
                "Its brownouts are then released, except in a service that has a paging alert with \
                 another cause."
            }
        };
        let owner = &active.source.name;
        let text = format!("The change by {owner} expires {when}. {outcome}");
        let link = links::bulk(environment, &active.source.id);
        Notice {
            link,
            ..notice(NOTICE_KIND, now, environment, None, &text)
        }
    } else {
        let service = ServiceId {
            environment: environment.clone(),
            name: active.service.clone(),
        };
        let text = override_wording::expiry(active, all, &when);
        about(&service, NOTICE_KIND, now, &text)
    };
    Notice {
        reason: Some(active.reason.clone()),
        ..warning
    }
}
