//! Every brownout up to a tier, across services, in one transaction. The bulk change itself owns the overrides, so
//! undoing it touches nobody else's.

use std::{collections::BTreeSet, sync::Arc};

use axum::extract::State;
use fusebox_api::{
    Action, Brownout, Bulk, BulkPart, BulkReceipt, BulkStraggler, Engage, EngageBulk, Override, Page,
    Receipt, ReceiptState, Source, SourceKind, Why,
};
use fusebox_domain::{Error, Result, audit::Deed, model::current::Current, overrides::rules, secret};
use fusebox_shared::{
    Name,
    lever::OverrideKind,
    switch::{Percent, SwitchKind},
    text::Reason,
};
use fusebox_store as store;
use fusebox_store::Connection;
use serde_json::json;

use super::overrides::{Move, save_all};
use crate::{
    app::App,
    http::{Json, Query, Segments, Writer},
    paging::Paging,
    services,
    writer::Change,
};

const MOST_BROWNOUTS: usize = 1000;
const MOST_STRAGGLERS: usize = 100;

fn brownouts(current: &Current) -> Vec<Brownout> {
    let all = current.rules().into_iter().flat_map(|policy| &policy.switches);
    let described = all.filter(|(_, it)| it.kind == SwitchKind::Brownout).map(|(name, it)| Brownout {
        service: current.id.name.clone(),
        name: name.clone(),
        tier: it.tier,
        users_lose: it.users_lose.clone(),
    });
    described.collect()
}

fn is_of(held: &Override, bulk: &Bulk) -> bool {
    held.source.kind == SourceKind::Bulk && held.source.id == bulk.id
}

fn held_by_others(current: &Current, bulk: &Bulk, part: &BulkPart) -> Vec<String> {
    let is_others = |held: &&Override| {
        held.kind == OverrideKind::Brownout && part.switches.contains(&held.target) && !is_of(held, bulk)
    };
    let said = |held: &Override| {
        format!("{} holds {} / {} at {}.", held.source.name, held.service, held.target, held.position())
    };
    current.overrides.iter().filter(is_others).map(said).collect()
}

/// The brownouts that an environment's policies declare, by service and tier.
#[utoipa::path(get, path = "/api/v1/envs/{env}/brownouts", params(Paging), responses((status = 200, body = Page<Brownout>)))]
pub async fn list_brownouts(
    State(app): State<Arc<App>>,
    path: Segments,
    Query(paging): Query<Paging>,
) -> Result<Json<Page<Brownout>>> {
    let services = app.registry.services(&app.registry.environment(path.get("env"))?);
    paging
        .of(services.iter().flat_map(|live| brownouts(&live.current())), |it| {
            format!("{} {} {}", it.service, it.tier, it.name)
        })
        .map(Json)
}

/// Engages every brownout up to a tier in the chosen services, or none.
#[utoipa::path(post, path = "/api/v1/envs/{env}/bulk", responses((status = 200, body = BulkReceipt)))]
pub async fn engage_bulk(
    writer: Writer,
    path: Segments,
    Json(wanted): Json<EngageBulk>,
) -> Result<Json<BulkReceipt>> {
    if wanted.services.is_empty() {
        return Err(Error::invalid("services", "choose at least one: an empty list never stands for all"));
    }
    if !(1..=3).contains(&wanted.tier) {
        return Err(Error::invalid("tier", "a tier is 1, 2 or 3"));
    }
    writer.draft(|change| engage_all(change, &writer.app, &path, wanted.clone())).await
}

async fn engage_all(
    mut change: Change,
    app: &App,
    path: &Segments,
    wanted: EngageBulk,
) -> Result<Json<BulkReceipt>> {
    let EngageBulk { services, tier, percent, lasts, reason } = wanted;
    let registry = &app.registry;
    let environment = registry.environment(path.get("env"))?;
    let mut chosen = Vec::new();
    let mut skipped = Vec::new();
    for name in BTreeSet::from_iter(services) {
        let live = registry.service(&environment, &name)?;
        let switches = Vec::from_iter(
            brownouts(&live.current()).into_iter().filter(|it| it.tier <= tier).map(|it| it.name),
        );
        if switches.is_empty() { skipped.push(name) } else { chosen.push((live, switches)) }
    }
    match chosen.iter().map(|(_, switches)| switches.len()).sum() {
        0 => {
            return Err(Error::invalid("tier", format!("these services have no brownout up to tier {tier}")));
        }
        1..=MOST_BROWNOUTS => {}
        _ => {
            return Err(Error::invalid(
                "services",
                "one change engages at most 1,000 brownouts: choose fewer",
            ));
        }
    }

    let (id, source) = (secret::id(), change.source.clone());
    let owner = Source { kind: SourceKind::Bulk, id: id.clone(), name: format!("{} (bulk)", source.name) };
    let (terms, mut parts, mut receipts) =
        (Engage { percent, lasts, at_expiry: None, reason }, Vec::new(), Vec::new());
    for (live, switches) in chosen {
        let (current, now) = (live.current(), change.now);
        let engage = |name| rules::engage(&current, OverrideKind::Brownout, name, &owner, &terms, now);
        let moves =
            switches.iter().map(|name| Ok(Move::engaging(engage(name)?.0))).collect::<Result<Vec<_>>>()?;
        rules::has_room(&current, moves.len())?;
        let (last, _) = save_all(&mut change, &live, &moves, Some(&terms.reason)).await?;
        parts.push(BulkPart {
            service: live.id.name.clone(),
            switches,
            revision: change.current(&live).revision.number,
        });
        receipts.extend(last);
    }
    let (at, reason, percent) = (change.now, terms.reason.to_string(), percent.unwrap_or(Percent::ALL));
    let bulk = Bulk { id, at, source, reason, tier, percent, skipped, released_by: None, parts };
    record(&mut change, &environment, Action::EngageBulk, &bulk, Some(&terms.reason))?;
    let engaged = bulk.parts.iter().map(|part| part.switches.len()).sum();
    change.commit(summed(bulk, engaged, receipts)).await.map(Json)
}

