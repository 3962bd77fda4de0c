//! The guide takes a newcomer through a staged incident, one step at a time. It follows what really
//! happens, so it has no Next button.

use fusebox_api::{Lesson, LessonState, Role};
use leptos::prelude::*;
use serde_json::{Value, json};

use crate::{
    browser::{
        environment::EnvironmentContext,
        submit::Submit,
        watch::{Refresh, watch},
    },
    components::{ActionButton, Ownership, error_of, loaded, selector},
    derived::Derived,
    model::{
        lesson::{Progress, Signs, is_about, progress, title},
        plan::WriteRequest,
    },
};

const PATH: &str = "/demo/lesson";

#[component]
pub fn Guide() -> impl IntoView {
    let state = watch::<LessonState>(Refresh::EveryEvent, || PATH.into());
    view! { <section class="guide panel leading" aria-label="Guide">{loaded(state, guide)}</section> }
}

fn guide(state: Derived<LessonState>) -> AnyView {
    let context = EnvironmentContext::from_context();
    let submit = Submit::new();
    let progress = selector(state, move |state| {
        let lesson = state.lesson?;
        let services = context.services.value.read();
        let incidents = context.incidents.value.read();
        let mut services = services.iter().flatten();
        let signs = Signs {
            is_fixed: state.is_fixed,
            has_card: incidents
                .iter()
                .flatten()
                .any(|incident| is_about(lesson, incident.cause)),
            has_override: services
                .any(|service| !service.engaged.is_empty() || !service.releasing.is_empty()),
        };
        Some(progress(lesson, signs))
    });
    let body = move || {
        match progress.get() {
        Some(progress) => step(progress, submit),
        None => view! {
            <h2>"New to Fusebox?"</h2>
            <p>"This is a small shop under live traffic. The guide breaks a part of it, and takes you through the incident in about three minutes."</p>
            {choices(submit, true)}
        }
        .into_any(),
    }
    };
    view! { <div aria-live="polite">{body}</div>{error_of(submit)} }.into_any()
}

fn button(label: &str, class: &'static str, submit: Submit, write: WriteRequest) -> AnyView {
    let needs = if write.method == "PUT" {
        Role::Editor
    } else {
        Role::Operator
    };
    let press = move || submit.send(Ok(write.clone()), |_: Value| {});
    provide_context(Ownership::Team(None));
    view! { <ActionButton label class needs press /> }.into_any()
}

/// Offers every lesson. A newcomer is steered to the first.
fn choices(submit: Submit, is_new: bool) -> AnyView {
    let start = |lesson: &Lesson| {
        let write = WriteRequest::new("PUT", PATH, json!({ "lesson": lesson }));
        if is_new && *lesson == Lesson::FailingDependency {
            button("Start the first incident", "primary", submit, write)
        } else {
            button(title(*lesson), "", submit, write)
        }
    };
    view! { <div class="buttons">{Lesson::ALL.iter().map(start).collect_view()}</div> }.into_any()
}

fn step(progress: Progress, submit: Submit) -> AnyView {
    let Progress {
        lesson,
        number,
        steps,
        text,
        fix,
    } = progress;
    let buttons = if number == steps {
        choices(submit, false)
    } else {
        let fixing = WriteRequest::new("POST", format!("{PATH}/fix"), json!({}));
        let fix = fix.map(|label| button(label, "primary", submit, fixing));
        let leaving = WriteRequest::new("DELETE", PATH, json!({}));
        view! { <div class="buttons">{fix}{button("Leave the lesson", "", submit, leaving)}</div> }
            .into_any()
    };
    view! {
        <h2>{title(lesson)}" "<span class="dim">{format!("Step {number} of {steps}")}</span></h2>
        <p>{text}</p>
        {buttons}
    }
    .into_any()
}
