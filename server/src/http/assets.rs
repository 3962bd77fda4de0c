//! The dashboard's files, embedded in the binary.

use std::sync::LazyLock;

use axum::{
    http::{HeaderValue, Method, Uri, header},
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

use super::{Error, Result};

#[derive(Embed)]
#[folder = "ui/"]
struct Bundle;

const PAGE: &str = "index.html";

/// Nothing may load from another origin, and the one inline script that may run is the bundle's own.
pub static CONTENT_SECURITY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let page =
        Bundle::get(PAGE).map(|page| String::from_utf8_lossy(&page.data).into_owned()).unwrap_or_default();
    let scripts =
        page.split("<script").skip(1).filter_map(|rest| rest.split_once('>')?.1.split_once("</script>"));
    let hashes: String = scripts
        .map(|(script, _)| format!(" 'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(script))))
        .collect();
    let policy = format!(
        "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'{hashes}; object-src 'none'; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'"
    );
    HeaderValue::try_from(policy).expect("base64 is valid in a header")
});

/// A file of the bundle, or the page itself for any of the dashboard's own addresses.
pub async fn serve(method: Method, uri: Uri) -> Result<Response> {
    let path = uri.path().trim_start_matches('/');
    let is_page =
        matches!(path.split('/').next(), Some("" | PAGE | "envs" | "audit" | "admin" | "account" | "setup"));
    let Some(file) = Bundle::get(if is_page { PAGE } else { path }).filter(|_| method.is_safe()) else {
        return Err(Error::not_found(
            "unknown_route",
            "There is no such route. /api/v1/openapi.json lists them.",
        ));
    };
    // Every file but the page has a hash in its name.
    let caching = if is_page { "no-cache" } else { "public, max-age=31536000, immutable" };
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype().to_owned()),
        (header::CACHE_CONTROL, caching.into()),
    ];
    Ok((headers, file.data).into_response())
}
