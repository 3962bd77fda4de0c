//! Parses the URL of an upstream, builds the URIs of requests to it, and connects to it.
//!
//! The URL may include a base path. No request can reach anything outside that path.

use std::str::FromStr;

use anyhow::Context;
use axum::http::{
    Uri,
    uri::{Authority, Scheme},
};
use hyper_rustls::{HttpsConnectorBuilder, MaybeHttpsStream};
use hyper_util::{client::legacy::connect::HttpConnector, rt::TokioIo};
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
}

impl FromStr for BaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = reqwest::Url::parse(text)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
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
            scheme: if url.scheme() == "https" {
                Scheme::HTTPS
            } else {
                Scheme::HTTP
            },
            authority: url
                .authority()
                .parse()
                .map_err(|_| "the URL's host is not valid")?,
            base: url.path().trim_end_matches('/').into(),
        })
    }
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

    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// Builds a connector. It loads the system's root certificates only for an https URL.
    pub fn connector(&self) -> anyhow::Result<Connector> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE_AFTER));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        if !self.is_https() {
            return Ok(Connector::new(
                tcp.map_response(MaybeHttpsStream::Http)
                    .map_err(BoxError::from),
            ));
        }
        tcp.enforce_http(false);
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_platform_verifier(rustls::crypto::aws_lc_rs::default_provider())
            .context("cannot load the root certificates")?;
        Ok(Connector::new(
            tls.https_only().enable_http1().wrap_connector(tcp),
        ))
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
