//! The dashboard's files, embedded in the binary.

use std::{io::Read, sync::LazyLock};

use axum::{
    http::{HeaderMap, HeaderValue, Method, Uri, header},
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::read::GzDecoder;
use fusebox_domain::{Error, Result};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

#[derive(Embed)]
#[folder = "../ui/"]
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
pub async fn serve(method: Method, uri: Uri, asked: HeaderMap) -> Result<Response> {
    let path = uri.path().trim_start_matches('/');
    let is_page =
        matches!(path.split('/').next(), Some("" | PAGE | "envs" | "audit" | "admin" | "account" | "setup"));
    let accepted =
        asked.get(header::ACCEPT_ENCODING).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let accepts = |coding| accepted.split(',').any(|offer| offer.trim().eq_ignore_ascii_case(coding));
    let is_wasm = !is_page && path.ends_with(".wasm");
    let (suffix, coding) = if accepts("br") { ("br", "br") } else { ("gz", "gzip") };
    let name = if is_page {
        PAGE.into()
    } else if is_wasm {
        format!("{path}.{suffix}")
    } else {
        path.into()
    };
    let Some(file) = Bundle::get(&name).filter(|_| method.is_safe()) else {
        return Err(Error::not_found(
            "unknown_route",
            "There is no such route. /api/v1/openapi.json lists them.",
        ));
    };
    // Every file but the page has a hash in its name.
    let caching = if is_page { "no-cache" } else { "public, max-age=31536000, immutable" };
    let kind = if is_wasm { "application/wasm" } else { file.metadata.mimetype() };
    let headers = [(header::CONTENT_TYPE, kind.to_owned()), (header::CACHE_CONTROL, caching.into())];
    if !is_wasm {
        return Ok((headers, file.data).into_response());
    }
    let varies = [(header::VARY, "accept-encoding")];
    if accepts(coding) {
        return Ok((headers, varies, [(header::CONTENT_ENCODING, coding)], file.data).into_response());
    }
    let mut unpacked = Vec::new();
    GzDecoder::new(&*file.data).read_to_end(&mut unpacked).map_err(Error::internal)?;
    Ok((headers, varies, unpacked).into_response())
}
