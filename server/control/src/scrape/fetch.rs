//! Fetches a target's answer whole or not at all, because a number that was cut short would look
//! like a counter that was reset.

use std::time::Duration;

use fusebox_api::TargetState;
use fusebox_shared::{limits::SCRAPE_BYTES, text::root_cause, time::humanize};
use reqwest::{
    Client, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
    redirect::Policy,
};
use tokio::time::{Instant, timeout_at};

use super::body::Body;

/// The state in which a failed scrape leaves its target, and a sentence that explains it.
pub type Failure = (TargetState, String);

pub fn client(url: &Url) -> Result<Client, Failure> {
    // A redirect could lead credentials, or the server, to a place that no admin named.
    let client = Client::builder().redirect(Policy::none()).no_proxy();
    let client = if url.scheme() == "http" {
        client.tls_certs_only([])
    } else {
        client
    };
    client.build().map_err(|error| {
        (
            TargetState::Down,
            format!("It cannot be asked: {}.", root_cause(&error)),
        )
    })
}

/// The target must answer within `timeout`. Time spent waiting for memory does not count.
pub async fn fetch(
    client: &Client,
    url: &Url,
    credentials: Option<&str>,
    timeout: Duration,
) -> Result<Body, Failure> {
    let too_large = || {
        (
            TargetState::TooLarge,
            "Its answer is over the limit of 32 MiB.".to_owned(),
        )
    };
    let too_slow = || {
        (
            TargetState::Slow,
            format!("It did not answer within {}.", humanize(timeout)),
        )
    };
    let down = |error: reqwest::Error| {
        (
            TargetState::Down,
            format!(
                "It cannot be scraped: {}.",
                root_cause(&error.without_url())
            ),
        )
    };
    let mut request = client
        .get(url.clone())
        .header(ACCEPT, "text/plain; version=0.0.4");
    if let Some(mut value) = credentials.and_then(|value| HeaderValue::from_str(value).ok()) {
        value.set_sensitive(true);
        request = request.header(AUTHORIZATION, value);
    }

    let mut deadline = Instant::now() + timeout;
    let mut answer = timeout_at(deadline, request.send())
        .await
        .map_err(|_| too_slow())?
        .map_err(down)?;
    let status = answer.status();
    if !status.is_success() {
        let hint = match status.as_u16() {
            _ if status.is_redirection() => {
                " Redirects are not followed: give the address that it leads to."
            }
            401 | 403 => " Check its credentials.",
            _ => "",
        };
        return Err((TargetState::Down, format!("It answered {status}.{hint}")));
    }
    let announced = usize::try_from(answer.content_length().unwrap_or(0)).unwrap_or(usize::MAX);
    if announced > SCRAPE_BYTES {
        return Err(too_large());
    }

    let mut body = Body::default();
    while let Some(chunk) = timeout_at(deadline, answer.chunk())
        .await
        .map_err(|_| too_slow())?
        .map_err(down)?
    {
        let length = body.len() + chunk.len();
        if length > SCRAPE_BYTES {
            return Err(too_large());
        }
        let began_waiting = Instant::now();
        body.make_room(length.max(announced)).await;
        deadline += began_waiting.elapsed();
        body.push(&chunk);
    }
    Ok(body)
}
