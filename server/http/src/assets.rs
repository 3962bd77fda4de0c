//! This module serves the dashboard's files, which are embedded in the binary.
//!
//! The WASM files are large, so the repository holds them only in their Brotli form. Browsers do
//! not ask for Brotli over plain HTTP. The first request that needs gzip, or no compression, has
//! that form made, and it is kept in memory from then on.

use std::{
    collections::HashMap,
    io::Read,
    sync::{LazyLock, OnceLock},
};

use axum::{
    body::Bytes,
    http::{HeaderMap, HeaderValue, Method, Uri, header},
    response::{IntoResponse, Response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use brotli_decompressor::Decompressor;
use flate2::{Compression, read::GzEncoder};
use fusebox_domain::{Error, Result};
use rust_embed::Embed;
use sha2::{Digest, Sha256};

use crate::ApiResult;

#[derive(Embed)]
#[folder = "../ui/"]
struct Bundle;

const PAGE: &str = "index.html";
/// The path of every file but the page holds a hash, so its content never changes.
const CACHE_FOREVER: &str = "public, max-age=31536000, immutable";
const BROTLI_BUFFER_BYTES: usize = 64 * 1024;

/// The Content-Security-Policy header. It lets nothing load from another origin, and lets no inline
/// script run but the page's own.
pub static CONTENT_SECURITY: LazyLock<HeaderValue> = LazyLock::new(|| {
    let page = Bundle::get(PAGE)
        .map(|page| String::from_utf8_lossy(&page.data).into_owned())
        .unwrap_or_default();
    let scripts = page
        .split("<script")
        .skip(1)
        .filter_map(|rest| rest.split_once('>')?.1.split_once("</script>"));
    let hashes: String = scripts
        .map(|(script, _)| {
            format!(
                " 'sha256-{}'",
                BASE64_STANDARD.encode(Sha256::digest(script))
            )
        })
        .collect();
    let policy = format!(
        "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'{hashes}; object-src 'none'; base-uri 'none'; \
         form-action 'self'; frame-ancestors 'none'"
    );
    HeaderValue::try_from(policy).expect("base64 is valid in a header")
});

/// The WASM files, by the path at which they are served.
static WASM_FILES: LazyLock<HashMap<String, WasmFile>> = LazyLock::new(|| {
    let mut files = HashMap::new();
    for name in Bundle::iter() {
        if let Some(path) = name.strip_suffix(".br")
            && let Some(file) = Bundle::get(&name)
        {
            let brotli = Bytes::from_owner(file.data);
            files.insert(
                path.to_owned(),
                WasmFile {
                    brotli,
                    gzip: OnceLock::new(),
                    plain: OnceLock::new(),
                },
            );
        }
    }
    files
});

struct WasmFile {
    brotli: Bytes,
    gzip: OnceLock<Bytes>,
    plain: OnceLock<Bytes>,
}

impl WasmFile {
    fn decompressor(&self) -> impl Read {
        Decompressor::new(&*self.brotli, BROTLI_BUFFER_BYTES)
    }

    async fn response(&'static self, request: &HeaderMap) -> Result<Response> {
        let headers = [
            (header::CONTENT_TYPE, "application/wasm"),
            (header::CACHE_CONTROL, CACHE_FOREVER),
            (header::VARY, "accept-encoding"),
        ];
        if accepts(request, "br") {
            Ok((
                headers,
                [(header::CONTENT_ENCODING, "br")],
                self.brotli.clone(),
            )
                .into_response())
        } else if accepts(request, "gzip") {
            let body = read_once(&self.gzip, || {
                GzEncoder::new(self.decompressor(), Compression::best())
            })
            .await?;
            Ok((headers, [(header::CONTENT_ENCODING, "gzip")], body).into_response())
        } else {
            let body = read_once(&self.plain, || self.decompressor()).await?;
            Ok((headers, body).into_response())
        }
    }
}

/// Returns what `cache` holds, after filling it from the reader that `open` returns if it is empty.
/// That work runs on a blocking thread, and is finished even if the client disconnects.
async fn read_once<R: Read>(
    cache: &'static OnceLock<Bytes>,
    open: impl FnOnce() -> R + Send + 'static,
) -> Result<Bytes> {
    if let Some(bytes) = cache.get() {
        return Ok(bytes.clone());
    }
    let read = move || {
        let mut bytes = Vec::new();
        open()
            .read_to_end(&mut bytes)
            .expect("the embedded file is valid Brotli");
        Bytes::from(bytes)
    };
    tokio::task::spawn_blocking(move || cache.get_or_init(read).clone())
        .await
        .map_err(Error::internal)
}

/// Returns true if the request's Accept-Encoding header lists `coding` with a weight above zero.
fn accepts(request: &HeaderMap, coding: &str) -> bool {
    let offers = request
        .get(header::ACCEPT_ENCODING)
        .and_then(|value| value.to_str().ok());
    offers.unwrap_or_default().split(',').any(|offer| {
        let (name, weight) = offer.split_once(';').unwrap_or((offer, ""));
        let is_refused = weight
            .trim()
            .strip_prefix("q=")
            .is_some_and(|weight| weight.parse() == Ok(0.0));
        name.trim().eq_ignore_ascii_case(coding) && !is_refused
    })
}

/// Serves a file of the bundle, or the page itself at any of the dashboard's own addresses.
pub async fn serve(method: Method, uri: Uri, request: HeaderMap) -> ApiResult<Response> {
    let unknown_route = || {
        Error::not_found(
            "unknown_route",
            "There is no such route. /api/v1/openapi.json lists them.",
        )
    };
    if !method.is_safe() {
        return Err(unknown_route().into());
    }
    let path = uri.path().trim_start_matches('/');
    if let Some(file) = WASM_FILES.get(path) {
        return Ok(file.response(&request).await?);
    }
    let is_page = matches!(
        path.split('/').next(),
        Some("" | PAGE | "envs" | "audit" | "admin" | "account" | "setup")
    );
    let (name, caching) = if is_page {
        (PAGE, "no-cache")
    } else {
        (path, CACHE_FOREVER)
    };
    let file = Bundle::get(name).ok_or_else(unknown_route)?;
    let headers = [
        (header::CONTENT_TYPE, file.metadata.mimetype().to_owned()),
        (header::CACHE_CONTROL, caching.into()),
    ];
    Ok((headers, file.data).into_response())
}
