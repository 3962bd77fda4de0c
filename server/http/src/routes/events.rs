//! The stream that tells dashboards when to refresh.
//!
//! An event carries no data about services. It only says to read them again, so a slow tab misses
//! nothing.

use std::time::Duration;

use axum::{extract::State, response::Response};
use fusebox_api::{CHANGE_EVENT, ChangeEvent};
use fusebox_control::auth::Caller;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::{ApiResult, app::App, sse, until_refused};

/// A fleet's acknowledgements come in a burst. All that come within this time make one event.
const MIN_EVENT_INTERVAL: Duration = Duration::from_millis(150);
const MAX_EVENT_INTERVAL: Duration = Duration::from_secs(2);

/// Server-sent `pulse` events: after every change and acknowledgement, and every 2 s.
#[utoipa::path(get, path = "/api/v1/events", responses((status = 200, content_type = "text/event-stream", body = ChangeEvent)))]
pub async fn stream_events(State(app): State<App>, caller: Caller) -> ApiResult<Response> {
    let permit = app.capacity.dashboard_streams.try_acquire(1)?;
    let mut activity = app.registry.activity.subscribe();
    // The first event is sent at once.
    activity.mark_changed();
    let ended = until_refused(app.clone(), caller).map(move |()| drop(permit));
    let events = stream::unfold(
        (app, activity, Duration::ZERO),
        async |(app, mut activity, pause)| {
            sleep(pause).await;
            let _ = timeout(MAX_EVENT_INTERVAL - pause, activity.changed()).await;
            Some((
                sse::frame(CHANGE_EVENT, &app.pulse()),
                (app, activity, MIN_EVENT_INTERVAL),
            ))
        },
    );
    Ok(sse::respond(events.take_until(ended)))
}
