//! Accepting a handoff: what becomes of each override, and freezing the report, in one transaction.

pub mod notes;

use std::{
    collections::{BTreeMap, HashMap},
    time::Duration,
};

use fusebox_api::{Accept, Acceptance, Action, ChangeOverride, Choice, Decision, Handoff, Matter, Override};
use fusebox_domain::{Error, Result, audit::Deed, handoff::standing, overrides::rules};
use fusebox_shared::{
    Time,
    text::quoted,
    time::{Lifetime, spoken},
};
use fusebox_store as store;
use serde_json::json;

use super::overrides::{Move, save_all};
use crate::{
    http::{Json, Segments, Writer},
    queries::handoff::report,
    registry::Live,
    writer::Change,
};

/// It is frozen for good, so history is worth a longer wait.
const PATIENCE: Duration = Duration::from_secs(10);

/// Accepts the handoff, with a decision on each override.
#[utoipa::path(post, path = "/api/v1/envs/{env}/handoff/accept", responses((status = 200, body = Handoff)))]
pub async fn accept_handoff(
    writer: Writer,
    path: Segments,
    Json(wanted): Json<Accept>,
) -> Result<Json<Handoff>> {
    let (app, environment) = (&writer.app, writer.app.registry.environment(path.get("env"))?);
    // Before the turn to write, so that no kill switch waits for it.
    let (mut handoff, newest) = report(app, &environment, wanted.shift, PATIENCE).await?;
    let mut change = writer.begin_large().await?;
    let now_newest = store::audit::of_environment(change.db(), &environment, handoff.from, 1).await?.pop();
    if handoff.mark != wanted.mark || now_newest.map(|it| it.id) != newest {
        return Err(Error::conflict(
            "stale_version",
            "This is not the current handoff, so it was not accepted. Read it again: something may have changed.",
        ));
    }

    let mut decisions = HashMap::new();
    for decision in &wanted.decisions {
        if decisions.insert(&decision.id, decision).is_some() {
            return Err(Error::invalid("decisions", format!("{} is decided twice", quoted(&decision.id))));
        }
    }
    let mut moves = BTreeMap::<_, Vec<_>>::new();
    for handed in &mut handoff.overrides {
        let live = app.registry.service(&environment, handed.item.service.as_deref().unwrap_or_default())?;
        let held = live.current().overrides.iter().find(|it| it.id == handed.id).cloned();
        let held = held.ok_or_else(|| Error::conflict("stale_version", "An override has just ended."))?;
        let undecided = || {
            Error::invalid("decisions", format!("say what becomes of {} in {}", held.control(), held.service))
        };
        let decision = decisions.remove(&handed.id).ok_or_else(undecided)?;
        let (step, words) = decide(&change, &live, &held, decision, handoff.horizon)?;
        moves.entry(held.service).or_default().extend(step);
        handed.outcome = Some(words);
    }
    if let Some(id) = decisions.keys().next() {
        return Err(Error::invalid(
            "decisions",
            format!("{} is not an override of this handoff", quoted(id)),
        ));
    }

    let reason = "At the handoff".parse().ok();
    handoff.ahead.retain(|it| it.matter != Matter::Expiry);
    for (service, moves) in moves {
        let live = app.registry.service(&environment, &service)?;
        save_all(&mut change, &live, &moves, reason.as_ref()).await?;
        let current = change.current(&live);
        handoff
            .ahead
            .extend(standing::expiries(&current).filter(|it| it.at.is_none_or(|at| at <= handoff.horizon)));
    }
    handoff.ahead.sort_by_key(|it| it.at);

    let accepted = Acceptance {
        number: handoff.follows.unwrap_or(0) + 1,
        at: change.now,
        source: change.source.clone(),
    };
    handoff.accepted = Some(accepted.clone());
    store::handoffs::add(change.db(), &accepted, &handoff).await?;
    change.audit(
        Deed::new(Action::AcceptHandoff, (), json!({ "number": accepted.number }))
            .in_environment(&environment),
    );
    change.commit(handoff).await.map(Json)
}

/// Gives what is to be done, and the same in words.
fn decide(
    change: &Change,
    live: &Live,
    held: &Override,
    decision: &Decision,
    horizon: Time,
) -> Result<(Option<Move>, String)> {
    let (current, source) = (live.current(), change.source.clone());
    let name = source.name.clone();
    let (action, taken, words) = match (decision.choice, decision.lasts) {
        (Choice::Extend, lasts) => {
            let left =
                lasts.map_or(horizon.since(change.now), Lifetime::duration).max(held.until.since(change.now));
            let lasts = Some(Lifetime::clamped(left));
            let longer =
                ChangeOverride { lasts, percent: None, at_expiry: None, reason: None, version: None };
            let words = format!("{name} took it over, and gave it {} to run.", spoken(left));
            (Action::TakeOver, Some(rules::change(&current, held, &longer, change.now)?), words)
        }
        (_, Some(_)) => {
            return Err(Error::invalid("decisions", "only an override that is extended takes a time"));
        }
        (Choice::TakeOver, None) if held.source == source => return Ok((None, format!("{name} kept it."))),
        (Choice::TakeOver, None) => {
            let taken =
                Override { version: held.version + 1, revision: current.next_number(), ..held.clone() };
            (Action::TakeOver, Some(taken), format!("{name} took it over."))
        }
        (Choice::Release, None) => (Action::Release, None, format!("{name} released it.")),
    };
    Ok((Some(Move::replacing(action, held, taken.map(|it| Override { source, ..it }))), words))
}
