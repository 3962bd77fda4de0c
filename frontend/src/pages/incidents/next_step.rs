//! An incident's card has one button, which opens the dialog for its next step with every field
//! filled in.

use fusebox_api::{NextStep, Override, Remedy, Role, links};
use fusebox_shared::{
    Name,
    control::{Control, ControlKind},
};
use leptos::prelude::*;
use leptos_router::hooks::use_location;

use crate::{
    browser::environment::EnvironmentContext,
    components::{ActionButton, Dialogs, Toast, selector},
    derived::Derived,
    model::{
        plan::{self, ControlTarget},
        rollout::RollbackOffer,
    },
    overrides::{self, Pace},
    pages::policy::rollback_dialog,
};

/// Returns the button's label, or `None` if the step needs no dialog.
fn label(step: &NextStep) -> Option<String> {
    Some(match &step.action {
        Remedy::Engage {
            override_kind,
            target,
            ..
        } => {
            let control = override_kind.control_kind().on(target);
            format!("{} {control}", plan::verb(*override_kind))
        }
        Remedy::Release { control } => format!("Release {control}"),
        Remedy::ReleaseInSteps { .. } => "Try releasing in steps".into(),
        Remedy::RollBack { to, .. } => format!("Roll back to version {to}"),
        Remedy::Wait | Remedy::Investigate => return None,
    })
}

pub fn button(step: Derived<NextStep>) -> AnyView {
    let context = EnvironmentContext::from_context();
    let dialogs = Dialogs::from_context();
    let toast = Toast::from_context();
    let path = use_location().pathname;
    // The button is built again only when its label changes, so that it keeps the focus.
    let label = selector(step, label);
    let service = selector(step, |step| step.service.clone());
    let to_look_at = selector(step, |step| {
        (step.action == Remedy::Investigate).then(|| step.service.clone())
    });
    let press = move || open(step.get(), context, dialogs, toast);
    let body = move || {
        if let Some(label) = label.get() {
            let behind_glass = matches!(step.read_untracked().action, Remedy::Engage { .. });
            return Some(
                view! { <ActionButton label needs=Role::Operator service=service.get() behind_glass class="primary" press /> }
                    .into_any(),
            );
        }
        let service = to_look_at.get()?;
        let page = links::service(&context.environment.get(), &service);
        (page != path.get()).then(|| {
            view! { <a class="button" href=page>{format!("Open {service}")}</a> }.into_any()
        })
    };
    body.into_any()
}

fn open(step: NextStep, context: EnvironmentContext, dialogs: Dialogs, toast: Toast) {
    let environment = context.environment.get();
    let service = step.service;
    let agents = context.agents_of(&service).total;
    let release = |control: Control, pace: Pace| {
        let ending = overrides_on(context, &service, &control);
        let Some(mut target) = ending.first().map(ControlTarget::of) else {
            return toast.show("It has already been released.".to_owned());
        };
        if ending.iter().any(|other| other.audience != target.audience) {
            target.audience = Default::default();
        }
        let agents = context.agents_for(&ending).unwrap_or(agents);
        dialogs.open(move || overrides::release(target.clone(), ending.clone(), &[], agents, pace));
    };
    match step.action {
        Remedy::Engage {
            override_kind: kind,
            target: name,
            reason,
            users_lose,
            warnings,
        } => {
            let target = ControlTarget::new(environment, service, name, kind);
            dialogs.open(move || {
                let (users_lose, warnings) = (users_lose.clone(), warnings.clone());
                overrides::engage(target.clone(), users_lose, warnings, &reason)
            });
        }
        Remedy::Release { control } => release(control, Pace::AtOnce),
        Remedy::ReleaseInSteps { switch } => {
            release(ControlKind::Switch.on(&switch), Pace::InSteps)
        }
        Remedy::RollBack { from, to } => {
            let offer = RollbackOffer {
                environment,
                service,
                from,
                to,
            };
            dialogs.open(move || rollback_dialog(offer.clone(), "It does harm"));
        }
        Remedy::Wait | Remedy::Investigate => {}
    }
}

fn overrides_on(context: EnvironmentContext, service: &Name, control: &Control) -> Vec<Override> {
    context.overrides.value.with(|all| {
        let all = all.iter().flatten().map(|active| &active.engaged);
        all.filter(|engaged| engaged.service == *service && engaged.is_on(control))
            .cloned()
            .collect()
    })
}
