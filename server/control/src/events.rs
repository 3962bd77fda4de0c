//! The dashboards' stream. It carries no data, only word to look again, so a slow tab misses nothing.

use std::{sync::Arc, time::Duration};

use axum::{extract::State, response::Response};
use fusebox_api::{PULSE_EVENT, Pulse};
use fusebox_domain::Result;
use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::{sleep, timeout};

use crate::{app::App, auth::caller::Caller, http::sse};

/// A fleet's acknowledgements come in a burst, and make one pulse for each of these.
const SHORTEST_GAP: Duration = Duration::from_millis(150);
const LONGEST_GAP: Duration = Duration::from_secs(2);

/// Server-sent `pulse` events: after every change and acknowledgement, and every 2 s.
#[utoipa::path(get, path = "/api/v1/events", responses((status = 200, content_type = "text/event-stream", body = Pulse)))]
pub async fn stream_events(State(app): State<Arc<App>>, caller: Caller) -> Result<Response> {
    let place = app.capacity.dashboard_streams.enter(1)?;
    let mut activity = app.registry.activity.subscribe();
    activity.mark_changed();
    let ended = caller.until_refused(app.clone()).map(move |()| drop(place));
    let pulses = stream::unfold((app, activity, Duration::ZERO), async |(app, mut activity, gap)| {
        sleep(gap).await;
        let _ = timeout(LONGEST_GAP - gap, activity.changed()).await;
        Some((sse::frame(PULSE_EVENT, &app.pulse()), (app, activity, SHORTEST_GAP)))
    });
    Ok(sse::respond(pulses.take_until(ended)))
}
