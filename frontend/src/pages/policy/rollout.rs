//! This page follows one version's rollout: its stages, what the gates have measured, and the
//! actions that a user can take.

use fusebox_api::{
    Basis, Event, Gate, Review, Rollout, RolloutState, StageProgress, Verdict, links,
};
use fusebox_shared::{Name, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::{diff_with_text, review::lint, roll_back, service_tabs, summary};
use crate::{
    browser::{
        live::LiveUpdates,
        local_time,
        session::SessionContext,
        watch::{Refresh, watch},
    },
    components::{
        ActionButton, Badge, Dialogs, Fold, Heading, badge, confirm_with, empty, loaded, percent,
        section, selector, table,
    },
    derived::Derived,
    model::{
        plan::WriteRequest,
        rollout::{self, RollbackOffer, RolloutAction},
        tone::StatusLabel,
    },
    pages::service_route::service_route,
};

const BESIDE: &[&str] = &["Gate", "Verdict", ">Canaries", ">Other instances"];
const BEFORE: &[&str] = &["Gate", "Verdict", ">Canaries", ">Earlier traffic"];

const CANARIES_AND_GATES: &str = "The canaries are the instances that get this version first. The \
                                  gates are automatic checks that roll it back if the canaries do \
                                  worse than the stable version.";
const OWN_CHANGE: &str = "You wrote this version, so another editor must approve it. Send them \
                          the link to this page.";

#[component]
pub fn RolloutPage() -> impl IntoView {
    service_route(|environment, name| {
        let parameters = use_params_map();
        let names = (environment.clone(), name.clone());
        let version = move || {
            parameters
                .read()
                .get("version")
                .and_then(|text| text.parse().ok())
                .unwrap_or(0)
        };
        let rollout = watch(Refresh::EveryEvent, move || {
            links::rollout(&names.0, &names.1, version())
        });
        (
            service_tabs(&environment, &name),
            loaded(rollout, move |rollout| page(environment.clone(), rollout)),
        )
            .into_any()
    })
}

fn page(environment: Name, rollout: Derived<Rollout>) -> AnyView {
    let Rollout {
        service,
        version,
        source,
        reason,
        ..
    } = rollout.get();
    let review_path = format!("{}/review", links::rollout(&environment, &service, version));
    let review = watch::<Review>(Refresh::AfterChange, move || review_path.clone());
    // Only the server knows who is behind a token. Until it answers, the author is as recorded.
    let is_author = untrack(|| SessionContext::from_context().is(&source));
    let is_own_change = Derived::new(move |_| {
        let review = review.value.read();
        review
            .as_ref()
            .map_or(is_author, |review| review.is_own_change)
    });
    let text_diff = Derived::new(move |_| {
        let review = review.value.read();
        review
            .as_ref()
            .map_or(String::new(), |review| review.text_diff.clone())
    });
    let is_proposal = selector(rollout, |rollout| {
        rollout.state == RolloutState::AwaitingApproval
    });
    let has_gates = selector(rollout, |rollout| rollout.plan.is_some());
    let terms = selector(rollout, Rollout::terms);
    let changes = selector(rollout, |rollout| rollout.changes.clone());
    let look = selector(rollout, |rollout| StatusLabel::from(rollout.state));
    let why = selector(rollout, |rollout| rollout.why.clone());
    let stages = selector(rollout, rollout::stages);
    let stage = |(size, look): (String, StatusLabel)| view! { <li class=look.tone.class()><strong>{size}</strong>{badge(look.clone())}</li> };
    let progress = selector(rollout, |rollout| rollout.progress.clone());
    let events = selector(rollout, |rollout| rollout.events.clone());
    let canaries = selector(rollout, canaries);
    let unshown = selector(rollout, |rollout| rollout.unshown.clone());
    let untested = move || {
        let items = unshown
            .get()
            .into_iter()
            .map(|words| view! { <li>{words}</li> })
            .collect_view();
        (!items.is_empty()).then(|| {
            section(
                "Not tested by this rollout",
                view! { <ul class="changes">{items}</ul> }.into_any(),
            )
        })
    };
    let cause = StoredValue::new((source.label(), reason));
    let change = move || {
        let (author, reason) = cause.get_value();
        let body = view! {
            <p class="padded">{author}": "<q>{reason}</q><br /><span class="dim">{move || terms.get()}</span></p>
            {move || diff_with_text(&changes.read(), &text_diff.read())}
        };
        section("The change", body.into_any())
    };
    // An approver comes to read the change. Once it is approved, its traffic matters more.
    let main_panels = move || {
        if is_proposal.get() {
            (change(), lint(review)).into_any()
        } else {
            has_gates
                .get()
                .then(|| section("Gates", gates(rollout)))
                .into_any()
        }
    };
    view! {
        <div class="columns">
            <div>
                <section class="leading">
                    <Heading title=format!("{service} v{version}")><Badge look />{actions(environment, rollout, is_own_change)}</Heading>
                    <div class="panel padded stack">
                        <p class=move || format!("notice why {}", look.read().tone.class())>{move || why.get()}</p>
                        {move || (is_proposal.get() && is_own_change.get()).then(|| view! { <p>{OWN_CHANGE}</p> })}
                        <ol class="stages">{move || stages.get().into_iter().map(stage).collect_view()}</ol>
                        {move || progress.get().map(meters)}
                        {move || canaries.get().map(|names| view! { <p>{names}</p> })}
                        {move || has_gates.get().then(|| view! { <p class="dim">{CANARIES_AND_GATES}</p> })}
                    </div>
                </section>
                {main_panels}
                {untested}
            </div>
            <aside>
                {move || (!is_proposal.get()).then(change)}
                {section("History", (move || steps(events.get())).into_any())}
            </aside>
        </div>
    }
    .into_any()
}

fn canaries(rollout: &Rollout) -> Option<String> {
    let names = Vec::from_iter(rollout.canaries.iter().take(12).map(Name::as_str));
    let rest = Some(rollout.on().saturating_sub(names.len() as u32)).filter(|_| names.len() == 12);
    let rest = rest
        .filter(|rest| *rest > 0)
        .map(|rest| format!(" and {}", count(rest, "other")));
    (!names.is_empty())
        .then(|| format!("Canaries: {}{}", names.join(", "), rest.unwrap_or_default()))
}

fn meters(progress: StageProgress) -> AnyView {
    let share = |part: u64, whole: u64| {
        if part >= whole {
            1.0
        } else {
            part as f64 / whole as f64
        }
    };
    let done =
        share(progress.baked_ms, progress.bake_ms).min(share(progress.calls, progress.min_calls));
    view! {
        <div>
            <div class="budget"><span style:width=percent(100.0 * done)></span></div>
            <p>{progress.sentence()}"."</p>
        </div>
    }
    .into_any()
}

fn steps(events: Vec<Event>) -> AnyView {
    let now = untrack(|| LiveUpdates::from_context().now());
    let event = |event: Event| view! { <li><time>{local_time::second(event.at, now)}</time><p>{event.words}</p></li> };
    view! { <ol class="changes">{events.into_iter().rev().map(event).collect_view()}</ol> }
        .into_any()
}

fn gates(rollout: Derived<Rollout>) -> AnyView {
    let all = selector(rollout, |rollout| rollout.gates.clone());
    let open = RwSignal::new(false);
    let basis = selector(rollout, |rollout| {
        rollout
            .progress
            .as_ref()
            .filter(|_| !rollout.gates.is_empty())
            .map(|progress| progress.basis)
    });
    let row = |gate: Derived<Gate>| {
        view! {
            <tr>
                <th scope="row">{move || gate.read().title()}</th>
                <td class="corner"><Badge look=selector(gate, |gate| gate.verdict.into()) /></td>
                <td class="figure" data-label="Canaries">{move || gate.read().canary.words()}</td>
                <td class="figure" data-label="Stable version">{move || gate.read().reference.words()}</td>
            </tr>
        }
        .into_any()
    };
    let body = move || {
        let Some(basis) = basis.get() else {
            return empty("No traffic has been compared.");
        };
        let toggle = Callback::new(move |()| open.set(!open.get()));
        let fold = Fold {
            is_quiet: |gate: &Gate| gate.verdict == Verdict::Clear,
            word: "gates that saw no harm",
            open: open.into(),
            toggle,
        };
        let key = |gate: &Gate| {
            format!(
                "{} {}",
                gate.dependency.as_deref().unwrap_or_default(),
                gate.measure
            )
        };
        let headings = if basis == Basis::Control {
            BESIDE
        } else {
            BEFORE
        };
        (
            empty(basis.words()),
            table(headings, all, key, Some(fold), row),
        )
            .into_any()
    };
    body.into_any()
}

fn actions(environment: Name, rollout: Derived<Rollout>, is_own_change: Derived<bool>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let Rollout {
        service,
        version,
        from,
        ..
    } = rollout.get();
    let path = StoredValue::new(links::rollout(&environment, &service, version));
    let steps = selector(rollout, move |rollout| {
        rollout::steps(rollout, is_own_change.get())
    });
    let button = move |step: RolloutAction| {
        let RolloutAction { label, needs, .. } = step;
        let press = move || {
            let write = WriteRequest::new(
                "POST",
                format!("{}/{}", path.get_value(), step.verb),
                step.body.clone(),
            );
            let sentence = step.sentence.clone();
            dialogs.open(move || confirm_with(label, sentence.clone(), write.clone()));
        };
        view! { <ActionButton label needs press /> }
    };
    let again = links::reopen(&environment, &service, version, from);
    let is_dropped = selector(rollout, |rollout| {
        matches!(
            rollout.state,
            RolloutState::RolledBack | RolloutState::Withdrawn
        )
    });
    let back = selector(summary(&service), move |now| {
        let environment = environment.clone();
        let service = service.clone();
        let back = RollbackOffer {
            environment,
            service,
            from: version,
            to: rollout.read().from?,
        };
        back.is_open_to(now.as_ref()?).then_some(back)
    });
    view! {
        <span class="buttons steps">
            {move || steps.get().into_iter().map(button).collect_view()}
            {move || back.get().map(roll_back)}
            {move || is_dropped.get().then(|| view! { <a class="button" href=again.clone()>"Edit this version"</a> })}
        </span>
    }
    .into_any()
}
