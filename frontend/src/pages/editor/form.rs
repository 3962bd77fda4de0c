//! The editor's form shows an outline of the policy, and the fields of one section.

use fusebox_authoring::editor::{Block, Input, OutlineGroup, RouteLink};
use leptos::prelude::*;

use super::{EditorState, naming, undo};
use crate::{
    components::{Dialogs, empty, rows, selector},
    derived::Derived,
};

pub fn form(editor: EditorState) -> AnyView {
    let outline = selector(editor.view, |view| view.outline.clone());
    let blocks = selector(editor.view, |view| view.blocks.clone());
    let unreadable = selector(outline, Vec::is_empty);
    let missing = selector(blocks, Vec::is_empty);
    // On a phone, the outline folds away.
    let open = RwSignal::new(untrack(|| editor.section.read().is_empty()));
    let fields = move || match (unreadable.get(), missing.get(), editor.section.get()) {
        (true, ..) => empty("The form cannot read this draft. Fix it in the YAML view."),
        (_, true, _) => empty("The draft has no such section."),
        (.., section) => (
            head(editor, section),
            rows(
                blocks,
                |shown| format!("{} {:?}", shown.title, shown.optional),
                move |shown| block(editor, shown),
            ),
        )
            .into_any(),
    };
    view! {
        <div class="form">
            <button type="button" class="sections" aria-expanded=move || open.get().to_string() on:click=move |_| open.set(!open.get())>"Choose a section"</button>
            <nav class="outline" aria-label="Sections" on:click=move |_| open.set(false)>{move || outline.get().into_iter().map(|group| outline_group(editor, group)).collect_view()}</nav>
            <div class="panel">{fields}</div>
        </div>
    }
    .into_any()
}

fn outline_group(
    editor: EditorState,
    OutlineGroup {
        path,
        title,
        entry,
        names,
    }: OutlineGroup,
) -> AnyView {
    let link = move |label: String, path: String| {
        let own = path.clone();
        let pressed = move || (owner(&editor.section.read()) == own).to_string();
        view! { <button type="button" aria-pressed=pressed on:click=move |_| editor.show(&path)>{label}</button> }
    };
    let Some(entry) = entry else {
        return link(title, path).into_any();
    };
    let entries = names
        .into_iter()
        .map(|name| link(name.clone(), format!("{path}/{name}")))
        .collect_view();
    let dialogs = Dialogs::from_context();
    let label = format!("Add {entry}");
    let add = move |_| {
        let path = path.clone();
        let entry = entry.clone();
        dialogs.open(move || naming::add_entry(editor, path.clone(), &entry));
    };
    view! { <h2>{title}</h2>{entries}<button type="button" class="fold" on:click=add>{label}</button> }
        .into_any()
}

/// Returns the section that a route belongs to. Any other section belongs to itself.
fn owner(section: &str) -> &str {
    let depth = if section.starts_with("inbound") { 0 } else { 1 };
    let end = section.match_indices('/').nth(depth);
    end.map_or(section, |(end, _)| &section[..end])
}

/// Shows the heading of a named section or a route, with a button to remove it.
fn head(editor: EditorState, section: String) -> AnyView {
    let heading = selector(editor.view, |view| view.heading.clone());
    let head = move |name: String| {
        let label = format!("Remove {name}");
        let section = section.clone();
        let is_route = owner(&section) != section;
        let title = if is_route {
            fusebox_shared::text::capitalized(&name)
        } else {
            name.clone()
        };
        let remove = move |_| {
            undo::remove(editor, &section, name.clone());
            editor.show(if is_route { owner(&section) } else { "" });
            undo::focus_soon(".undo button");
        };
        view! { <div class="heading block"><h2>{title}</h2><button type="button" aria-label=label on:click=remove>"Remove"</button></div> }
    };
    (move || heading.get().map(&head)).into_any()
}

