//! Jumping to a service, an environment or a page by name.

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
    /// For a service, its state.
    kind: &'static str,
    path: String,
}

fn jump_targets(context: EnvironmentContext, typed: &str) -> Vec<JumpTarget> {
    let (environment, typed) = (context.environment.get(), typed.trim().to_lowercase());
    let all = context.services.value.read();
    let services = sorted(all.iter().flatten(), |service| service.state);
    let services = services
        .into_iter()
        .map(|it| (it.name.to_string(), it.state.title(), links::service(&environment, &it.name)));
    let own = [("Dependency map", "map"), ("Handoff", "handoff"), ("Degrade several services", "bulk")];
    let own =
        own.map(|(name, page)| (name.into(), "page", format!("{}/{page}", links::environment(&environment))));
    let environments = context.environment_names().into_iter();
    let environments = environments.map(|name| (name.clone(), "environment", format!("/envs/{name}")));
    let pages = PAGES.map(|(name, path)| (name.into(), "page", path.into()));
    let found = (services.chain(environments).chain(own).chain(pages)).filter_map(|(name, kind, path)| {
        Some((name.to_lowercase().find(&typed)?, JumpTarget { name, kind, path }))
    });
    let found = sorted(found, |(offset, target)| (*offset > 0, !target.name.eq_ignore_ascii_case(&typed)));
    found.into_iter().take(MAX_SHOWN).map(|(_, target)| target).collect()
}

pub fn palette() -> AnyView {
    let (context, dialogs, navigate) =
        (EnvironmentContext::from_context(), Dialogs::from_context(), use_navigate());
    let (typed, chosen) = (RwSignal::new(String::new()), RwSignal::new(0_usize));
    let found = Derived::new(move |_| jump_targets(context, &typed.get()));
    let go = Callback::new(move |index: usize| {
        if let Some(target) = found.get().get(index) {
            navigate(&target.path, Default::default());
            dialogs.close();
        }
    });
    let steer = move |event: KeyboardEvent| {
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
                    on:keydown=steer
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
