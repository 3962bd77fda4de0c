//! This page follows one version's rollout: its stages, what the gates have measured, and the
//! actions that a user can take.

use fusebox_api::{Basis, Event, Gate, Rollout, RolloutState, StageProgress, Verdict, links};
use fusebox_shared::{Name, text::count};
use leptos::prelude::*;
use leptos_router::hooks::use_params_map;

use super::{diff, roll_back, service_tabs, summary};
use crate::{
    browser::{
        live::LiveUpdates,
        local_time,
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

const BESIDE: &[&str] = &["Gate", "Verdict", ">Canaries", ">Control"];
const BEFORE: &[&str] = &["Gate", "Verdict", ">Canaries", ">Before"];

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
                "What the canaries have not shown",
                view! { <ul class="changes">{items}</ul> }.into_any(),
            )
        })
    };
    let change = view! { <p class="padded">{source.name}": "<q>{reason}</q><br /><span class="dim">{move || rollout.read().terms()}</span></p>{move || diff(&changes.read())} };
    view! {
        <div class="columns">
            <div>
                <section class="leading">
                    <Heading title=format!("{service} v{version}")><Badge look />{actions(environment, rollout)}</Heading>
                    <div class="panel padded stack">
                        <p class=move || format!("notice why {}", look.read().tone.class())>{move || why.get()}</p>
                        <ol class="stages">{move || stages.get().into_iter().map(stage).collect_view()}</ol>
                        {move || progress.get().map(meters)}
                        {move || canaries.get().map(|names| view! { <p class="dim">{names}</p> })}
                    </div>
                </section>
                {section("Gates", gates(rollout))}
                {untested}
            </div>
            <aside>
                {section("The change", change.into_any())}
                {section("Steps", (move || steps(events.get())).into_any())}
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
                <td class="figure" data-label="against">{move || gate.read().reference.words()}</td>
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
            word: "clear",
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

fn actions(environment: Name, rollout: Derived<Rollout>) -> AnyView {
    let dialogs = Dialogs::from_context();
    let Rollout {
        service,
        version,
        from,
        ..
    } = rollout.get();
    let path = StoredValue::new(links::rollout(&environment, &service, version));
    let steps = selector(rollout, rollout::steps);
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
