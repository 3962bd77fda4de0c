//! The routes that a relay calls: its stream of a whole environment, and its agents' messages.

use axum::{
    extract::{Request, State},
    response::Response,
};
use fusebox_api::relay::{
    RelayedAnswers, RelayedBatch, RelayedKind, RelayedMessage, RelayedRefusal, RelayedService,
    RelayedShares, SERVICE_EVENT, SYNCED_EVENT, TOKENS_EVENT,
};
use fusebox_control::{
    auth::Caller,
    sessions::{
        self, AgentAddress,
        relay_feed::{self, FeedUpdate},
        relayed::{self, AgentMessage},
    },
};
use fusebox_domain::Result;
use fusebox_shared::{
    Name,
    limits::REPORT_BYTES,
    protocol::{HEARTBEAT_EVENT, SignOff},
};
use futures_util::{StreamExt, future::join_all};

use super::agents::parse_status;
use crate::{ApiResult, Json, PathParams, app::App, bytes, error::status_of, sse, until_refused};

/// Server-sent `heartbeat`, `tokens`, `service` and `synced` events, for a relay.
///
/// This needs an agent token for the whole environment.
#[utoipa::path(get, path = "/api/v1/envs/{env}/relay/stream", responses((status = 200, content_type = "text/event-stream", body = RelayedService)))]
pub async fn stream_environment(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
) -> ApiResult<Response> {
    let updates = relay_feed::open(&app.writer, path.get("env")).await?;
    let events = updates.map(|update| match update {
        FeedUpdate::Heartbeat(heartbeat) => sse::frame(HEARTBEAT_EVENT, &heartbeat),
        FeedUpdate::Tokens(tokens) => sse::frame(TOKENS_EVENT, &tokens),
        FeedUpdate::Service(current) => sse::frame(SERVICE_EVENT, &current.for_relay()),
        FeedUpdate::Synced(names) => sse::frame(SYNCED_EVENT, &names),
    });
    Ok(sse::respond(events.take_until(until_refused(app, caller))))
}

/// The messages of a relay's agents. One that is refused does not stop the others.
#[utoipa::path(post, path = "/api/v1/envs/{env}/relay/messages", request_body = RelayedBatch, responses((status = 200, body = RelayedAnswers)))]
pub async fn take_batch(
    State(app): State<App>,
    caller: Caller,
    path: PathParams,
    request: Request,
) -> ApiResult<Json<RelayedAnswers>> {
    let body = bytes(request).await?;
    let size = body.len().min(REPORT_BYTES);
    let writer = app.writer.clone();
    let ingest = async move {
        let RelayedBatch { relay, messages } = Json::parse(&body)?;
        let record = async |message: &RelayedMessage| {
            let address = AgentAddress {
                environment: path.get("env"),
                service: &message.service,
                instance: &message.instance,
            };
            let parsed = parse(message, &relay)
                .inspect_err(|_| sessions::count_refusal(&writer.registry, address))?;
            relayed::record(&writer, &caller.source, address, parsed).await
        };
        // The few messages that wait for the store do so together.
        let mut recordings = Vec::new();
        for message in &messages {
            recordings.push(record(message));
        }
        Result::Ok(join_all(recordings).await)
    };

    let (mut refused, mut shares) = (Vec::new(), Vec::new());
    for (index, outcome) in app
        .capacity
        .process_report(size, ingest)
        .await??
        .into_iter()
        .enumerate()
    {
        match outcome {
            Ok(answer) => shares.extend(answer.map(|answer| RelayedShares { index, answer })),
            Err(error) => {
                let error = error.into_details();
                refused.push(RelayedRefusal {
                    index,
                    status: status_of(error.kind).as_u16(),
                    code: error.code,
                    detail: error.detail,
                });
            }
        }
    }
    Ok(Json(RelayedAnswers { refused, shares }))
}

fn parse(message: &RelayedMessage, relay: &Name) -> Result<AgentMessage> {
    let body = message.body.as_bytes();
    Ok(match message.kind {
        RelayedKind::Connected => AgentMessage::Connected(Json::parse(body)?),
        RelayedKind::Disconnected => AgentMessage::Disconnected(Json::parse(body)?),
        RelayedKind::Conflict => AgentMessage::Conflict(Json::parse(body)?),
        RelayedKind::Quotas => AgentMessage::Quotas(Json::parse(body)?),
        RelayedKind::SignOff => AgentMessage::SignOff {
            boot: Json::<SignOff>::parse(body)?.boot,
        },
        RelayedKind::Ack | RelayedKind::Report => {
            let mut status = parse_status(body)?;
            status.relay = Some(relay.clone());
            // The agent's own emergency file wins over the relay's.
            for (switch, position) in &message.emergency {
                status.emergency.entry(switch.clone()).or_insert(*position);
            }
            AgentMessage::Status {
                status,
                is_ack: message.kind == RelayedKind::Ack,
            }
        }
    })
}
