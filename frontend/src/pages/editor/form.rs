//! The editor's form shows an outline of the policy, and the fields of one section.

use fusebox_authoring::editor::{Block, Input, OutlineGroup};
use leptos::prelude::*;

use super::{EditorState, naming};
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
        (true, ..) => empty("The form cannot read this draft. Mend it in the YAML view."),
        (_, true, _) => empty("The draft has no such section."),
        (.., section) => (
            head(editor, section),
            rows(
                blocks,
                |shown| shown.title.clone(),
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
        let pressed = move || (*editor.section.read() == own).to_string();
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

/// Shows the heading of a named section, such as one dependency, with a button to remove it.
fn head(editor: EditorState, section: String) -> Option<AnyView> {
    let name = section.split_once('/')?.1.to_owned();
    let label = format!("Remove {name}");
    let remove = move |_| {
        editor.change(&|checker, text| checker.remove(text, &section));
        editor.show("");
    };
    Some(view! { <div class="heading block"><h2>{name}</h2><button type="button" aria-label=label on:click=remove>"Remove"</button></div> }.into_any())
}

fn block(editor: EditorState, block: Derived<Block>) -> AnyView {
    let Block {
        title, optional, ..
    } = block.get();
    let inputs = selector(block, |block| block.inputs.clone());
    let absent = selector(inputs, Vec::is_empty);
    let toggle = optional.map(|path| {
        let verb = move || if absent.get() { "Add" } else { "Remove" };
let title = title.to_lowercase();
        let press = move |_| { if absent.get() { editor.change(&|checker, text| checker.add(text, &path)); } else { editor.change(&|checker, text| checker.remove(text, &path)); } };
view! {
            <span class="dim">{move || absent.get().then_some("Not in force")}</span>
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
