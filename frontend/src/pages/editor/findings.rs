//! This panel lists the mistakes that stop a draft from parsing. If there are none, it lists the
//! lint findings.

use fusebox_authoring::editor::Annotation;
use fusebox_shared::document::Diagnostic;
use leptos::prelude::*;

use super::EditorState;
use crate::{
    components::{badge, empty, selector},
    model::tone::{StatusLabel, Tone},
};

/// Nobody could read more findings than this, and drawing them would slow typing.
const MAX_SHOWN: usize = 100;

fn item(look: StatusLabel, place: AnyView, rule: String, words: String) -> AnyView {
    view! { <li><p>{badge(look)}" "{place}" "<code class="dim">{rule}</code></p><p>{words}</p></li> }
        .into_any()
}

fn link(words: String, go: Callback<()>) -> AnyView {
    view! { <button type="button" class="fold" on:click=move |_| go.run(())>{words}</button> }
        .into_any()
}

fn list(items: Vec<AnyView>, of: usize) -> AnyView {
    let rest = (of > items.len()).then(|| {
        empty(format!(
            "And {} more. fusebox lint lists them all.",
            of - items.len()
        ))
    });
    view! { <ul class="findings" tabindex="0">{items}</ul>{rest} }.into_any()
}

/// If `editor` is given, each finding links to its section of the form.
pub fn annotations(all: &[Annotation], editor: Option<EditorState>) -> AnyView {
    let annotation = |annotation: &Annotation| {
        let place = match editor.zip(annotation.section.clone()) {
            Some((editor, section)) => link(
                annotation.place.clone(),
                Callback::new(move |()| editor.show(&section)),
            ),
            None => annotation.place.clone().into_any(),
        };
        item(
            annotation.into(),
            place,
            annotation.rule.clone(),
            annotation.words.clone(),
        )
    };
    list(
        all.iter().take(MAX_SHOWN).map(annotation).collect(),
        all.len(),
    )
}

pub fn findings(editor: EditorState) -> AnyView {
    let found = selector(editor.view, |view| {
        (view.mistakes.clone(), view.annotations.clone())
    });
    let mistake = move |Diagnostic {
                            line,
                            field,
                            message,
                            ..
                        }: Diagnostic| {
        let go = Callback::new(move |()| {
            editor.address.set("view", "yaml");
            editor.line.set(Some(line));
        });
        item(
            Tone::Failing.label("Mistake"),
            (line > 0)
                .then(|| link(format!("line {line}"), go))
                .into_any(),
            field,
            message,
        )
    };
    let body = move || match found.get() {
        (mistakes, _) if !mistakes.is_empty() => {
            list(mistakes.into_iter().map(mistake).collect(), 0)
        }
        (_, all) if all.is_empty() => empty("No findings."),
        (_, all) => annotations(&all, Some(editor)),
    };
    body.into_any()
}
