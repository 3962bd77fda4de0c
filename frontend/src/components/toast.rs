//! This module shows one short message beside the control that caused it, which is where its reader
//! is looking. The message covers the page and moves nothing.

use leptos::{ev, prelude::*};
use web_sys::Element;

const GAP_PX: f64 = 6.0;

#[derive(Clone, PartialEq)]
struct Message {
    words: String,
    /// The horizontal middle of the control.
    x: f64,
    /// The control's upper edge if the message is above it, and otherwise its lower edge.
    y: f64,
    is_above: bool,
}

#[derive(Clone, Copy)]
pub struct Toast(RwSignal<Option<Message>>);

impl Toast {
    /// A message stays until the next tap, key or turn of the wheel, so there is time to read it.
    pub fn provide() -> Self {
        let toast = Self(RwSignal::new(None));
        provide_context(toast);
        for event in ["pointerdown", "keydown", "wheel", "popstate"] {
            let listener = window_event_listener_untyped(event, move |_| toast.0.set(None));
            on_cleanup(move || listener.remove());
        }
        toast
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    /// Shows `words` beside the control that has the focus.
    pub fn show(self, words: impl Into<String>) {
        if let Some(control) = document().active_element() {
            self.show_beside(&control, words.into());
        }
    }

    /// Shows `words` beside the control that was clicked. Safari does not focus it.
    pub fn answer(self, click: &ev::MouseEvent, words: String) {
        self.show_beside(&event_target(click), words);
    }

    fn show_beside(self, control: &Element, words: String) {
        let bounds = control.get_bounding_client_rect();
        let screen = window()
            .inner_height()
            .ok()
            .and_then(|height| height.as_f64());
        let screen = screen.unwrap_or_default();
        let is_above = bounds.bottom() > screen / 2.0;
        let y = if is_above {
            // With no control in focus, the element is the whole page.
            Some(bounds.top())
                .filter(|top| *top > screen / 4.0)
                .unwrap_or(screen - 24.0)
                - GAP_PX
        } else {
            bounds.bottom().max(0.0) + GAP_PX
        };
        self.0.set(Some(Message {
            words,
            x: bounds.left().midpoint(bounds.right()),
            y,
            is_above,
        }));
    }

    pub fn view(self) -> impl IntoView {
        let pixels = |length: f64| format!("{}px", length as i32);
        let shown = move |message: Message| {
            view! { <p class:above=message.is_above style:--x=pixels(message.x) style:top=pixels(message.y)>{message.words}</p> }
        };
        view! { <div class="toast" role="status">{move || self.0.get().map(shown)}</div> }
    }
}
