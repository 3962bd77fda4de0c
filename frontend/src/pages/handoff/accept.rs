//! The person who takes over the shift decides what happens to each override, and then accepts the
//! handoff.
//!
//! A button beside a kill switch must not move just as someone is about to tap it. The overrides
//! are therefore listed as they were at the last refresh. Later changes are announced in the bar at
//! the bottom of the page, which moves nothing.

use std::collections::BTreeMap;

use fusebox_api::{Choice, HandedOverride, Handoff, Role, links};
use fusebox_shared::text::count;
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;
use serde_json::json;

use crate::{
    browser::{address::Address, local_time, session::SessionContext},
    components::{ActionButton, Dialogs, Form, Modal, selector},
    derived::Derived,
    model::plan::{WriteRequest, optional},
};

const CHOICES: [(Choice, &str, &str); 3] = [
    (Choice::TakeOver, "Take over", "take over"),
    (
        Choice::Extend,
        "Extend",
        "take over and extend to the shift's end",
    ),
    (Choice::Release, "Release", "release at once"),
];

#[derive(Clone, Copy)]
pub struct Review {
    handoff: Derived<Handoff>,
    /// The report as it was when the user last confirmed that they had seen it.
    seen: RwSignal<Handoff>,
    /// The overrides of `seen`.
    pub overrides: Derived<Vec<HandedOverride>>,
    news: Derived<Vec<String>>,
    /// The decisions, by the key of each override's item. That key changes with the override's
    /// terms, so a decision is dropped if they change.
    decided: RwSignal<BTreeMap<String, Choice>>,
}

impl Review {
    pub fn new(handoff: Derived<Handoff>) -> Self {
        let auth = SessionContext::from_context();
        let seen = RwSignal::new(handoff.get());
        let news = selector(handoff, move |handoff| {
            auth.session().map_or(Vec::new(), |own| {
                handoff.changes_since(&seen.read(), &own.source)
            })
        });
        let overrides = Derived::new(move |_| seen.read().overrides.clone());
        Self {
            handoff,
            seen,
            overrides,
            news,
            decided: RwSignal::default(),
        }
    }

    fn has_news(self) -> bool {
        !self.news.read().is_empty()
    }

    /// Lists the changes so far. One that arrives while the dialog is open is not marked as seen.
    fn news_dialog(self) -> AnyView {
        let dialogs = Dialogs::from_context();
        let shown = self.handoff.get();
        let acknowledge = move |_| {
            self.seen.set(shown.clone());
            dialogs.close();
        };
        view! {
            <Modal title="Changed since you began to read">
                <div class="outcome settling">
                    <ul class="panel changes news">{self.news.get().into_iter().map(|words| view! { <li>{words}</li> }).collect_view()}</ul>
                    <div class="actions">
                        <button type="button" on:click=move |_| dialogs.close()>"Cancel"</button>
                        <button type="button" class="primary" on:click=acknowledge>"I have seen this"</button>
                    </div>
                </div>
            </Modal>
        }
        .into_any()
    }

    /// Says how old the list of overrides is, and offers to bring it up to date.
    pub fn age(self) -> AnyView {
        let dialogs = Dialogs::from_context();
        let refresh = move |_| {
            if self.has_news() {
                dialogs.open(move || self.news_dialog());
            } else {
                self.seen.set(self.handoff.get());
            }
        };
        let words = move || {
            let until = self.seen.read().until;
            format!(
                "As of {}. This list holds still while you decide.",
                local_time::minute(until, until)
            )
        };
        view! {
            <div class="held-still screen">
                <p class="dim">{words}</p>
                <button type="button" on:click=refresh>"Refresh"</button>
            </div>
        }
        .into_any()
    }

    pub fn choices(self, handed: Derived<HandedOverride>) -> AnyView {
        let key = selector(handed, |handed| handed.item.key.clone());
        let has_changed = selector(self.handoff, move |now| {
            now.overrides
                .iter()
                .all(|handed| handed.item.key != *key.read())
        });
        let chip = move |(choice, label, _): (Choice, &'static str, _)| {
            let pressed =
                move || (self.decided.read().get(&*key.read()) == Some(&choice)).to_string();
            view! { <button type="button" aria-label=format!("{label} on accepting") aria-pressed=pressed disabled=move || has_changed.get() on:click=move |_| self.decided.update(|all| _ = all.insert(key.get(), choice))>{label}</button> }
        };
        view! { <span class="chips screen" role="group" aria-label="On accepting">{CHOICES.map(chip)}</span> }
            .into_any()
    }

    /// Returns each override's id, with the decision about it.
    fn decisions(self) -> Vec<(String, Option<Choice>)> {
        self.handoff
            .read()
            .overrides
            .iter()
            .map(|handed| {
                (
                    handed.id.clone(),
                    self.decided.read().get(&handed.item.key).copied(),
                )
            })
            .collect()
    }

    pub fn bar(self) -> AnyView {
        let dialogs = Dialogs::from_context();
        let address = Address::from_context();
        let refusal = Derived::new(move |_| {
            let open = self
                .decisions()
                .iter()
                .filter(|(_, choice)| choice.is_none())
                .count() as u64;
            (open > 0 && !self.has_news())
                .then(|| format!("{} to decide.", count(open, "override")))
        });
        let changes = selector(self.news, |news| news.len() as u64);
        let status = move || {
            if changes.get() == 0 {
                return refusal
                    .get()
                    .unwrap_or("Ready for the incoming person.".into())
                    .into_any();
            }
            let label = format!("See {} since you began", count(changes.get(), "change"));
            view! { <button type="button" class="notice tone-degraded" on:click=move |_| dialogs.open(move || self.news_dialog())>{label}</button> }
                .into_any()
        };
        let press = move || {
            dialogs.open(move || {
                if self.has_news() {
                    self.news_dialog()
                } else {
                    self.dialog(address)
                }
            });
        };
        view! {
            <div class="save-bar screen">
                <p class="tally" role="status">{status}</p>
                <ActionButton label="Accept" about="the handoff" class="primary" needs=Role::Operator refusal press />
            </div>
        }
        .into_any()
    }

    fn dialog(self, address: Address) -> AnyView {
        let navigate = use_navigate();
        let decisions = self.decisions();
        let Handoff {
            environment, mark, ..
        } = self.handoff.get();
        let summaries = CHOICES.into_iter().filter_map(|(choice, _, verb)| {
            let number = decisions
                .iter()
                .filter(|(_, decided)| *decided == Some(choice))
                .count() as u64;
            (number > 0)
                .then(|| view! { <p>{format!("{}: {verb}.", count(number, "override"))}</p> })
        });
        let summaries = summaries.collect_view();
        let words = format!("Take the shift in {environment}, and freeze this report.");
        let decisions = Vec::from_iter(
            decisions
                .iter()
                .map(|(id, choice)| json!({ "id": id, "choice": choice })),
        );
        let body = json!({ "mark": mark, "decisions": decisions, "shift": optional(&address.get("shift")) });
        let write = move || {
            Ok(WriteRequest::new(
                "POST",
                format!("{}/accept", links::handoff(&environment, None)),
                body.clone(),
            ))
        };
        let done = move |handoff: Handoff| {
            navigate(
                &links::handoff(
                    &handoff.environment,
                    handoff.accepted.map(|accepted| accepted.number),
                ),
                Default::default(),
            )
        };
        view! {
            <Modal title="Accept the handoff">
                <Form act="Accept the handoff" write done cancellable=true><p class="sentence">{words}</p>{summaries}</Form>
            </Modal>
        }
        .into_any()
    }
}
