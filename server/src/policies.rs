//! Applying policies, and reading their versions.

use std::sync::Arc;

use axum::extract::State;
use fusebox_shared::{
    Name,
    api::{Action, Applied, AppliedPolicy, Apply, Page, Subject, Version, VersionSummary},
    lever::Lever,
    policy::{self, Written},
};
use serde_json::json;

use crate::{
    app::App,
    audit::Deed,
    change::Change,
    http::{Error, Json, Paging, Query, Result, Segments, Writer},
    services::{Current, InService, Live, ServiceId, Stable},
    store,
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

    let mut change = writer.begin().await?;
    let environment = writer.app.registry.environment(path.get("env"))?;
    let applied = apply_all(&writer.app, &mut change, &environment, documents, &apply).await?;
    change.commit(applied).await
}

pub async fn apply_all(
    app: &App,
    change: &mut Change,
    environment: &Name,
    documents: Vec<Written>,
    apply: &Apply,
) -> Result<Applied> {
    let mut services = Vec::new();
    for written in documents {
        let id = ServiceId { environment: environment.clone(), name: written.policy.service.clone() };
        app.registry.refuse_twin(&id)?;
        services.push(apply_one(change, &app.registry.existing_or_new(id)?, written, apply).await?);
    }
    Ok(Applied { services })
}

async fn apply_one(
    change: &mut Change,
    live: &Arc<Live>,
    written: Written,
    apply: &Apply,
) -> Result<AppliedPolicy> {
    let current = live.current();
    let (id, service) = (&current.id, current.id.name.clone());
    if let Some(stable) = &current.policy {
        if stable.written.document == written.document
            && policy::same_text(&stable.written.text, &written.text)
        {
            return Ok(AppliedPolicy { service, version: stable.version, receipt: None });
        }
        if !apply.now {
            let detail = format!(
                "{service} already has a policy. Pass --now to replace it on every instance at once."
            );
            return Err(Error::conflict("needs_now", detail));
        }
    }
    keeps_engaged_switches(&current, &written)?;

    let version = current.policy_version().unwrap_or(0) + 1;
    let stable = Arc::new(Stable { version, written });
    let next = current.next(change.now, Some(stable.clone()), current.overrides.clone());
    let receipt = change.revise(live, next, Action::ApplyPolicy, Subject::Policy { version }).await?;
    let (source, reason) = (change.source.clone(), apply.reason.to_string());
    let summary = VersionSummary { version, source, reason, created_at: change.now };
    store::policies::add(change.db(), id, &summary, &stable.written).await?;
    let before = current.policy_version().map(|version| json!({ "version": version }));
    let deed = Deed::new(Action::ApplyPolicy, before, json!({ "version": version }));
    change.audit(deed.in_service(id, Some(receipt.revision)).because(Some(&apply.reason)));
    Ok(AppliedPolicy { service, version, receipt: Some(receipt) })
}

fn keeps_engaged_switches(current: &Current, written: &Written) -> Result<()> {
    for held in current.overrides.iter().filter(|held| held.kind.lever() == Lever::Switch) {
        let harm = match written.policy.switches.get(&held.target) {
            None if current.declared(&held.target).is_some() => "drops",
            Some(switch) if held.kind != switch.kind.into() => "changes the kind of",
            _ => continue,
        };
        let (service, switch, owner) = (&held.service, &held.target, &held.source.name);
        let detail = format!(
            "The new policy of {service} {harm} {switch}, which {owner} has engaged. Release it first."
        );
        return Err(Error::conflict("switch_engaged", detail));
    }
    Ok(())
}

/// A service's policy versions, newest first.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions",
    params(Paging),
    responses((status = 200, body = Page<VersionSummary>))
)]
pub async fn list_versions(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<VersionSummary>>> {
    let (below, most) = paging.descending()?;
    let versions = store::policies::list(&mut *app.store.reader().await?, &live.id, below, most).await?;
    paging.cut(versions, |summary| summary.version.to_string())
}

/// One version, as it was written.
#[utoipa::path(
    get,
    path = "/api/v1/envs/{env}/services/{service}/versions/{version}",
    responses((status = 200, body = Version))
)]
pub async fn get_version(
    State(app): State<Arc<App>>,
    InService(live): InService,
    path: Segments,
) -> Result<Json<Version>> {
    let number = path.parsed("version")?;
    let version = store::policies::version(&mut *app.store.reader().await?, &live.id, number).await?;
    let missing =
        || Error::not_found("unknown_version", format!("{} has no version {number}.", live.id.name));
    version.map(Json).ok_or_else(missing)
}
