//! Each tab holds one event stream from the server. Its events tell the page when to fetch data
//! again, whether it is still connected, and what time the server's clock shows.
//!
//! The stream is closed while the tab is hidden. While the stream is lost, the page fetches its
//! data every few seconds anyway, which is also how it learns that its session has ended.

use std::time::Duration;

use fusebox_api::{CHANGE_EVENT, ChangeEvent};
use fusebox_shared::{Time, protocol::STALE_AFTER};
use leptos::prelude::*;
use wasm_bindgen::prelude::*;
use web_sys::{EventSource, MessageEvent};

use super::api::PREFIX;

/// The stream counts as lost after this long with no event. The server sends one every 2 s.
pub const EVENT_TIMEOUT: Duration = Duration::from_secs(5);
const REOPEN_INTERVAL: Duration = Duration::from_secs(3);

fn browser_time() -> Time {
    Time(js_sys::Date::now() as i64)
}

#[derive(Clone, Copy)]
pub struct LiveUpdates {
    /// This counter rises whenever anything may have changed.
    pub events: RwSignal<u64>,
    /// This counter rises when stored data may have changed.
    pub changes: RwSignal<u64>,
    /// This counter rises with `changes`, and also when the server has saved history.
    pub saves: RwSignal<u64>,
    /// The last event, and when it arrived by the browser's clock.
    last_event: RwSignal<Option<(ChangeEvent, Time)>>,
    /// The browser's clock, read each second.
    browser_now: RwSignal<Time>,
    started_at: Time,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ConnectionState {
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

impl LiveUpdates {
    /// Opens the stream, and keeps it open for as long as the calling component exists.
    pub fn provide() -> Self {
        let started_at = browser_time();

        let live = Self {
            events: RwSignal::new(0),
            changes: RwSignal::new(0),
            saves: RwSignal::new(0),
            last_event: RwSignal::new(None),
            browser_now: RwSignal::new(started_at),
            started_at,
        };
        provide_context(live);

        let stream = StoredValue::new_local(live.open());
        let tick = move || {
            let now = browser_time();
            live.browser_now.set(now);
            let should_reopen = |stream: &Stream| {
                now.since(stream.opened) >= REOPEN_INTERVAL
                    && untrack(|| live.connection()) == ConnectionState::Lost
            };
            if document().hidden() {
                stream.set_value(None);
            } else if stream.with_value(|stream| stream.as_ref().is_none_or(should_reopen)) {
                stream.set_value(live.open());
                live.refresh();
            }
        };
        let timer = set_interval_with_handle(tick, Duration::from_secs(1));
        let visibility = window_event_listener_untyped("visibilitychange", move |_| tick());
        on_cleanup(move || {
            if let Ok(timer) = timer {
                timer.clear();
            }
            visibility.remove();
        });
        live
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    fn open(self) -> Option<Stream> {
        let source = EventSource::new(&format!("{PREFIX}/events")).ok()?;
        let listener = Closure::<dyn Fn(MessageEvent)>::new(move |event: MessageEvent| {
            if let Some(event) = event
                .data()
                .as_string()
                .and_then(|data| crate::model::json::from_json(&data))
            {
                self.receive(event);
            }
        });
        source
            .add_event_listener_with_callback(CHANGE_EVENT, listener.as_ref().unchecked_ref())
            .ok()?;
        Some(Stream {
            source,
            opened: browser_time(),
            _listener: listener,
        })
    }

    fn receive(self, event: ChangeEvent) {
        let last_event = self.last_event.get_untracked();
        let last = last_event.as_ref().map(|(last, _)| last);
        let has_changed = last.is_none_or(|last| last.generation != event.generation);
        if has_changed {
            self.changes.update(|count| *count += 1);
        }
        if has_changed || last.is_some_and(|last| last.history_saved != event.history_saved) {
            self.saves.update(|count| *count += 1);
        }
        self.events.update(|count| *count += 1);
        self.browser_now.set(browser_time());
        self.last_event
            .set(Some((event, self.browser_now.get_untracked())));
    }

    /// Makes the page fetch all its data again.
    pub fn refresh(self) {
        self.events.try_update(|count| *count += 1);
        self.changes.try_update(|count| *count += 1);
        self.saves.try_update(|count| *count += 1);
    }

    /// Returns how long ago the last event arrived.
    pub fn silence(self) -> Duration {
        self.browser_now.get().since(
            self.last_event
                .with(|last_event| last_event.as_ref().map_or(self.started_at, |(_, at)| *at)),
        )
    }

    pub fn connection(self) -> ConnectionState {
        let has_event = self.last_event.with(Option::is_some);
        if self.silence() >= EVENT_TIMEOUT {
            ConnectionState::Lost
        } else if has_event {
            ConnectionState::Live
        } else {
            ConnectionState::Connecting
        }
    }

    /// Returns the time by the server's clock, which is the clock that ends overrides.
    pub fn now(self) -> Time {
        let server = self
            .last_event
            .with(|last_event| last_event.as_ref().map(|(event, _)| event.now));
        server.unwrap_or(self.started_at) + self.silence()
    }

    /// Returns true if the server has missed two saves of history. Charts should then stop waiting
    /// for the next one.
    pub fn history_is_late(self) -> bool {
        self.last_event
            .get()
            .is_some_and(|(event, _)| event.now.since(event.history_saved) > STALE_AFTER)
    }

    /// Returns the server's own explanation of why it is not ready.
    pub fn server_problem(self) -> Option<String> {
        self.last_event.get()?.0.trouble
    }

    pub fn store_is_down(self) -> bool {
        self.last_event.with(|last_event| {
            last_event
                .as_ref()
                .is_some_and(|(event, _)| !event.store_available)
        })
    }
}
