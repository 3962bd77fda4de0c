//! Says who suffers from an incident and how, since when, and what changed just before.

use std::{cmp::Reverse, collections::BTreeMap};

use fusebox_api::{Harm, Override, PriorChange, ServiceEffect};
use fusebox_shared::{
    Name, Time,
    text::{figure, listed, share, truncate},
};
use fusebox_telemetry::health::symptoms::Episode;

use super::{
    blame::{Explains, Link, Root},
    facts::{BLUR, Call, Graph, ServiceFacts},
    recent_changes::CHANGE_WINDOW,
    spread::Spread,
};

pub(super) const MAX_EFFECTS: usize = 20;
const MAX_CHANGES: usize = 5;

/// The services that take part in an incident, worst first, and otherwise nearest first.
pub(super) struct Sufferers<'a>(Vec<Sufferer<'a>>);

struct Sufferer<'a> {
    service: &'a ServiceFacts,
    explains: Explains,
    /// The first of its calls that lead to the root.
    call: Option<Call<'a>>,
    harm: Harm,
}

impl<'a> Sufferers<'a> {
    pub fn of(graph: &Graph<'a>, spread: &Spread<'a>) -> Self {
        let mut positions = BTreeMap::new();
        let mut all = Vec::new();
        for link in &spread.links {
            let position = *positions.entry(link.service).or_insert(all.len());
            if position == all.len() {
                all.push(Sufferer {
                    service: &graph.services[link.service],
                    explains: Explains::default(),
                    call: None,
                    harm: Harm::NotSeen,
                });
            }
            all[position].add(link);
        }
        // What matters most is what the root's callers feel, so it comes after any that feel harm.
        all.sort_by_key(|sufferer| {
            if spread.root == Root::Node(&sufferer.service.name) {
                (sufferer.harm.max(Harm::Degraded), true)
            } else {
                (sufferer.harm, false)
            }
        });
        Self(all)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a Name> {
        self.0.iter().map(|sufferer| &sufferer.service.name)
    }

    pub fn effects(&self) -> Vec<ServiceEffect> {
        let worst = self.0.iter().take(MAX_EFFECTS);
        worst.filter_map(Sufferer::effect).collect()
    }

    /// Returns the sentence that puts the sufferers before `because`, as in "checkout is slow because
    /// pricing is failing." `root` is left out of them, since `because` is about it.
    pub fn headline(&self, root: Option<&str>, because: &str) -> String {
        let others = || {
            let all = self.0.iter();
            all.filter(|sufferer| Some(sufferer.service.name.as_str()) != root)
        };
        let harm = others().next().map_or(Harm::NotSeen, |first| first.harm);
        let names: Vec<&Name> = others()
            .filter(|sufferer| sufferer.harm == harm)
            .map(|sufferer| &sufferer.service.name)
            .collect();
        let who = listed(names.iter().copied());
        let are = if names.len() == 1 { "is" } else { "are" };
        match harm {
            Harm::Failing => format!("{who} {are} failing because {because}."),
            Harm::Slow => format!("{who} {are} slow because {because}."),
            Harm::Degraded => format!("{who} {are} degraded because {because}."),
            Harm::NotSeen => format!("{because}."),
        }
    }

    /// Returns the start of the trouble that is nearest to the root, if that is known.
    pub fn since(&self, spread: &Spread<'_>) -> Option<Time> {
        let of_calls = spread.links.iter().filter_map(|link| link.call);
        let of_calls = of_calls.filter_map(Call::trouble);
        let harmed = self.0.iter().filter(|sufferer| sufferer.explains.any());
        let of_requests = harmed.filter_map(|harmed| harmed.service.troubled_requests()?.episode);
        let of_reliefs = spread.reliefs.iter();
        let of_reliefs = of_reliefs.filter_map(|relief| relief.call.symptoms.episode);
        let first: Episode = of_calls.chain(of_requests).chain(of_reliefs).next()?;
        (!first.may_be_older).then_some(first.first_seen)
    }
}

impl<'a> Sufferer<'a> {
    fn add(&mut self, link: &Link<'a>) {
        self.explains.failures |= link.explains.failures;
        self.explains.slowness |= link.explains.slowness;
        self.explains.degradation |= link.explains.degradation;
        self.call = self.call.or(link.call);
        let requests = self.service.requests();
        self.harm = match requests {
            Some(own) if own.is_failing && self.explains.failures => Harm::Failing,
            Some(own) if own.slowness.is_some() && self.explains.slowness => Harm::Slow,
            _ if self.explains.degradation || self.fallbacks() > 0 => Harm::Degraded,
            _ => Harm::NotSeen,
        };
    }

