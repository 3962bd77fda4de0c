//! The palette is a dialog for jumping to a service, an environment or a page by typing its name.

use fusebox_api::links;
use leptos::{ev::KeyboardEvent, prelude::*};
use leptos_router::hooks::use_navigate;

use crate::{
    browser::environment::EnvironmentContext,
    components::{Dialogs, Modal},
    derived::Derived,
    model::order::sorted,
};

const MAX_SHOWN: usize = 8;
const ENVIRONMENT_PAGES: [(&str, &str); 4] = [
    ("Switches", "switches"),
    ("Dependency map", "map"),
    ("Handoff", "handoff"),
    ("Degrade several services", "bulk"),
];
const PAGES: [(&str, &str); 8] = [
    ("Audit log", "/audit"),
    ("Users", "/admin/users"),
    ("Tokens", "/admin/tokens"),
    ("Environments", "/admin/environments"),
    ("Scrape targets", "/admin/targets"),
    ("Alert rules", "/admin/alerts"),
    ("Notices", "/admin/notices"),
    ("Account", "/account"),
];

#[derive(Clone, PartialEq)]
struct JumpTarget {
    name: String,
    /// The text beside the name. For a service, this is its state.
    kind: &'static str,
    path: String,
}

fn jump_targets(context: EnvironmentContext, typed: &str) -> Vec<JumpTarget> {
    let environment = context.environment.get();
    let typed = typed.trim().to_lowercase();
    let all = context.services.value.read();
    let mut candidates = Vec::new();
    let mut offer = |name: &str, kind: &'static str, path: String| {
        if let Some(offset) = name.to_lowercase().find(&typed) {
            candidates.push((
                offset,
                JumpTarget {
                    name: name.into(),
                    kind,
                    path,
                },
            ));
        }
    };
    for service in sorted(all.iter().flatten(), |service| service.state) {
        offer(
            &service.name,
            service.state.title(),
            links::service(&environment, &service.name),
        );
    }
    for name in context.environment_names() {
        offer(&name, "environment", format!("/envs/{name}"));
    }
    for (name, page) in ENVIRONMENT_PAGES {
        offer(
            name,
            "page",
            format!("{}/{page}", links::environment(&environment)),
        );
    }
    for (name, path) in PAGES {
        offer(name, "page", path.into());
    }
    // Names that begin with the typed text come first, and an exact match comes before those.
    let found = sorted(candidates, |(offset, target)| {
        (*offset > 0, !target.name.eq_ignore_ascii_case(&typed))
    });
    found
        .into_iter()
        .take(MAX_SHOWN)
        .map(|(_, target)| target)
        .collect()
}

pub fn palette() -> AnyView {
    let context = EnvironmentContext::from_context();
    let dialogs = Dialogs::from_context();
    let navigate = use_navigate();
    let typed = RwSignal::new(String::new());
    let chosen = RwSignal::new(0_usize);
    let found = Derived::new(move |_| jump_targets(context, &typed.get()));
    let go = Callback::new(move |index: usize| {
        if let Some(target) = found.get().get(index) {
            navigate(&target.path, Default::default());
            dialogs.close();
        }
    });
    let on_key = move |event: KeyboardEvent| {
        let length = found.with(Vec::len).max(1);
        match event.key().as_str() {
            "ArrowDown" => chosen.update(|index| *index = (*index + 1) % length),
            "ArrowUp" => chosen.update(|index| *index = (*index + length - 1) % length),
            "Enter" => go.run(chosen.get()),
            _ => return,
        }
        event.prevent_default();
    };
    let option = move |(index, target): (usize, JumpTarget)| {
        let selected = move || (chosen.get() == index).to_string();
        view! {
            <li id=format!("place-{index}") role="option" aria-selected=selected on:click=move |_| go.run(index)>
                {target.name}<span class="dim">{target.kind}</span>
            </li>
        }
    };
    view! {
        <Modal title="Jump to">
            <div class="palette fields">
                <input
                    type="text"
                    role="combobox"
                    aria-label="Service, environment or page"
                    aria-expanded="true"
                    aria-controls="places"
                    aria-activedescendant=move || format!("place-{}", chosen.get())
                    placeholder="Service, environment or page"
                    autocapitalize="none"
                    data-first
                    bind:value=typed
                    on:input=move |_| chosen.set(0)
                    on:keydown=on_key
                />
                <ul id="places" role="listbox" aria-label="Matches">
                    {move || found.get().into_iter().enumerate().map(option).collect_view()}
                </ul>
                <Show when=move || found.with(Vec::is_empty)><p class="dim">"Nothing has that name."</p></Show>
            </div>
            <div class="actions"><button type="button" on:click=move |_| dialogs.close()>"Close"</button></div>
        </Modal>
    }
    .into_any()
}
