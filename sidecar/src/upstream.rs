//! Parses the URL of an upstream, builds the URIs of requests to it, and connects to it.
//!
//! The URL may include a base path. No request can reach anything outside that path.

use std::str::FromStr;

use anyhow::Context;
use axum::http::{
    Uri,
    uri::{Authority, Scheme},
};
use hyper_rustls::{ConfigBuilderExt, HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
use rustls::{ClientConfig, crypto::aws_lc_rs};
use tokio::net::TcpStream;
use tower::{BoxError, ServiceExt, util::BoxCloneSyncService};

use crate::{
    caller_socket::{KEEPALIVE_AFTER, KEEPALIVE_INTERVAL},
    problem::Problem,
};

pub type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

/// The URL of an upstream, under which all requests to it go.
#[derive(Clone)]
pub struct BaseUrl {
    scheme: Scheme,
    authority: Authority,
    /// The base path, with no slash at its end. It may be empty.
    base: String,
    /// Whether every request goes in HTTP/2, and not only gRPC.
    pub is_http2: bool,
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = reqwest::Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https" | "h2c" | "h2"));
        let url = url.ok_or("the URL must be like http://HOST:PORT or https://HOST/PATH")?;
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err(
                "the URL can hold no credentials, query or fragment: send those with each call"
                    .into(),
            );
        }
        Ok(Self {
            scheme: if matches!(url.scheme(), "https" | "h2") {
                Scheme::HTTPS
            } else {
                Scheme::HTTP
            },
            authority: url
                .authority()
                .parse()
                .map_err(|_| "the URL's host is not valid")?,
            base: url.path().trim_end_matches('/').into(),
            is_http2: url.scheme().starts_with("h2"),
        })
    }
}

/// In HTTP/2, a timeout ends only its own stream. If the upstream's host has vanished, every later
/// call would use the same dead connection until the kernel gave up, after a quarter of an hour.
#[cfg(target_os = "linux")]
fn for_shared_connections(mut tcp: HttpConnector) -> HttpConnector {
    tcp.set_tcp_user_timeout(Some(std::time::Duration::from_secs(20)));
    tcp
}

/// Only Linux can limit how long data may go unacknowledged.
#[cfg(not(target_os = "linux"))]
fn for_shared_connections(tcp: HttpConnector) -> HttpConnector {
    tcp
}

impl BaseUrl {
    /// Returns the upstream's URI for a path and query. It refuses a path that could name something
    /// outside the base path.
    pub fn join(&self, rest: &str) -> Result<Uri, Problem> {
        let refused =
            || Problem::malformed("The path must begin with a slash, and cannot hold \"..\".");
        let path = rest.split('?').next().unwrap_or_default();
        let is_relative = !path.is_empty() && !path.starts_with('/');
        if !self.base.is_empty() && (is_relative || has_parent_segment(path)) {
            return Err(refused());
        }
        let slash = if self.base.is_empty() && path.is_empty() {
            "/"
        } else {
            ""
        };
        let uri = Uri::builder()
            .scheme(self.scheme.clone())
            .authority(self.authority.clone());
        uri.path_and_query([&self.base, slash, rest].concat())
            .build()
            .map_err(|_| refused())
    }

    pub fn base_length(&self) -> usize {
        self.base.len()
    }

    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// Builds the connectors for HTTP/1.1 and for HTTP/2. It loads the system's root certificates
    /// only for an https URL.
    pub fn connectors(&self) -> anyhow::Result<[Connector; 2]> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE_AFTER));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        tcp.enforce_http(false);
        let shared_tcp = for_shared_connections(tcp.clone());
        if !self.is_https() {
            return Ok([tcp, shared_tcp].map(|tcp| {
                Connector::new(
                    tcp.map_response(MaybeHttpsStream::Http)
                        .map_err(BoxError::from),
                )
            }));
        }
        let config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()?
            .try_with_platform_verifier()
            .context("cannot load the root certificates")?
            .with_no_client_auth();
        let tls = || {
            HttpsConnectorBuilder::new()
                .with_tls_config(config.clone())
                .https_only()
        };
        Ok([
            Connector::new(tls().enable_http1().wrap_connector(tcp)),
            Connector::new(tls().enable_http2().wrap_connector(shared_tcp)),
        ])
    }
}

/// Returns true if any server might read `..` in this path, however it is spelt.
fn has_parent_segment(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded
        .split(['/', '\\', ';'])
        .any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn joined(url: &str, rest: &str) -> Option<String> {
        url.parse::<BaseUrl>()
            .unwrap()
            .join(rest)
            .ok()
            .map(|uri| uri.to_string())
    }

    #[test]
    fn a_path_and_query_are_appended_to_the_base_unchanged() {
        assert_eq!(
            joined("http://a.test:81", "?q=1").unwrap(),
            "http://a.test:81/?q=1"
        );
        assert_eq!(
            joined("https://a.test/v2/", "/x%2Fy?q=..").unwrap(),
            "https://a.test/v2/x%2Fy?q=.."
        );
        assert_eq!(
            joined("http://a.test", "//b.test/@c").unwrap(),
            "http://a.test//b.test/@c"
        );
    }

    #[test]
    fn no_path_leaves_the_base() {
        for rest in [
            "/../admin",
            "/a/%2e%2E/b",
            "/..%2fadmin",
            "/..;/admin",
            "/..%5cadmin",
            "*",
        ] {
            assert_eq!(joined("http://a.test/v2", rest), None, "{rest}");
        }
    }
}
