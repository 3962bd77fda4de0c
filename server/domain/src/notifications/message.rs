//! Formats a notice for its destination, and signs it as the Standard Webhooks specification
//! requires.

use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_api::{Notice, NoticeForm};
use fusebox_shared::text::truncate;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use crate::secret;

const SECRET_PREFIX: &str = "whsec_";
/// Slack accepts 3,000 characters in a block, and escaping can turn one character into five.
const MAX_SLACK_CHARS: usize = 590;

/// Generates a signing secret for a new destination.
pub fn new_secret() -> String {
    format!(
        "{SECRET_PREFIX}{}",
        BASE64_STANDARD.encode(secret::digest(&[secret::generate().as_bytes()]))
    )
}

/// Returns the value of the `webhook-signature` header, or `None` if the secret is malformed.
pub fn signature(secret: &str, id: &str, seconds: i64, body: &str) -> Option<String> {
    let key = BASE64_STANDARD
        .decode(secret.strip_prefix(SECRET_PREFIX)?)
        .ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(&key)
        .ok()?
        .chain_update(format!("{id}.{seconds}.{body}"));
    Some(format!(
        "v1,{}",
        BASE64_STANDARD.encode(mac.finalize().into_bytes())
    ))
}

/// Escapes the only three characters that Slack interprets in plain text.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

/// Returns the body of the request: the notice as JSON, or a Slack message.
pub fn body(notice: &Notice, form: NoticeForm) -> String {
    if form == NoticeForm::Json {
        return json!(notice).to_string();
    }
    let section = |text: &str| {
        let text = escaped(&truncate(text, MAX_SLACK_CHARS));
        json!({ "type": "section", "text": { "type": "plain_text", "text": text, "emoji": false } })
    };
    let link = format!("<{}|Open in Fusebox>", escaped(&notice.link));
    let link = json!({ "type": "mrkdwn", "text": link, "verbatim": true });
    let mut blocks = vec![section(&notice.text)];
    if let Some(reason) = &notice.reason {
        blocks.push(section(&format!("“{reason}”")));
    }
    blocks.push(json!({ "type": "context", "elements": [link] }));
    // Receivers that do not support blocks read `text` as markup, so a user's reason is left out of
    // it.
    let text = escaped(&format!("{} {}", notice.text, notice.link));
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks }).to_string()
}