/// Lists a section's routes, each of which opens a form of its own.
fn routes(editor: EditorState, block: Derived<Block>) -> AnyView {
    let add = move |_| {
        if let Some(path) = block.get().new_route {
            editor.change(&|checker, text| checker.add(text, &path));
            editor.show(&path);
            undo::focus_soon(".outline [aria-pressed=true]");
        }
    };
    let link = move |RouteLink {
                         path,
                         name,
                         pattern,
                         has_mistake,
                     }| {
        let open = move |_| {
            editor.show(&path);
            undo::focus_soon(".outline [aria-pressed=true]");
        };
        view! {
            <li>
                <button type="button" on:click=open><strong>{name}</strong><code>{pattern}</code></button>
                <span class="alarm">{has_mistake.then_some("Has a mistake")}</span>
            </li>
        }
    };
    view! {
        <div class="block" role="group" aria-label="Routes">
            <div class="heading">
                <h3>"Routes"</h3>
                <span class="dim">{move || if block.read().routes.is_empty() { "None" } else { "The first match wins" }}</span>
                <button type="button" aria-label="Add route" on:click=add>"Add"</button>
            </div>
            <ol class="routes">{move || block.get().routes.into_iter().map(link).collect_view()}</ol>
        </div>
    }
    .into_any()
}

fn block(editor: EditorState, block: Derived<Block>) -> AnyView {
    let Block {
        title,
        optional,
        new_route,
        ..
    } = block.get();
    if new_route.is_some() {
        return routes(editor, block);
    }
    let inputs = selector(block, |block| block.inputs.clone());
    let absent = selector(inputs, Vec::is_empty);
    let toggle = optional.map(|path| {
        let verb = move || if absent.get() { "Add" } else { "Remove" };
        let title = title.to_lowercase();
        let name = format!("the {title}");
        let press = move |_| {
            if absent.get() {
                editor.change(&|checker, text| checker.add(text, &path));
            } else {
                undo::remove(editor, &path, name.clone());
            }
        };
        view! {
            <span class="dim">{move || absent.get().then(|| block.get().absent)}</span>
            <button type="button" aria-label=move || format!("{} {title}", verb()) on:click=press>{verb}</button>
        }
    });
    view! {
        <div class="block" role="group" aria-label=title.clone()>
            <div class="heading"><h3>{title.clone()}</h3>{toggle}</div>
            <div class="inputs">{rows(inputs, |shown| shown.path.clone(), move |shown| input(editor, shown))}</div>
        </div>
    }
    .into_any()
}

fn input(editor: EditorState, input: Derived<Input>) -> AnyView {
    let Input {
        path,
        label,
        placeholder,
        choices,
        wide,
        help,
        ..
    } = input.get();
    // The draft normalises what is typed. The field shows the typed text until it loses the focus,
    // so that the caret does not jump.
    let typed = RwSignal::new(None::<String>);
    let value = selector(input, move |input| {
        typed.get().unwrap_or_else(|| input.value.clone())
    });
    let set = move |words: String| editor.change(&|checker, text| checker.set(text, &path, &words));
    let invalid = move || (!input.read().mistake.is_empty()).then_some("true");
    let control = if choices.is_empty() {
        let take = move |event| {
            typed.set(Some(event_target_value(&event)));
            set(event_target_value(&event));
        };
        view! {
            <input
                type="text"
                autocomplete="off"
                autocapitalize="none"
                spellcheck="false"
                placeholder=placeholder
                aria-invalid=invalid
                prop:value=move || value.get()
                on:input=take
                on:blur=move |_| _ = typed.try_set(None)
            />
        }
        .into_any()
    } else {
        let option = move |own: String| {
            let words = if own.is_empty() {
                format!("({placeholder})")
            } else {
                own.clone()
            };
            view! { <option value=own.clone() prop:selected=move || *value.read() == own>{words}</option> }
        };
        let all = selector(value, move |value| {
            let odd =
                Some(value.clone()).filter(|value| !value.is_empty() && !choices.contains(value));
            Vec::from_iter(
                [String::new()]
                    .into_iter()
                    .chain(choices.clone())
                    .chain(odd),
            )
        });
        view! {
            <select aria-invalid=invalid on:change=move |event| set(event_target_value(&event))>
                {move || all.get().into_iter().map(option.clone()).collect_view()}
            </select>
        }
        .into_any()
    };
    view! {
        <label class="field" class:wide=wide>
            <span>{label}</span>
            {control}
            <small class="alarm">{move || input.read().mistake.clone()}</small>
            <small class="observed">{move || input.read().note.clone()}</small>
            <small>{help}</small>
        </label>
    }
    .into_any()
}
