//! A link can ask the editor to start from a stored version. This module fetches that version, and
//! asks before it replaces anyone's work.

use fusebox_api::{Version, links};
use fusebox_authoring::editor::Overwritten;
use fusebox_shared::Name;
use leptos::prelude::*;

use super::EditorState;
use crate::{
    browser::watch::{Refresh, watch},
    components::{choice, loaded, selector},
    derived::Derived,
    model::draft::Draft,
    pages::policy::diff,
};

const DRAFT_IS_LOST: &str = "You have a draft here that is not saved, which would be lost.";

pub fn from_address(editor: EditorState) -> AnyView {
    let source = selector(editor.address.query, |query| {
        let environment: Name = query.get("from").parse().ok()?;
        let version: u64 = query.get("version").parse().ok()?;
        Some((environment, version, query.get("base").parse::<u64>().ok()))
    });
    let offer = move |(environment, version, base): (Name, u64, Option<u64>)| {
        let Some(base) = base else {
            return copy(editor, environment, version);
        };
        with_text(editor, &environment.clone(), version, move |text| {
            let origin = format!("version {version}");
            if base == 0 {
                let blank = Draft::of(&editor.names.read_value().1, None);
                return reopen(
                    editor,
                    Draft {
                        text,
                        origin,
                        ..blank
                    },
                );
            }
            with_text(editor, &environment, base, move |base_text| {
                reopen(
                    editor,
                    Draft {
                        text: text.clone(),
                        origin: origin.clone(),
                        ..Draft::unchanged(base, base_text)
                    },
                )
            })
        })
    };
    (move || source.get().map(offer)).into_any()
}

/// Shows a view once a version's text has been fetched.
fn with_text(
    editor: EditorState,
    environment: &Name,
    version: u64,
    show: impl Fn(String) -> AnyView + Send + 'static,
) -> AnyView {
    let path = format!(
        "{}/versions/{version}",
        links::service(environment, &editor.names.read_value().1)
    );
    let show: Box<dyn Fn(String) -> AnyView + Send> = Box::new(show);
    fetched(path, show)
}

/// This is separate from the generic `with_text`, so that it is compiled only once.
fn fetched(path: String, show: Box<dyn Fn(String) -> AnyView + Send>) -> AnyView {
    loaded(
        watch(Refresh::AfterChange, move || path.clone()),
        move |stored: Derived<Version>| show(stored.get_untracked().text),
    )
}

/// Opens an old version as a draft of the version that it was written against. Later changes must
/// then be merged into it before it can be saved.
fn reopen(editor: EditorState, draft: Draft) -> AnyView {
    let question = editor.draft.read().is_changed().then(|| {
        (
            format!("Replace your draft with {}? {DRAFT_IS_LOST}", draft.origin),
            ().into_any(),
        )
    });
    take_or_ask(editor, draft, question)
}

/// Replaces the whole policy with a copy. The question is updated if the policy changes while it is
/// shown.
fn copy(editor: EditorState, environment: Name, version: u64) -> AnyView {
    let origin = format!("version {version} of {environment}");
    with_text(editor, &environment, version, move |text| {
        let origin = origin.clone();
        let has_draft = selector(editor.draft, {
            let text = text.clone();
            move |draft| draft.is_changed() && draft.text != text
        });
        let offer = move || {
            let latest = editor.latest.get();
            let lost = editor
                .checker
                .read_value()
                .overwritten(&text, "", &latest.text);
            let mut words = format!("Replace the policy here with {origin}?");
            let mut detail = None;
            if latest.based_on > 0 && !lost.is_empty() {
                let status = if editor.has_candidate.get() {
                    ", which is not stable yet"
                } else {
                    ""
                };
                words += &format!(
                    " Once saved, it changes these in version {}{status}.",
                    latest.based_on
                );
                detail = Some(overwritten(&lost));
            }
            if has_draft.get() {
                words += &format!(" {DRAFT_IS_LOST}");
                detail = detail.or(Some(().into_any()));
            }
            let draft = Draft {
                text: text.clone(),
                origin: origin.clone(),
                ..latest
            };
            take_or_ask(editor, draft, detail.map(|detail| (words, detail)))
        };
        offer.into_any()
    })
}

/// Asks `question` before using `draft`. If there is no question, `draft` is used at once.
fn take_or_ask(editor: EditorState, draft: Draft, question: Option<(String, AnyView)>) -> AnyView {
    let leave = Callback::new(move |()| {
        editor
            .address
            .change(|query| query.with("from", "").with("version", "").with("base", ""));
    });
    let take = Callback::new(move |()| {
        editor.replace(Some(draft.clone()));
        leave.run(());
    });
    let Some((words, detail)) = question else {
        Effect::new(move || untrack(|| take.run(())));
        return ().into_any();
    };
    choice(
        words,
        detail,
        [("Replace it", take), ("Keep what is here", leave)],
    )
}

/// Lists the settings and comments of another version that the draft would drop.
pub fn overwritten(lost: &Overwritten) -> AnyView {
    let comment =
        |text: &String| view! { <li><code>{text.clone()}</code><ins>"removed"</ins></li> };
    view! {
        {(!lost.changes.is_empty()).then(|| diff(&lost.changes))}
        {(!lost.comments.is_empty()).then(|| view! { <ul class="diff" tabindex="0">{lost.comments.iter().map(comment).collect_view()}</ul> })}
    }
    .into_any()
}
