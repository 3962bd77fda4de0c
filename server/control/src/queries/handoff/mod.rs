//! Builds the handoff report, which tells the next person on call what has happened since the last
//! handoff was accepted and what is still open. It also reads the reports that were accepted.

mod history;

use std::{cmp::Reverse, collections::BTreeSet, sync::Arc, time::Duration};

use fusebox_api::{Acceptance, Asset, Handoff, Incident, Item, ItemKind, Page, links};
use fusebox_domain::{
    Error, Result,
    handoff::{
        bare,
        open_items::{OpenItems, abnormal, ahead, broken_glass, handed},
        timeline,
    },
    notifications::Webhook,
    secret,
};
use fusebox_host::clock::now;
use fusebox_shared::{
    Name, Time,
    text::{count, grouped},
    time::Lifetime,
};
use fusebox_store::{self as store, Store};
use fusebox_telemetry::{DAY, HOUR, floor};

pub use self::history::ReportCache;
use super::incidents::diagnose;
use crate::{
    clock::wall_clock,
    paging::Paging,
    registry::{Registry, ServiceHandle},
};

const DEFAULT_SHIFT: Duration = Duration::from_secs(12 * 3600);
const MAX_AUDIT_ENTRIES: usize = 20_000;
const MAX_ITEMS_PER_SECTION: usize = 300;
const HISTORY_TIMEOUT: Duration = Duration::from_secs(3);

/// Whose handoff it is: one team's in an environment, or the whole environment's.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Coverage {
    pub environment: Name,
    pub team: Option<Name>,
}

impl Coverage {
    /// Fails if the environment or the team is not known.
    pub fn find(registry: &Registry, environment: &str, team: Option<&Name>) -> Result<Self> {
        Ok(Self {
            environment: registry.environment(environment)?,
            team: registry.directory().optional_team(team)?,
        })
    }

    pub fn asset(&self) -> Asset<'_> {
        Asset::of_team(&self.environment, self.team.as_ref())
    }

    fn services(&self, registry: &Registry) -> Vec<Arc<ServiceHandle>> {
        registry.services_of(&self.environment, self.team.as_ref())
    }
}

pub struct Report {
    pub handoff: Handoff,
    /// The id of the newest audit entry that the report covers.
    pub newest_audit_id: Option<u64>,
}

/// Returns the report of the shift in progress. `next_shift` says how far it looks ahead.
pub async fn current(
    store: &Store,
    registry: &Registry,
    cache: &ReportCache,
    coverage: &Coverage,
    next_shift: Option<Lifetime>,
) -> Result<Handoff> {
    let report = build_report(
        store,
        registry,
        cache,
        coverage,
        next_shift,
        HISTORY_TIMEOUT,
    )
    .await?;
    Ok(report.handoff)
}

/// Lists the accepted handoffs, newest first.
pub async fn list_accepted(
    store: &Store,
    coverage: &Coverage,
    paging: &Paging,
) -> Result<Page<Acceptance>> {
    let (below, limit) = paging.descending()?;
    let accepted = store::handoffs::list(
        &mut *store.reader().await?,
        &coverage.environment,
        coverage.team.as_deref(),
        below,
        limit,
    )
    .await?;
    paging.cut(accepted, |acceptance| acceptance.number.to_string())
}

/// Returns a handoff as it was when it was accepted.
pub async fn accepted(store: &Store, environment: &Name, number: u64) -> Result<Handoff> {
    let handoff = store::handoffs::find(&mut *store.reader().await?, environment, number).await?;
    handoff.ok_or_else(|| {
        Error::not_found(
            "unknown_handoff",
            format!("{environment} has no handoff {number}."),
        )
    })
}

