//! The incoming person's review: what has changed since they began, their decisions, and accepting.

use std::collections::BTreeMap;

use fusebox_shared::{
    api::{Choice, Handoff, Role},
    text::count,
};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::json;

use crate::{
    browser::{address::Address, session::Visitor},
    derived::Derived,
    kit::{Act, Dialogs, Form, Modal, part},
    model::{
        links,
        plan::{Write, optional},
    },
};

const CHOICES: [(Choice, &str, &str); 3] = [
    (Choice::TakeOver, "Take over", "take over"),
    (Choice::Extend, "Extend", "take over and extend to the shift's end"),
    (Choice::Release, "Release", "release at once"),
];

#[derive(Clone, Copy)]
pub struct Review {
    handoff: Derived<Handoff>,
    /// The report as it was when its reader last said that they had seen it.
    seen: RwSignal<Handoff>,
    news: Derived<Vec<String>>,
    /// By the key of the override's item, so that a decision does not outlast the terms that it was made on.
    decided: RwSignal<BTreeMap<String, Choice>>,
}

impl Review {
    pub fn new(handoff: Derived<Handoff>) -> Self {
        let (visitor, seen) = (Visitor::here(), RwSignal::new(handoff.get()));
        let news = part(handoff, move |it| {
            visitor.session().map_or(Vec::new(), |own| it.news_since(&seen.read(), &own.source))
        });
        Self { handoff, seen, news, decided: RwSignal::default() }
    }

    pub fn news(self) -> AnyView {
        let any = part(self.news, |it| !it.is_empty());
        let panel = move || {
            view! {
                <div class="panel choice news screen">
                    <p class="notice tone-degraded" role="alert">"This has changed since you began to read."</p>
                    <ul class="changes">{move || self.news.get().into_iter().map(|words| view! { <li>{words}</li> }).collect_view()}</ul>
                    <span class="buttons"><button type="button" on:click=move |_| self.seen.set(self.handoff.get())>"I have seen this"</button></span>
                </div>
            }
        };
        (move || any.get().then(panel)).into_any()
    }

    pub fn choices(self, id: String) -> AnyView {
        let key = part(self.handoff, move |it| {
            it.overrides.iter().find(|it| it.id == id).map(|it| it.item.key.clone()).unwrap_or_default()
        });
        let chip = move |(choice, label, _): (Choice, &'static str, _)| {
            let pressed = move || (self.decided.read().get(&*key.read()) == Some(&choice)).to_string();
            view! { <button type="button" aria-label=format!("{label} on accepting") aria-pressed=pressed on:click=move |_| self.decided.update(|all| _ = all.insert(key.get(), choice))>{label}</button> }
        };
        view! { <span class="chips screen" role="group" aria-label="On accepting">{CHOICES.map(chip)}</span> }
            .into_any()
    }

    /// Each override's id, with what is to become of it.
    fn decisions(self) -> Vec<(String, Option<Choice>)> {
        self.handoff
            .read()
            .overrides
            .iter()
            .map(|it| (it.id.clone(), self.decided.read().get(&it.item.key).copied()))
            .collect()
    }

    pub fn bar(self) -> AnyView {
        let (dialogs, address) = (Dialogs::here(), Address::here());
        let refusal = Derived::new(move |_| {
            match self.decisions().iter().filter(|(_, choice)| choice.is_none()).count() {
                _ if !self.news.read().is_empty() => {
                    Some("First see what has changed, at the top.".to_owned())
                }
                0 => None,
                open => Some(format!("{} to decide.", count(open as u64, "override"))),
            }
        });
        view! {
            <div class="save-bar screen">
                <p class="tally">{move || refusal.get().unwrap_or("Ready for the incoming person.".into())}</p>
                <Act label="Accept" about="the handoff" class="primary" needs=Role::Operator refusal press=move || dialogs.open(move || self.dialog(address)) />
            </div>
        }
        .into_any()
    }

    fn dialog(self, address: Address) -> AnyView {
        let (navigate, decisions, Handoff { environment, mark, .. }) =
            (use_navigate(), self.decisions(), self.handoff.get());
        let deeds = CHOICES.into_iter().filter_map(|(choice, _, verb)| {
            let number = decisions.iter().filter(|(_, it)| *it == Some(choice)).count() as u64;
            (number > 0).then(|| view! { <p>{format!("{}: {verb}.", count(number, "override"))}</p> })
        });
        let (deeds, words) =
            (deeds.collect_view(), format!("Take the shift in {environment}, and freeze this report."));
        let decisions =
            Vec::from_iter(decisions.iter().map(|(id, choice)| json!({ "id": id, "choice": choice })));
        let body = json!({ "mark": mark, "decisions": decisions, "shift": optional(&address.get("shift")) });
        let write = move || {
            Ok(Write::new("POST", format!("{}/accept", links::handoff(&environment, None)), body.clone()))
        };
        let done = move |it: Handoff| {
            navigate(&links::handoff(&it.environment, it.accepted.map(|it| it.number)), Default::default())
        };
        view! {
            <Modal title="Accept the handoff">
                <Form act="Accept the handoff" write done cancellable=true><p class="sentence">{words}</p>{deeds}</Form>
            </Modal>
        }
        .into_any()
    }
}