fn record(
    change: &mut Change,
    environment: &Name,
    action: Action,
    bulk: &Bulk,
    reason: Option<&Reason>,
) -> Result<()> {
    change.writes().save_bulk(environment, bulk)?;
    let deed =
        Deed::new(action, (), json!({ "reach": bulk.reach(), "tier": bulk.tier, "percent": bulk.percent }));
    change.audit(Deed { target: bulk.id.parse().ok(), ..deed.in_environment(environment).because(reason) });
    Ok(())
}

fn summed(change: Bulk, engaged: usize, receipts: Vec<Receipt>) -> BulkReceipt {
    let any = |state| receipts.iter().any(|it| it.state == state);
    let order = [ReceiptState::Delivering, ReceiptState::Incomplete, ReceiptState::Complete];
    let stragglers = receipts.iter().flat_map(|it| {
        it.stragglers
            .iter()
            .map(|straggler| BulkStraggler { service: it.service.clone(), straggler: straggler.clone() })
    });
    BulkReceipt {
        change,
        engaged: engaged as u32,
        others: Vec::new(),
        state: order.into_iter().find(|state| any(*state)).unwrap_or(ReceiptState::NoAgents),
        agents: receipts.iter().map(|it| it.agents).sum(),
        applied: receipts.iter().map(|it| it.applied).sum(),
        unheard: receipts.iter().filter(|it| it.agents == 0).map(|it| it.service.clone()).collect(),
        stragglers: stragglers.take(MOST_STRAGGLERS).collect(),
    }
}

async fn find(db: &mut Connection, environment: &Name, path: &Segments) -> Result<Bulk> {
    let bulk = store::bulk::find(db, environment, &path.parsed::<Name>("bulk")?).await?;
    bulk.ok_or_else(|| Error::not_found("unknown_bulk", format!("{environment} has no such bulk change.")))
}

/// A bulk change's one receipt.
#[utoipa::path(get, path = "/api/v1/envs/{env}/bulk/{bulk}", responses((status = 200, body = BulkReceipt)))]
pub async fn get_bulk(State(app): State<Arc<App>>, path: Segments) -> Result<Json<BulkReceipt>> {
    let environment = app.registry.environment(path.get("env"))?;
    let bulk = find(&mut *app.store.reader().await?, &environment, &path).await?;
    let (mut engaged, mut receipts, mut others) = (0, Vec::new(), Vec::new());
    for part in &bulk.parts {
        let live = app.registry.service(&environment, &part.service)?;
        engaged += live.current().overrides.iter().filter(|held| is_of(held, &bulk)).count();
        others.extend(held_by_others(&live.current(), &bulk, part));
        receipts.push(services::receipt(&app, &live, part.revision).await?);
    }
    Ok(Json(BulkReceipt { others, ..summed(bulk, engaged, receipts) }))
}

/// Undoes a bulk change: ends those of its overrides that are still in force.
#[utoipa::path(post, path = "/api/v1/envs/{env}/bulk/{bulk}/release", responses((status = 200, body = BulkReceipt)))]
pub async fn release_bulk(
    writer: Writer,
    path: Segments,
    Json(Why { reason }): Json<Why>,
) -> Result<Json<BulkReceipt>> {
    writer.draft(|change| release_all(change, &writer.app, &path, reason.clone())).await
}

async fn release_all(
    mut change: Change,
    app: &App,
    path: &Segments,
    reason: Option<Reason>,
) -> Result<Json<BulkReceipt>> {
    let environment = app.registry.environment(path.get("env"))?;
    let mut bulk = find(change.db(), &environment, path).await?;
    let (mut receipts, mut others, mut has_released) = (Vec::new(), Vec::new(), false);
    for place in 0..bulk.parts.len() {
        let live = app.registry.service(&environment, &bulk.parts[place].service)?;
        let current = live.current();
        // One that a stepped release has taken to 0% could still come back.
        let stepped = current.descents.iter().map(|it| &it.held).filter(|held| is_of(held, &bulk));
        let stepped =
            stepped.map(|held| Move { ended: Vec::new(), ..Move::replacing(Action::Release, held, None) });
        let own = current.overrides.iter().filter(|held| is_of(held, &bulk));
        let moves =
            Vec::from_iter(stepped.chain(own.map(|held| Move::replacing(Action::Release, held, None))));
        let (last, _) = save_all(&mut change, &live, &moves, reason.as_ref()).await?;
        has_released |= !moves.is_empty();
        others.extend(held_by_others(&change.current(&live), &bulk, &bulk.parts[place]));
        let receipt = match last {
            Some(receipt) => receipt,
            None => services::receipt(app, &live, bulk.parts[place].revision).await?,
        };
        bulk.parts[place].revision = receipt.revision;
        receipts.push(receipt);
    }
    if has_released {
        bulk.released_by = Some(change.source.clone());
        record(&mut change, &environment, Action::ReleaseBulk, &bulk, reason.as_ref())?;
    }
    change.commit(BulkReceipt { others, ..summed(bulk, 0, receipts) }).await.map(Json)
}
