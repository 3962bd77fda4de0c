//! This module opens and closes dialogs. Only one is open at a time. It belongs to the whole page,
//! so it stays open if the row that opened it disappears.

use leptos::{html::Dialog, prelude::*};
use wasm_bindgen::JsCast;
use web_sys::{Element, HtmlElement};

#[derive(Clone, Copy)]
pub struct Dialogs(RwSignal<Option<ViewFn>>);

impl Dialogs {
    pub fn provide() -> Self {
        let dialogs = Self(RwSignal::new(None));
        provide_context(dialogs);
        dialogs
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    pub fn open(self, dialog: impl Fn() -> AnyView + Send + Sync + 'static) {
        self.0.set(Some(dialog.into()));
    }

    pub fn close(self) {
        self.0.try_set(None);
    }

    pub fn is_open(self) -> bool {
        self.0.with_untracked(Option::is_some)
    }

    pub fn view(self) -> impl IntoView {
        move || self.0.get().map(|dialog| untrack(|| dialog.run()))
    }
}

fn focus(element: Option<Element>) {
    if let Some(Ok(element)) = element.map(Element::dyn_into::<HtmlElement>) {
        let _ = element.focus();
    }
}

/// An error appears below the buttons, so that they stay where they are. If the screen has no room
/// for that, this notes the dialog's height. The style sheet then keeps that height, and puts the
/// error above the buttons.
fn note_room(dialog: web_sys::HtmlDialogElement) -> Option<()> {
    /// This is the style sheet's limit on an error's height, with the margins around it.
    const ERROR_HEIGHT_PX: f64 = 150.0;
    if dialog.query_selector(".actions > .notice").ok()?.is_some() {
        return None;
    }
    let bounds = dialog.get_bounding_client_rect();
    let room = window().inner_height().ok()?.as_f64()? - bounds.bottom();
    let class = if room < ERROR_HEIGHT_PX {
        "cramped"
    } else {
        ""
    };
    dialog.set_class_name(class);
    let style = format!("--height: {}px", bounds.height() as i32);
    js_sys::Reflect::set(&dialog, &"style".into(), &style.into()).ok()?;
    Some(())
}

/// A modal dialog. A tap outside it does not close it, because that would lose what was typed.
#[component]
pub fn Modal(#[prop(into)] title: String, children: Children) -> impl IntoView {
    let dialogs = Dialogs::from_context();
    let element = NodeRef::<Dialog>::new();
    let opener = StoredValue::new_local(document().active_element());
    Effect::new(move |_| {
        let dialog = element.get()?;
        dialog.show_modal().ok()?;
        // On a phone, focus in a field would raise the keyboard over the button that confirms.
        if window().match_media("(pointer: fine)").ok()??.matches() {
            focus(dialog.query_selector("[data-first]").ok()?);
        }
        Some(())
    });
    on_cleanup(move || {
        let opener = opener.try_get_value().flatten();
        request_animation_frame(move || focus(opener));
    });
    view! {
        <dialog node_ref=element aria-labelledby="dialog-title" on:click=move |_| { element.get().and_then(note_room); } on:submit=move |_| { element.get().and_then(note_room); } on:close=move |_| dialogs.close()>
            <h2 id="dialog-title" tabindex="-1" autofocus>{title}</h2>
            {children()}
        </dialog>
    }
}
