//! The draft as text.

use leptos::{html::Textarea, prelude::*};

use super::Bench;
use crate::{components::part, model::draft::line_span};

pub fn yaml(bench: Bench) -> AnyView {
    let (area, lines) = (NodeRef::<Textarea>::new(), part(bench.draft, |it| it.text.split('\n').count()));
    Effect::new(move |_| {
        let (area, line) = (area.get()?, bench.line.get()?);
        let (start, end) = line_span(&bench.draft.read_untracked().text, line);
        bench.line.set(None);
        // By then the area has its text. Focus scrolls to a caret, but not to a range.
        request_animation_frame(move || {
            let _ =
                (area.set_selection_range(start, start), area.focus(), area.set_selection_range(start, end));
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
                prop:value=move || bench.draft.read().text.clone()
                on:input=move |event| bench.write(event_target_value(&event))
            ></textarea>
        </div>
    }
    .into_any()
}