    fn fallbacks(&self) -> u64 {
        let call = self.call.filter(|call| !call.is_cut_off());
        call.map_or(0, |call| call.attempts().fallbacks)
    }

    fn effect(&self) -> Option<ServiceEffect> {
        let name = &self.service.name;
        let effect = |text| ServiceEffect {
            service: name.clone(),
            harm: self.harm,
            text,
        };
        let Some(requests) = self.service.requests() else {
            let attempts = self.call?.attempts();
            let text = match self.fallbacks() {
                0 => format!("{name} does not report its own requests, so the harm is unknown."),
                fallbacks => format!(
                    "{} of these calls by {name} got a fallback.",
                    share(fallbacks, attempts.originals)
                ),
            };
            return Some(effect(text));
        };

        let mut parts = Vec::new();
        if self.explains.failures && requests.failed > 0 {
            parts.push((requests.failed, "failed".to_owned()));
        }
        if let Some(slowness) = requests.slowness.filter(|_| self.explains.slowness) {
            let limit = figure(slowness.limit_ms);
            parts.push((slowness.count, format!("took over {limit} ms")));
        }
        if requests.degraded > 0 && self.fallbacks() > 0 {
            parts.push((requests.degraded, "got a fallback".into()));
        } else if self.explains.degradation {
            parts.push((requests.degraded, "were degraded".into()));
        }
        let span = requests.span.words();
        let mut parts = parts
            .into_iter()
            .map(|(count, verb)| (share(count, requests.total), verb));
        let Some((first_share, first_verb)) = parts.next() else {
            let is_quiet = self.call.is_some() && !self.explains.any();
            let text = format!("No harm to requests to {name} is seen from this.");
            return is_quiet.then(|| effect(text));
        };
        let mut text = format!("In {span}, {first_share} of requests to {name} {first_verb}");
        for (share, verb) in parts {
            text += &format!(", and {share} {verb}");
        }
        Some(effect(text + "."))
    }
}

/// Lists what was changed in `services` shortly before `since`, newest first.
pub(super) fn prior_changes<'a>(
    services: impl Iterator<Item = &'a ServiceFacts>,
    since: Time,
) -> Vec<PriorChange> {
    let mut changes = Vec::new();
    for service in services {
        let mut add = |at: Time, text: &dyn Fn() -> String| {
            if at <= since + BLUR && since.since(at) <= CHANGE_WINDOW {
                let service = service.name.clone();
                let text = text();
                changes.push(PriorChange { at, service, text });
            }
        };
        let engagement = |engaged: &Override| {
            let (who, control) = (engaged.source.label(), engaged.control());
            format!("{who} set {control} to {}.", engaged.state())
        };
        if let Some(marker) = &service.lifecycle.marker {
            add(marker.at, &|| {
                format!("{} noted “{}”.", marker.by, truncate(&marker.text, 200))
            });
        }
        if let Some(policy) = &service.changes.policy {
            let version = policy.to.version;
            add(policy.steps.first_at, &|| {
                format!("Policy version {version} reached its first instance.")
            });
            if let Some(at) = policy.steps.rolled_back_at {
                add(at, &|| format!("Policy version {version} was rolled back."));
            }
        }
        for active in &service.overrides {
            add(active.engaged.engaged_at, &|| engagement(&active.engaged));
        }
        for released in &service.changes.released {
            add(released.ended.engaged_at, &|| engagement(&released.ended));
            add(released.at, &|| {
                format!("An override on {} ended.", released.ended.control())
            });
        }
    }
    changes.sort_by_key(|change| Reverse(change.at));
    changes.truncate(MAX_CHANGES);
    changes
}
