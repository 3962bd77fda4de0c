//! This view lets the user edit the draft as text.

use leptos::{html::Textarea, prelude::*};

use super::EditorState;
use crate::{components::selector, model::draft::line_span};

pub fn yaml(editor: EditorState) -> AnyView {
    let area = NodeRef::<Textarea>::new();
    let lines = selector(editor.draft, |draft| draft.text.split('\n').count());
    Effect::new(move |_| {
        let area = area.get()?;
        let line = editor.line.get()?;
        let (start, end) = line_span(&editor.draft.read_untracked().text, line);
        editor.line.set(None);
        // The text area has its text by the next frame. Focusing scrolls to a caret but not to a
        // selection, so the caret is set first.
        request_animation_frame(move || {
            let _ = (
                area.set_selection_range(start, start),
                area.focus(),
                area.set_selection_range(start, end),
            );
        });
        Some(())
    });
    view! {
        <div class="panel yaml">
            <pre aria-hidden="true">{move || String::from_iter((1..=lines.get()).map(|line| format!("{line}\n")))}</pre>
            <textarea
                node_ref=area
                aria-label="Policy as YAML"
                wrap="off"
                autocapitalize="none"
                spellcheck="false"
                prop:value=move || editor.draft.read().text.clone()
                on:input=move |event| editor.write(event_target_value(&event))
            ></textarea>
        </div>
    }
    .into_any()
}
