//! This panel lists the mistakes that stop a draft from parsing. If there are none, it lists the
//! lint findings.

use fusebox_authoring::editor::Annotation;
use fusebox_shared::document::Diagnostic;
use leptos::prelude::*;

use super::EditorState;
use crate::{
    components::{empty, selector},
    model::tone::Tone,
    pages::policy::finding,
};

/// Nobody could read more findings than this, and drawing them would slow typing.
const MAX_SHOWN: usize = 100;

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
        finding(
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
        finding(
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
        (_, all) if all.is_empty() => empty("Lint finds no errors or warnings."),
        (_, all) => annotations(&all, Some(editor)),
    };
    body.into_any()
}
