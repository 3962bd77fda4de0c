//! Fetches an exposition, whole or not at all: a number that was cut short would read as a counter's reset.

use std::time::Duration;

use fusebox_shared::{api::TargetState, limits::SCRAPE_BYTES, text::root_cause, time::spoken};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use reqwest::{
    Client, Url,
    header::{ACCEPT, AUTHORIZATION, HeaderValue},
    redirect::Policy,
};

pub type Failure = (TargetState, String);

pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write a URL that begins with http:// or https://".into())
}

pub fn client(url: &Url) -> Result<Client, Failure> {
    // A redirect could lead credentials, or the server, to a place that no admin named.
    let client = Client::builder().redirect(Policy::none()).no_proxy();
    let client = if url.scheme() == "http" { client.tls_certs_only([]) } else { client };
    client
        .build()
        .map_err(|error| (TargetState::Down, format!("It cannot be asked: {}.", root_cause(&error))))
}

pub async fn fetch(
    client: &Client,
    url: &Url,
    credentials: Option<&str>,
    patience: Duration,
) -> Result<Vec<u8>, Failure> {
    let too_large = || (TargetState::TooLarge, "Its answer is over the limit of 32 MiB.".to_owned());
    let down = |error: &(dyn std::error::Error + 'static)| {
        (TargetState::Down, format!("It cannot be scraped: {}.", root_cause(error)))
    };
    let mut request = client.get(url.clone()).header(ACCEPT, "text/plain; version=0.0.4");
    if let Some(mut value) = credentials.and_then(|value| HeaderValue::from_str(value).ok()) {
        value.set_sensitive(true);
        request = request.header(AUTHORIZATION, value);
    }
    let whole = async {
        let answer = request.send().await.map_err(|error| down(&error.without_url()))?;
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
        if answer.content_length().is_some_and(|length| length > SCRAPE_BYTES as u64) {
            return Err(too_large());
        }
        match Limited::new(reqwest::Body::from(answer), SCRAPE_BYTES).collect().await {
            Ok(body) => Ok(body.to_bytes().into()),
            Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
            Err(error) => Err(down(&*error)),
        }
    };
    let slow = |_| Err((TargetState::Slow, format!("It did not answer within {}.", spoken(patience))));
    tokio::time::timeout(patience, whole).await.unwrap_or_else(slow)
}
