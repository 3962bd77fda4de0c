//! An address that the sidecar forwards to, and how to connect to it.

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
    connection::{KEEPALIVE_AFTER, KEEPALIVE_INTERVAL},
    problem::Problem,
};

pub type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, BoxError>;

#[derive(Clone)]
pub struct Origin {
    scheme: Scheme,
    authority: Authority,
    /// Empty, or a path with no last slash.
    base: String,
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = reqwest::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let url = url.ok_or("the URL must be like http://HOST:PORT or https://HOST/PATH")?;
        if !url.username().is_empty()
            || url.password().is_some()
            || url.query().is_some()
            || url.fragment().is_some()
        {
            return Err(
                "the URL can hold no credentials, query or fragment: send those with each call".into()
            );
        }
        Ok(Self {
            scheme: if url.scheme() == "https" { Scheme::HTTPS } else { Scheme::HTTP },
            authority: url.authority().parse().map_err(|_| "the URL's host is not valid")?,
            base: url.path().trim_end_matches('/').into(),
        })
    }
}

impl Origin {
    /// `rest` is empty, or begins with `/` or `?`. It can name nothing outside the base path.
    pub fn locate(&self, rest: &str) -> Result<Uri, Problem> {
        let refused = || Problem::malformed("The path must begin with a slash, and cannot hold \"..\".");
        let path = rest.split('?').next().unwrap_or_default();
        if !self.base.is_empty() && climbs(path) {
            return Err(refused());
        }
        let slash = if self.base.is_empty() && path.is_empty() { "/" } else { "" };
        let uri = Uri::builder().scheme(self.scheme.clone()).authority(self.authority.clone());
        uri.path_and_query([&self.base, slash, rest].concat()).build().map_err(|_| refused())
    }

    pub fn is_https(&self) -> bool {
        self.scheme == Scheme::HTTPS
    }

    /// Only an https address needs the system's root certificates.
    pub fn connector(&self) -> anyhow::Result<Connector> {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_keepalive(Some(KEEPALIVE_AFTER));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        if !self.is_https() {
            return Ok(Connector::new(tcp.map_response(MaybeHttpsStream::Http).map_err(BoxError::from)));
        }
        tcp.enforce_http(false);
        let tls = HttpsConnectorBuilder::new()
            .with_provider_and_platform_verifier(rustls::crypto::aws_lc_rs::default_provider())
            .context("cannot load the root certificates")?;
        Ok(Connector::new(tls.https_only().enable_http1().wrap_connector(tcp)))
    }
}

/// Whether any server might read `..` in this path, however it is spelt.
fn climbs(path: &str) -> bool {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy();
    decoded.split(['/', '\\', ';']).any(|segment| segment == "..")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn located(origin: &str, rest: &str) -> Option<String> {
        origin.parse::<Origin>().unwrap().locate(rest).ok().map(|uri| uri.to_string())
    }

    #[test]
    fn a_path_and_query_go_under_the_base_as_they_were_written() {
        assert_eq!(located("http://a.test:81", "?q=1").unwrap(), "http://a.test:81/?q=1");
        assert_eq!(located("https://a.test/v2/", "/x%2Fy?q=..").unwrap(), "https://a.test/v2/x%2Fy?q=..");
        assert_eq!(located("http://a.test", "//b.test/@c").unwrap(), "http://a.test//b.test/@c");
    }

    #[test]
    fn no_path_leaves_the_base() {
        for rest in ["/../admin", "/a/%2e%2E/b", "/..%2fadmin", "/..;/admin", "/..%5cadmin"] {
            assert_eq!(located("http://a.test/v2", rest), None, "{rest}");
        }
    }
}
