//! Builds the HTTP client for notices, single sign-on and the command line.
//!
//! These requests usually leave the network, and many networks let them out only through a proxy.
//! So this client obeys `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY`, in upper or lower
//! case. Scrapes stay inside the network, and use no proxy.

use reqwest::{Client, ClientBuilder, Url, redirect::Policy};

/// Builds a client for `url` that follows no redirects.
pub fn client(url: &Url) -> reqwest::Result<Client> {
    // A redirect could send a request, and its credentials, to a host that no admin has named.
    builder(url).redirect(Policy::none()).build()
}

/// Starts to build a client for `url`. A loopback address is never reached through a proxy.
pub fn builder(url: &Url) -> ClientBuilder {
    let mut builder = Client::builder();
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    // Plain HTTP must work on a machine that has no certificate authorities to load.
    if url.scheme() == "http" && !is_http_proxy_behind_tls() {
        builder = builder.tls_certs_only([]);
    }
    builder
}

/// Returns true if plain HTTP requests go through a proxy that is itself reached over TLS.
fn is_http_proxy_behind_tls() -> bool {
    ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"]
        .into_iter()
        .any(|name| std::env::var(name).is_ok_and(|proxy| proxy.starts_with("https:")))
}

/// Parses an http or https URL.
pub fn parse_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| "write a URL that begins with http:// or https://".into())
}
