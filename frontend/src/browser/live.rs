//! The tab's one event stream: when to look again, whether the page is live, and the server's clock.
//!
//! The stream is closed while the tab is hidden. While it is lost, the page asks for its data every few
//! seconds anyway, which is also how it learns that its session has ended.

use std::time::Duration;

use fusebox_api::{PULSE_EVENT, Pulse};
use fusebox_shared::{Time, protocol::SILENCE};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{EventSource, MessageEvent};

use super::api::PREFIX;

/// The server sends a pulse every 2 s.
pub const LOST_AFTER: Duration = Duration::from_secs(5);
const REOPEN_AFTER: Duration = Duration::from_secs(3);

fn browser_time() -> Time {
    Time(js_sys::Date::now() as i64)
}

#[derive(Clone, Copy)]
pub struct Live {
    /// Rises whenever anything may have changed.
    pub pulses: RwSignal<u64>,
    /// Rises when something stored may have changed.
    pub changes: RwSignal<u64>,
    /// Rises with those, and when history has been saved.
    pub saves: RwSignal<u64>,
    /// The last pulse, and when it came by the browser's clock.
    heard: RwSignal<Option<(Pulse, Time)>>,
    /// The browser's clock, read each second.
    ticked: RwSignal<Time>,
    began: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Link {
    Connecting,
    Live,
    Lost,
}

struct Stream {
    source: EventSource,
    opened: Time,
    _listener: Closure<dyn Fn(MessageEvent)>,
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.source.close();
    }
}

impl Live {
    /// Listens for as long as the calling component lives.
    pub fn provide() -> Self {
        let began = browser_time();
        let [pulses, changes, saves] = [0; 3].map(RwSignal::new);
        let live =
            Self { pulses, changes, saves, heard: RwSignal::new(None), ticked: RwSignal::new(began), began };
        provide_context(live);

        let stream = StoredValue::new_local(live.open());
        let tend = move || {
            let now = browser_time();
            live.ticked.set(now);
            let worn = |stream: &Stream| {
                now.since(stream.opened) >= REOPEN_AFTER && untrack(|| live.link()) == Link::Lost
            };
            if document().hidden() {
                stream.set_value(None);
            } else if stream.with_value(|stream| stream.as_ref().is_none_or(worn)) {
                stream.set_value(live.open());
                live.refresh();
            }
        };
        let timer = set_interval_with_handle(tend, Duration::from_secs(1));
        let visibility = window_event_listener_untyped("visibilitychange", move |_| tend());
        on_cleanup(move || {
            timer.iter().for_each(IntervalHandle::clear);
            visibility.remove();
        });
        live
    }

    pub fn here() -> Self {
        expect_context()
    }

    fn open(self) -> Option<Stream> {
        let source = EventSource::new(&format!("{PREFIX}/events")).ok()?;
        let listener = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
            if let Some(pulse) =
                event.data().as_string().and_then(|data| crate::model::json::from_json(&data))
            {
                self.hear(pulse);
            }
        });
        source.add_event_listener_with_callback(PULSE_EVENT, listener.as_ref().unchecked_ref()).ok()?;
        Some(Stream { source, opened: browser_time(), _listener: listener })
    }

    fn hear(self, pulse: Pulse) {
        let heard = self.heard.get_untracked();
        let last = heard.as_ref().map(|(last, _)| last);
        let has_changed = last.is_none_or(|last| last.generation != pulse.generation);
        if has_changed {
            self.changes.update(|count| *count += 1);
        }
        if has_changed || last.is_some_and(|last| last.history_saved != pulse.history_saved) {
            self.saves.update(|count| *count += 1);
        }
        self.pulses.update(|count| *count += 1);
        self.ticked.set(browser_time());
        self.heard.set(Some((pulse, self.ticked.get_untracked())));
    }

    /// Has every figure on the page fetched again.
    pub fn refresh(self) {
        self.pulses.try_update(|count| *count += 1);
        self.changes.try_update(|count| *count += 1);
        self.saves.try_update(|count| *count += 1);
    }

    /// How long ago the server was last heard from.
    pub fn silence(self) -> Duration {
        self.ticked.get().since(self.heard.with(|heard| heard.as_ref().map_or(self.began, |(_, at)| *at)))
    }

    pub fn link(self) -> Link {
        match self.heard.with(Option::is_some) {
            _ if self.silence() >= LOST_AFTER => Link::Lost,
            true => Link::Live,
            false => Link::Connecting,
        }
    }

    /// The time by the server's clock, which is the one that ends overrides.
    pub fn now(self) -> Time {
        let server = self.heard.with(|heard| heard.as_ref().map(|(pulse, _)| pulse.now));
        server.unwrap_or(self.began) + self.silence()
    }

    /// Whether history has missed two of its turns, so that no word of a save should be waited for.
    pub fn history_is_late(self) -> bool {
        self.heard.get().is_some_and(|(pulse, _)| pulse.now.since(pulse.history_saved) > SILENCE)
    }

    /// Why the server is not ready, in its own words.
    pub fn trouble(self) -> Option<String> {
        self.heard.get()?.0.trouble
    }

    pub fn store_is_down(self) -> bool {
        self.heard.with(|heard| heard.as_ref().is_some_and(|(pulse, _)| !pulse.store_available))
    }
}
