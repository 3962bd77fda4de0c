//! One press of Remove can take dozens of settings out of a draft. This module makes the removal,
//! and offers to undo it for as long as the editor is open.

use leptos::prelude::*;
use wasm_bindgen::JsCast;
use web_sys::HtmlElement;

use super::{EditorState, state::Removal};
use crate::components::Toast;

/// Moves the focus once the page has been redrawn, because the button that had it is gone.
pub fn focus_soon(selector: &'static str) {
    request_animation_frame(move || _ = focus(selector));
}

/// The browser would scroll to the end of the page for a button in the sticky bar, although that
/// button is in sight. So the page is put back where it was.
fn focus(selector: &str) -> Option<()> {
    let element = document().query_selector(selector).ok()??;
    let bounds = element.get_bounding_client_rect();
    let is_in_sight =
        bounds.top() >= 0.0 && bounds.bottom() <= window().inner_height().ok()?.as_f64()?;
    let scrolled = window().scroll_y().ok()?;
    element.unchecked_into::<HtmlElement>().focus().ok()?;
    if is_in_sight {
        window().scroll_to_with_x_and_y(0.0, scrolled);
    }
    Some(())
}

/// Removes what is at `path` from the draft. The offer to undo that calls it `name`.
pub fn remove(editor: EditorState, path: &str, name: String) {
    let before = editor.draft.read_untracked().text.clone();
    editor.change(&|checker, text| checker.remove(text, path));
    let after = editor.draft.read_untracked().text.clone();
    if after != before {
        editor.removals.write().push(Removal {
            name,
            section: editor.section.get_untracked(),
            before,
            after,
        });
    }
}

/// Offers to undo the latest removal. Edits that were made after it are kept.
pub fn offer(editor: EditorState) -> AnyView {
    let toast = Toast::from_context();
    let undo = move |_| {
        let Some(removal) = editor.removals.read().last().cloned() else {
            return;
        };
        let restored = editor
            .try_change(&|checker, text| checker.merge(text, &removal.after, &removal.before));
        match restored {
            Ok(text) => {
                editor.write(text);
                editor.removals.write().pop();
                editor.show(&removal.section);
                focus_soon(".outline [aria-pressed=true]");
            }
            Err(why) => toast.show(why),
        }
    };
    let offer = move || {
        let name = editor.removals.read().last()?.name.clone();
        Some(view! {
            <p class="undo">
                <span>{format!("You removed {name} from the draft.")}</span>
                <button type="button" aria-label=format!("Undo removing {name}") on:click=undo>"Undo"</button>
            </p>
        })
    };
    offer.into_any()
}