/// Builds the report. If history cannot be read within `history_timeout`, the report uses an older
/// reading, or says in its `gaps` what is missing.
pub async fn build_report(
    store: &Store,
    registry: &Registry,
    cache: &ReportCache,
    coverage: &Coverage,
    next_shift: Option<Lifetime>,
    history_timeout: Duration,
) -> Result<Report> {
    let Coverage { environment, team } = coverage;
    let previous = store::handoffs::list(
        &mut *store.reader().await?,
        environment,
        team.as_deref(),
        i64::MAX,
        1,
    )
    .await?
    .pop();
    let day_ago = Time(floor(now().0 - DAY, HOUR)).max(registry.described(environment)?.created_at);
    let from = previous.as_ref().map_or(day_ago, |previous| previous.at);
    let history = cache.read(coverage, from, history_timeout).await;

    let db = &mut *store.reader().await?;
    // This is read before the registry, so that accepting notices any change that the report lacks.
    let newest_entry = store::audit::of_environment(db, environment, from, 1)
        .await?
        .pop();
    let newest_audit_id = newest_entry.map(|entry| entry.id);
    let mut burn_alerts = store::alert_periods::since(db, from).await?;
    let mut glass_breaks = store::glass_breaks::all(db, environment).await?;
    let mut webhooks = store::outbox::webhooks(db, environment).await?;
    webhooks.retain(|webhook| team.is_none() || webhook.destination.team == *team);
    let notes = store::handoffs::notes(db, environment, team.as_deref()).await?;

    let until = now();
    let horizon = until + next_shift.map_or(DEFAULT_SHIFT, Lifetime::duration);
    let services = coverage.services(registry);
    let names: BTreeSet<&Name> = services.iter().map(|service| &service.id.name).collect();
    burn_alerts.retain(|alert| {
        alert.service.environment == *environment && names.contains(&alert.service.name)
    });
    glass_breaks.retain(|glass| names.contains(&glass.service.name));
    let incidents = diagnose(registry, environment);
    let OpenItems {
        overrides,
        mut abnormal,
        ahead,
    } = open_items(
        environment,
        &services,
        &incidents,
        &webhooks,
        until,
        horizon,
    );
    abnormal.splice(..0, glass_breaks.iter().map(broken_glass));
    let mut handoff = Handoff {
        environment: environment.clone(),
        team: team.clone(),
        follows: previous.map(|previous| previous.number),
        from,
        until,
        horizon,
        mark: String::new(),
        overrides,
        abnormal,
        ahead,
        timeline: Vec::new(),
        quiet: Vec::new(),
        notes,
        gaps: Vec::new(),
        accepted: None,
    };

    // These are read after the registry, so that the timeline has every change that the report
    // shows. Otherwise a report that is up to date could be refused as stale.
    let mut audit_entries =
        store::audit::of_environment(db, environment, from, MAX_AUDIT_ENTRIES).await?;
    if audit_entries.len() == MAX_AUDIT_ENTRIES {
        handoff.gaps.push(format!(
            "Only the newest {} changes were read.",
            grouped(MAX_AUDIT_ENTRIES as u64)
        ));
    }
    if team.is_some() {
        timeline::keep_about(&mut audit_entries, &names);
    }
    handoff.timeline.extend(timeline::changes(audit_entries));
    handoff
        .timeline
        .extend(burn_alerts.iter().map(|alert| timeline::burn(alert, until)));
    for service in &services {
        handoff.timeline.extend(timeline::unready(
            &service.id,
            &service.fleet.lock(),
            from,
            wall_clock(),
        ));
    }
    if let Some(history) = history {
        handoff
            .timeline
            .extend_from_slice(&history.breaker_episodes);
        handoff.quiet.extend_from_slice(&history.silent_regressions);
        handoff.gaps.extend_from_slice(&history.gaps);
    } else {
        let gap = "History is still being read, so open breakers and quiet problems are missing.";
        handoff.gaps.push(gap.into());
    }

    // The timeline is cut to its most important items, and then put in order of time.
    handoff
        .timeline
        .sort_by_key(|item| (item.matter, Reverse(item.at)));
    truncate_sections(&mut handoff);
    handoff.timeline.sort_by_key(|item| Reverse(item.at));
    handoff.mark = fingerprint(&handoff);
    Ok(Report {
        handoff,
        newest_audit_id,
    })
}

/// Collects the overrides in force, what is abnormal now, and what will happen before `horizon`.
fn open_items(
    environment: &Name,
    services: &[Arc<ServiceHandle>],
    incidents: &[Incident],
    webhooks: &[Webhook],
    now: Time,
    horizon: Time,
) -> OpenItems {
    let mut open = OpenItems::default();
    for service in services.iter().filter(|service| service.is_listed()) {
        service.view(|view| {
            for active in &view.current.overrides {
                open.overrides.push(handed(&view, view.active(active)));
            }
            open.abnormal.extend(abnormal(&view, incidents));
            open.ahead.extend(
                ahead(&view)
                    .into_iter()
                    .filter(|item| item.at.is_none_or(|at| at <= horizon)),
            );
        });
    }
    for Webhook {
        id, destination, ..
    } in webhooks
    {
        if destination.failing_since.is_some() {
            let text = format!(
                "Notices do not reach {}. {}",
                destination.name,
                destination.sentence(now)
            );
            open.abnormal.push(Item {
                key: format!("notices/{id}"),
                at: destination.failing_since,
                ..bare(
                    ItemKind::Notices,
                    text,
                    links::admin("notices", environment),
                )
            });
        }
    }
    open.overrides
        .sort_by_key(|handed| (handed.item.matter, handed.item.at));
    open.abnormal.sort_by_key(|item| item.matter);
    open.ahead.sort_by_key(|item| item.at);
    open
}

/// Keeps the first items of each long section, and says in `gaps` how many were left out.
fn truncate_sections(handoff: &mut Handoff) {
    for (items, section) in [
        (&mut handoff.abnormal, "what is abnormal"),
        (&mut handoff.ahead, "what is due in the next shift"),
        (&mut handoff.timeline, "what happened"),
        (&mut handoff.quiet, "what is quietly wrong"),
    ] {
        if items.len() > MAX_ITEMS_PER_SECTION {
            let left_out = count((items.len() - MAX_ITEMS_PER_SECTION) as u64, "item");
            handoff.gaps.push(format!(
                "To keep the list of {section} short, it leaves out {left_out} of least importance."
            ));
            items.truncate(MAX_ITEMS_PER_SECTION);
        }
    }
}

/// Hashes what the next person must review. Whoever accepts the handoff sends the hash back, which
/// shows that they have read the current report.
fn fingerprint(handoff: &Handoff) -> String {
    let mut keys: Vec<&str> = handoff.reviewed().map(|item| item.key.as_str()).collect();
    keys.extend(handoff.notes.iter().map(|note| note.id.as_str()));
    keys.sort_unstable();
    secret::hash(&format!("{:?} {keys:?}", handoff.follows))[..12].into()
}
