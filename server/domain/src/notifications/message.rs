//! A notice as a destination receives it, signed as the Standard Webhooks specification has it.

use base64::{Engine, prelude::BASE64_STANDARD};
use fusebox_api::{Notice, NoticeForm};
use fusebox_shared::text::clipped;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;

use crate::secret;

const PREFIX: &str = "whsec_";
/// Slack takes 3,000 characters in a block, and escaping can make five of one.
const SLACK_CHARS: usize = 590;

pub fn new_secret() -> String {
    format!("{PREFIX}{}", BASE64_STANDARD.encode(secret::digest(&[secret::generate().as_bytes()])))
}

pub fn signature(secret: &str, id: &str, seconds: i64, body: &str) -> Option<String> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix(PREFIX)?).ok()?;
    let mac = Hmac::<Sha256>::new_from_slice(&key).ok()?.chain_update(format!("{id}.{seconds}.{body}"));
    Some(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}

/// These three are all that Slack acts on in plain text.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

pub fn body(notice: &Notice, form: NoticeForm) -> String {
    if form == NoticeForm::Json {
        return json!(notice).to_string();
    }
    let plain = |text: &str| json!({ "type": "section", "text": { "type": "plain_text", "text": escaped(&clipped(text, SLACK_CHARS)), "emoji": false } });
    let link = json!({ "type": "mrkdwn", "text": format!("<{}|Open in Fusebox>", escaped(&notice.link)), "verbatim": true });
    let mut blocks = vec![plain(&notice.text)];
    blocks.extend(notice.reason.as_ref().map(|reason| plain(&format!("“{reason}”"))));
    blocks.push(json!({ "type": "context", "elements": [link] }));
    // Receivers that know no blocks read `text` as markup, so nobody's own words go there.
    let text = escaped(&format!("{} {}", notice.text, notice.link));
    json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks }).to_string()
}
