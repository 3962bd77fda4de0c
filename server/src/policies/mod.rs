//! Applying policies.

pub mod checks;
pub mod running;
pub mod versions;

use std::{collections::BTreeMap, sync::Arc};

use fusebox_shared::{
    Name,
    api::{Applied, AppliedPolicy, Apply},
    lint::Observations,
    policy::{self, Written},
    time::spoken,
};

use crate::{
    app::App,
    change::Change,
    http::{Error, Json, Result, Segments, Writer},
    rollouts::{Steps, Terms},
    services::{Current, Edition, Live, ServiceId},
    store,
    telemetry::recent::{self, Recent},
};

/// Stores each document of the files as its service's next version, or stores none.
#[utoipa::path(post, path = "/api/v1/envs/{env}/policies", responses((status = 200, body = Applied)))]
pub async fn apply_policies(
    writer: Writer,
    path: Segments,
    Json(apply): Json<Apply>,
) -> Result<Json<Applied>> {
    if apply.files.is_empty() {
        return Err(Error::invalid("files", "give at least one file"));
    }
    let parsing = tokio::task::spawn_blocking(move || (policy::parse_files(&apply.files), apply));
    let (documents, apply) = parsing.await.map_err(Error::internal)?;
    let documents = documents.map_err(Error::invalid_policy)?;

    // Before the turn to write, so that no kill switch waits for history.
    let changing = documents.iter().filter_map(|written| {
        let live = writer.app.registry.find(path.get("env"), &written.policy.service)?;
        live.current().latest().is_none_or(|latest| !latest.is(written)).then_some(live)
    });
    let traffic = recent::read_all(&writer.app, changing.collect()).await;

    let mut change = writer.begin().await?;
    let environment = writer.app.registry.environment(path.get("env"))?;
    let applied = apply_all(&writer.app, &mut change, &environment, documents, &apply, traffic).await?;
    change.commit(applied).await
}

pub async fn apply_all(
    app: &App,
    change: &mut Change,
    environment: &Name,
    documents: Vec<Written>,
    apply: &Apply,
    mut traffic: BTreeMap<Name, Recent>,
) -> Result<Applied> {
    let terms = match (apply.now, &apply.rollout) {
        (true, Some(_)) => {
            return Err(Error::invalid("rollout", "a change that goes out now has no rollout"));
        }
        (true, None) => None,
        (false, plan) => Some(Terms::new(plan.clone().unwrap_or_default())?),
    };
    if apply.based_on.is_some() && documents.len() != 1 {
        return Err(Error::invalid("based_on", "this is for one document at a time"));
    }
    let mut edits = Vec::new();
    for written in documents {
        let id = ServiceId { environment: environment.clone(), name: written.policy.service.clone() };
        app.registry.refuse_twin(&id)?;
        let live = app.registry.existing_or_new(id)?;
        let is_new = is_new(change, &live, &written, apply).await?;
        edits.push((live, Some(written).filter(|_| is_new)));
    }
    let changed: Vec<_> = edits.iter().filter_map(|(_, written)| Some(&written.as_ref()?.policy)).collect();
    let observed =
        Observations::from_iter(traffic.iter().map(|(name, it)| (name.clone(), it.observed.clone())));
    let findings = checks::lint(app, environment, &changed, &observed, "Nothing was stored")?;

    let mut services = Vec::new();
    for (live, written) in edits {
        let mut steps = Steps::within(change, &live, Some(&apply.reason));
        let created = written.is_some();
        if let Some(written) = written {
            let version = store::policies::highest(change.db(), &live.id).await? + 1;
            let before = traffic.remove(&live.id.name).unwrap_or_default().baseline;
            let (is_felt, edition) =
                (steps.next.would_feel(&written.policy), Arc::new(Edition { version, written }));
            steps.withdraw(Some(version));
            match (app.registry.needs_approval(environment), terms.clone()) {
                (true, terms) => steps.propose(edition, terms, true),
                (false, terms) if terms.is_none() || !is_felt => steps.apply(edition),
                (false, terms) => {
                    steps.propose(edition, terms, false);
                    steps.begin(&before);
                }
            }
        }
        let rollout = steps.open.as_ref().map(|open| open.summary());
        let version = rollout.as_ref().map(|it| it.version).or(steps.next.policy_version()).unwrap_or(0);
        let receipt = if created { steps.save(change, &live).await? } else { None };
        let receipt = receipt.filter(|_| rollout.is_none());
        services.push(AppliedPolicy { service: live.id.name.clone(), version, created, receipt, rollout });
    }
    Ok(Applied { services, findings })
}

/// Whether the document makes a version. Refuses it if it would overwrite someone's work, or cut into a rollout.
async fn is_new(change: &mut Change, live: &Live, written: &Written, apply: &Apply) -> Result<bool> {
    let (current, service) = (live.current(), &live.id.name);
    let latest = current.latest();
    if apply.based_on.is_some_and(|seen| seen != latest.map_or(0, |latest| latest.version)) {
        return Err(moved_on(change, live, &current).await?);
    }
    let is_same = latest.is_some_and(|latest| latest.is(written));
    let Some(open) = &current.rollout else {
        return if is_same { Ok(false) } else { checks::switches(&current, &written.policy).map(|()| true) };
    };
    // To pass over `now` would leave whoever is in a hurry believing that it is everywhere.
    let is_hurried = apply.now && open.course.terms.is_some();
    if is_same && !is_hurried {
        return Ok(false);
    }
    if !open.course.canaries.is_empty() || current.policy.as_ref().is_some_and(|stable| stable.is(written)) {
        let ways = if open.is_proposal() { "Approve or withdraw it" } else { "Promote it or roll it back" };
        let detail = format!("{service} has {}. {ways} first.", open.summary().sentence());
        return Err(Error::conflict("rollout_in_progress", detail));
    }
    checks::switches(&current, &written.policy).map(|()| true)
}

async fn moved_on(change: &mut Change, live: &Live, current: &Current) -> Result<Error> {
    let service = &live.id.name;
    let what = match current.latest() {
        Some(latest) => {
            let it = versions::find(change.db(), live, latest.version).await?.summary;
            let ago = spoken(change.now.since(it.created_at));
            format!("{service} is now at version {}, which {} wrote {ago} ago.", it.version, it.source.name)
        }
        None => format!("{service} has no policy now."),
    };
    Ok(Error::conflict("stale_version", format!("Nothing was stored. {what}")))
}
