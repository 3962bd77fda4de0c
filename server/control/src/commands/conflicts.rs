//! A store that has gone backwards must neither release a kill switch nor bring back an old one.
//!
//! An agent whose revision is not in a service's [`Lineage`] keeps what it has, and tells what that is. A person adopts
//! or discards it. Either makes a revision above all that agents hold, and adds theirs to the lineage.

use std::sync::Arc;

use axum::extract::State;
use fusebox_api::{Action, Done, Receipt, Settle};
use fusebox_authoring::yaml::yaml_of;
use fusebox_domain::{
    Error, Result,
    audit::{Deed, fusebox},
    model::{
        claim::Claim,
        current::{Current, Edition},
        lineage::Print,
    },
};
use fusebox_shared::{policy::Written, protocol::Snapshot, text::Reason};
use fusebox_store as store;

use crate::{
    app::App,
    http::{Json, Writer},
    registry::Live,
    services::InService,
    writer::{Change, recovery},
};

/// The service's claim with this one in it, unless that says nothing new.
fn news(current: &Current, claim: &Claim) -> Option<Claim> {
    let whole = current.conflict.as_ref().map_or_else(|| claim.clone(), |known| known.with(claim.clone()));
    Some(whole).filter(|whole| {
        current.conflict.as_deref() != Some(whole) && !current.lineage.has(Print::of(&claim.revision.id))
    })
}

/// What an agent holds, sent in answer to a `conflict` event.
#[utoipa::path(
    post,
    path = "/api/v1/envs/{env}/services/{service}/instances/{instance}/conflict",
    responses((status = 200, body = Done))
)]
pub async fn report_conflict(
    State(app): State<Arc<App>>,
    InService(live): InService,
    Json(held): Json<Snapshot>,
) -> Result<Json<Done>> {
    let claim = Claim::of(held, &live.current())?;
    if news(&live.current(), &claim).is_some() {
        app.writer.run_detached(record(app.clone(), live, claim)).await??;
    }
    Ok(Json(Done {}))
}

async fn record(app: Arc<App>, live: Arc<Live>, claim: Claim) -> Result<()> {
    let _turn = app.capacity.agents_turn.lock().await;
    if news(&live.current(), &claim).is_none() {
        return Ok(());
    }
    let mut change = app.writer.begin(fusebox()).await?;
    let mut current = live.current();
    let Some(claim) = news(&current, &claim).filter(|_| current.revision.number > 0) else { return Ok(()) };
    if current.conflict.is_none() {
        recovery::after_conflict(&mut change, claim.issued_at).await?;
        // Restarts since the store went backwards have made overrides old that are not.
        let last_old = store::conflicts::last_old_revision(
            change.db(),
            &live.id,
            claim.revision.number,
            claim.issued_at,
        )
        .await?;
        current = Arc::new(current.with_opened_on(last_old.min(current.opened_on)));
    }
    if current.conflict.is_none() && claim.is_harmless(&current) {
        let reason = "The store has the same policy, and nothing is engaged".parse().ok();
        settle(&mut change, &live, &claim, Action::DiscardConflict, reason.as_ref()).await?;
    } else {
        if current.conflict.is_none() {
            change.audit(
                Deed::new(Action::FindConflict, (), claim.shown(&current, 1)).in_service(&live.id, None),
            );
        }
        change.annotate(&live, current.annotated(|next| next.conflict = Some(Arc::new(claim)))).await?;
    }
    change.commit(()).await.map(drop)
}

async fn settle(
    change: &mut Change,
    live: &Arc<Live>,
    claim: &Claim,
    action: Action,
    reason: Option<&Reason>,
) -> Result<Receipt> {
    let (current, mut steps) = (live.current(), super::transitions::steps_within(change, live, reason));
    steps.next.revision.number = claim.highest.max(current.revision.number);
    steps.next.conflict = None;
    steps.next.lineage.extend(&claim.revisions);
    for revision in &claim.revisions {
        store::conflicts::settle(change.db(), &live.id, revision).await?;
    }
    if action == Action::AdoptConflict {
        steps.next.overrides = claim.adopted(&current, &change.source, steps.next.next_number(), change.now);
        steps.next.descents.clear();
        steps.withdraw(None);
        if let Some((policy, theirs)) = claim.other_policy(&current).zip(claim.policy.clone()) {
            let text = format!(
                "# Adopted from the agents, which knew it as version {}.\n{}",
                theirs.version,
                yaml_of(&theirs.document)
            );
            let version = store::policies::highest(change.db(), &live.id).await? + 1;
            steps.apply(Arc::new(Edition {
                version,
                written: Written { policy, document: theirs.document, text },
            }));
        }
    }
    steps.revise(Deed::new(action, claim.shown(&current, 0), ()).because(reason));
    super::transitions::save_steps(steps, change, live)
        .await?
        .ok_or_else(|| Error::internal("a conflict was settled without a revision"))
}

async fn decide(writer: Writer, live: Arc<Live>, wanted: Settle, action: Action) -> Result<Json<Receipt>> {
    let mut change = writer.begin().await?;
    let none = || {
        Error::conflict(
            "no_conflict",
            format!("{} has no conflict. Someone may have settled it.", live.id.name),
        )
    };
    let claim = live.current().conflict.clone().ok_or_else(none)?;
    if wanted.seen.is_some_and(|seen| seen != claim.revision.id) {
        return Err(Error::conflict("stale_version", "An agent has since told of a newer revision."));
    }
    let receipt = settle(&mut change, &live, &claim, action, wanted.reason.as_ref()).await?;
    change.commit(receipt).await.map(Json)
}

/// Makes the store hold what the agents run: their policy and their overrides.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/conflict/adopt", responses((status = 200, body = Receipt)))]
pub async fn adopt_conflict(
    writer: Writer,
    InService(live): InService,
    Json(wanted): Json<Settle>,
) -> Result<Json<Receipt>> {
    decide(writer, live, wanted, Action::AdoptConflict).await
}

/// Makes the agents run what the store holds, even if that releases a kill switch.
#[utoipa::path(post, path = "/api/v1/envs/{env}/services/{service}/conflict/discard", responses((status = 200, body = Receipt)))]
pub async fn discard_conflict(
    writer: Writer,
    InService(live): InService,
    Json(wanted): Json<Settle>,
) -> Result<Json<Receipt>> {
    decide(writer, live, wanted, Action::DiscardConflict).await
}
