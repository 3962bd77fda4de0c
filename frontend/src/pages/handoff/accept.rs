//! The person who takes over the shift decides what happens to each override, and then accepts the
//! handoff.
//!
//! A button beside a kill switch must not move just as someone is about to tap it. The overrides
//! are therefore listed as they were at the last refresh. Later changes are announced in the bar at
//! the bottom of the page, which moves nothing.

use fusebox_api::{Choice, HandedOverride, Handoff, Role, ServiceState, links};
use fusebox_shared::{Name, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_navigate;

use super::choices::KeptChoices;
use crate::{
    browser::{
        environment::EnvironmentContext, local_time, session::SessionContext, unsent::UnsentText,
    },
    components::{ActionButton, Dialogs, Form, Modal, selector},
    derived::Derived,
    model::plan::WriteRequest,
};

const CHOICES: [(Choice, &str); 3] = [
    (Choice::TakeOver, "Take over"),
    (Choice::Extend, "Extend"),
    (Choice::Release, "Release"),
];
const CHOICES_EXPLAINED: &str = "Take over makes you an override's owner. Extend also keeps it \
    until the next shift ends. Release ends it. Nothing changes until you accept.";
const UNSENT_NOTE_WARNING: &str = "You typed a note and did not add it, so it will not be in this \
    handoff. To include it, cancel and press Add note.";

#[derive(Clone, Copy)]
pub struct Review {
    handoff: Derived<Handoff>,
    /// The report as it was when the user last confirmed that they had seen it.
    seen: RwSignal<Handoff>,
    /// The overrides of `seen`.
    pub overrides: Derived<Vec<HandedOverride>>,
    news: Derived<Vec<String>>,
    choices: KeptChoices,
    /// The note that the user has typed and not added.
    pub note: UnsentText,
}

impl Review {
    pub fn new(handoff: Derived<Handoff>, choices: KeptChoices) -> Self {
        let auth = SessionContext::from_context();
        let services = EnvironmentContext::from_context().services.value;
        let is_healthy = move |name: &Name| {
            let services = services.read();
            let service = services.iter().flatten().find(|other| other.name == *name);
            service.is_some_and(|service| service.health.condition == ServiceState::Normal)
        };
        let seen = RwSignal::new(handoff.get());
        let news = selector(handoff, move |handoff| {
            auth.session().map_or(Vec::new(), |own| {
                handoff.changes_since(&seen.read(), &own.source, &is_healthy)
            })
        });
        Effect::new(move || choices.clear_if_before(handoff.read().follows));
        Self {
            handoff,
            seen,
            overrides: Derived::new(move |_| seen.read().overrides.clone()),
            news,
            choices,
            note: UnsentText::new(&format!(
                "note/{}",
                super::storage_key(&handoff.read().environment, handoff.read().team.as_ref())
            )),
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
            <p class="about-choices dim screen" hidden=move || self.overrides.read().is_empty()>{CHOICES_EXPLAINED}</p>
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
        let chip = move |(choice, label): (Choice, &'static str)| {
            let pressed = move || {
                (self.choices.current.read().of(&handed.read()) == Some(choice)).to_string()
            };
            let choose = move |_| {
                self.choices.change(self.handoff.read().follows, |choices| {
                    choices.choose(&handed.read(), choice)
                });
            };
            view! { <button type="button" aria-label=format!("{label} on accepting") aria-pressed=pressed disabled=move || has_changed.get() on:click=choose>{label}</button> }
        };
        let about = format!("What to do with {}", handed.read().label());
        view! { <span class="chips screen" role="group" aria-label=about>{CHOICES.map(chip)}</span> }
            .into_any()
    }

    pub fn bar(self) -> AnyView {
        let dialogs = Dialogs::from_context();
        let refusal = Derived::new(move |_| {
            let choices = self.choices.current.read();
            let open = choices.missing(&self.handoff.read().overrides);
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
                    self.dialog()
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

    fn dialog(self) -> AnyView {
        let navigate = use_navigate();
        let handoff = self.handoff.read();
        let environment = handoff.environment.clone();
        let choices = self.choices.current.read();
        let shift = self.choices.shift.get();
        let team = handoff
            .team
            .as_ref()
            .map(|team| format!(" of team {team}"))
            .unwrap_or_default();
        let words =
            format!("Take the shift{team} in {environment}, and save this report as it is.");
        let consequences = choices.consequences(&handoff.overrides, &shift);
        let consequences = (!consequences.is_empty()).then(|| {
            view! { <ul class="panel changes">{consequences.into_iter().map(|words| view! { <li>{words}</li> }).collect_view()}</ul> }
        });
        let warning = (!self.note.text.read().trim().is_empty())
            .then(|| view! { <p class="notice tone-degraded">{UNSENT_NOTE_WARNING}</p> });
        let body = choices.acceptance(&handoff, &shift);
        let write = move || {
            Ok(WriteRequest::new(
                "POST",
                format!("{}/accept", links::handoff(&environment, None)),
                body.clone(),
            ))
        };
        let done = move |handoff: Handoff| {
            self.choices.clear();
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
                <Form act="Accept the handoff" write done cancellable=true><p class="sentence">{words}</p>{warning}{consequences}</Form>
            </Modal>
        }
        .into_any()
    }
}
