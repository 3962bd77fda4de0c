//! Live data makes parts of a page grow, such as when an incident's card appears. That would move a
//! button away from someone who is about to click it, and put another in its place. So while the
//! pointer rests on a button or a link, the page scrolls by as much as that control has moved.

use leptos::{ev, prelude::*};
use leptos_router::hooks::use_location;
use wasm_bindgen::prelude::*;
use web_sys::{Element, ResizeObserver};

/// A button that unfolds rows is left out, because those must come into sight.
const CONTROLS: &str = "main :is(button:not(.fold), a)";
/// A pointer that has been still for this long has been left there. New cards then stay in sight.
const HOLD_MS: f64 = 30_000.0;

struct Anchor {
    control: Element,
    /// The control's distance from the top of the screen.
    top: f64,
    pointer_y: f64,
    pointed_at: f64,
}

impl Anchor {
    fn under(event: &ev::PointerEvent) -> Option<Self> {
        let target = event.target()?.dyn_into::<Element>().ok()?;
        let control = target.closest(CONTROLS).ok()??;
        Some(Self {
            top: control.get_bounding_client_rect().top(),
            control,
            pointer_y: event.client_y().into(),
            pointed_at: js_sys::Date::now(),
        })
    }

    /// Follows the user's own scrolling. Returns `None` once that has taken the control from under
    /// the pointer.
    fn after_scroll(self) -> Option<Self> {
        let bounds = self.control.get_bounding_client_rect();
        let top = bounds.top();
        let is_under_pointer = (top - 1.0..=bounds.bottom()).contains(&self.pointer_y);
        is_under_pointer.then_some(Self { top, ..self })
    }

    /// Scrolls the page so that the control is where it was.
    fn restore(&self) -> Option<()> {
        let is_held =
            js_sys::Date::now() - self.pointed_at < HOLD_MS && self.control.is_connected();
        let moved_by = self.control.get_bounding_client_rect().top() - self.top;
        if !is_held || moved_by.abs() < 1.0 {
            return None;
        }
        // A page that is shorter than the screen has to be lengthened before it can scroll.
        let page = document().document_element()?;
        let needed = window().scroll_y().ok()? + moved_by + f64::from(page.client_height());
        let style = format!("min-height: {}px", needed.ceil() as i32);
        js_sys::Reflect::set(&page, &"style".into(), &style.into()).ok()?;
        window().scroll_by_with_x_and_y(0.0, moved_by);
        Some(())
    }
}

pub fn hold_control_under_pointer() {
    let anchor = StoredValue::new_local(None::<Anchor>);
    // The browser calls this after it has laid the page out, and before it paints.
    let on_resize = Closure::<dyn Fn()>::new(move || {
        anchor.try_with_value(|anchor| anchor.as_ref().and_then(Anchor::restore));
    });
    let Ok(observer) = ResizeObserver::new(on_resize.into_js_value().unchecked_ref()) else {
        return;
    };
    let pointing = window_event_listener(ev::pointermove, move |event| {
        let pointed = Anchor::under(&event);
        observer.disconnect();
        // The shorter of two columns can grow without changing the page's size.
        for selector in ["body", ".columns > *"] {
            let parent = pointed
                .as_ref()
                .map(|pointed| pointed.control.closest(selector));
            if let Some(Ok(Some(parent))) = parent {
                observer.observe(&parent);
            }
        }
        anchor.set_value(pointed);
    });
    let scrolling = window_event_listener_untyped("scroll", move |_| {
        anchor.update_value(|anchor| *anchor = anchor.take().and_then(Anchor::after_scroll));
    });
    on_cleanup(move || {
        pointing.remove();
        scrolling.remove();
    });
    // Another page needs none of the length that was added to this one.
    let path = use_location().pathname;
    Effect::new(move || {
        path.track();
        anchor.set_value(None);
        if let Some(page) = document().document_element() {
            let _ = page.remove_attribute("style");
        }
    });
}
