//! Saves what happens to a service's overrides as one revision, with all that follows from it.

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use fusebox_api::{Action, Flip, Override, Receipt};
use fusebox_domain::{Result, audit::Deed};
use fusebox_shared::{lever::Control, text::Reason};

use crate::{commands::ramp_down, jobs::impact, registry::Live, writer::Change};

/// On one control, `ended` go and `engaged` comes, in place of the last of them.
pub struct Move {
    pub action: Action,
    pub control: Control,
    pub ended: Vec<Override>,
    pub engaged: Option<Override>,
}

impl Move {
    pub fn engaging(held: Override) -> Self {
        Self { action: Action::Engage, control: held.control(), ended: Vec::new(), engaged: Some(held) }
    }

    pub fn replacing(action: Action, held: &Override, engaged: Option<Override>) -> Self {
        Self { action, control: held.control(), ended: vec![held.clone()], engaged }
    }

    fn released(&self) -> (&[Override], Option<&Override>) {
        match self.ended.split_last().filter(|_| self.engaged.is_some()) {
            Some((replaced, others)) => (others, Some(replaced)),
            None => (&self.ended, None),
        }
    }

    fn deeds(&self) -> impl Iterator<Item = Deed> {
        let (released, replaced) = self.released();
        let ending = if self.engaged.is_some() { Action::Release } else { self.action };
        let engaged = self.engaged.iter().map(move |held| Deed::new(self.action, replaced, held));
        released
            .iter()
            .map(move |held| Deed::new(ending, held, ()))
            .chain(engaged)
            .map(|deed| deed.on(&self.control.name))
    }
}

/// Gives the receipt, which is about the last move, unless no override moved; and what else the moves did.
pub async fn save_all(
    change: &mut Change,
    live: &Arc<Live>,
    moves: &[Move],
    reason: Option<&Reason>,
) -> Result<(Option<Receipt>, Vec<String>)> {
    let current = change.current(live);
    let ended = HashSet::<_>::from_iter(moves.iter().flat_map(|it| &it.ended).map(|held| &held.id));
    let staying = current.overrides.iter().filter(|held| !ended.contains(&held.id));
    let mut overrides = Vec::from_iter(staying.chain(moves.iter().flat_map(|it| &it.engaged)).cloned());
    overrides.sort_by(|a, b| (a.engaged_at, &a.id).cmp(&(b.engaged_at, &b.id)));
    let pausing = moves.iter().filter(|it| it.action == Action::Engage).find_map(|it| it.engaged.as_ref());
    let (paused, pause) =
        pausing.and_then(|held| crate::commands::transitions::pause_for(held, change, live)).unzip();
    let mut warnings = Vec::from_iter(
        paused.iter().map(|open| format!("This paused the rollout of version {}.", open.candidate.version)),
    );

    let mut next = current.annotated(|next| next.overrides = overrides);
    next.rollout = paused.map(Arc::new).or(next.rollout.take());
    for control in BTreeSet::from_iter(moves.iter().map(|it| &it.control)) {
        impact::record(&current, &mut next, control, change);
    }
    let stops = Vec::from_iter(moves.iter().filter_map(|it| ramp_down::follow(&current, &mut next, it)));
    warnings.extend(stops.first().map(|_| "This ended the stepped release.".into()));

    let receipt = match moves.iter().rfind(|it| it.engaged.is_some() || !it.ended.is_empty()) {
        Some(Move { action, control, .. }) => {
            let (subject, next) = (next.subject(control), next.next(change.now, |_| {}));
            Some(change.revise(live, next, *action, subject).await?)
        }
        None => change.annotate(live, next).await.map(|()| None)?,
    };
    let revision = receipt.as_ref().map(|it| it.revision);
    for deed in moves.iter().flat_map(Move::deeds) {
        change.audit(deed.in_service(&live.id, revision).because(reason));
    }
    stops.into_iter().chain(pause).for_each(|deed| change.audit(deed.in_service(&live.id, None)));
    Ok((receipt, warnings))
}

/// One move, as the answer to whoever made it.
pub async fn save(
    change: &mut Change,
    live: &Arc<Live>,
    action: Action,
    control: &Control,
    ended: Vec<Override>,
    engaged: Option<Override>,
    reason: Option<&Reason>,
) -> Result<Flip> {
    let moves = [Move { action, control: control.clone(), ended, engaged }];
    let ((receipt, warnings), [it]) = (save_all(change, live, &moves, reason).await?, &moves);
    let (next, own) = (change.current(live), it.engaged.as_ref().map(Override::position));
    let position = next.position(control);
    let stronger =
        next.overrides_on(control).find(|other| other.position() == position && Some(position) > own);
    let warning = stronger.map(|other| format!("{} still holds {control} at {position}.", other.source.name));
    let (released, replaced) = it.released();
    Ok(Flip {
        position,
        engaged: it.engaged.clone(),
        replaced: replaced.cloned(),
        released: released.to_vec(),
        receipt,
        warnings: warning.into_iter().chain(warnings).collect(),
    })
}
