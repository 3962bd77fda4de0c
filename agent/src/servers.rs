//! The servers that an agent may use, and the one that it uses now.

use std::cell::Cell;

use fusebox_shared::protocol::{BEAT, SILENCE};
use reqwest::{
    Client, Method, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderValue},
};
use tokio::sync::Notify;

use crate::{StartError, builder::random};

pub struct Servers {
    /// With no slash at the end.
    all: Vec<(String, Client)>,
    current: Cell<usize>,
    /// This instance's, in the API.
    path: String,
}

fn setting(message: &str) -> StartError {
    StartError::Setting(message.into())
}

impl Servers {
    /// `urls` are parted by commas. Agents start at random among them, so that they spread.
    pub fn new(urls: Option<&str>, token: Option<&str>, path: String) -> Result<Self, StartError> {
        let urls = urls.ok_or_else(|| setting("set FUSEBOX_URL to the Fusebox server's address"))?;
        let parse = |url: &str| Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let urls = urls.trim().trim_end_matches(',').split(',').map(parse).collect::<Option<Vec<_>>>();
        let urls =
            urls.ok_or_else(|| setting("the Fusebox server's address must begin with http:// or https://"))?;
        let token = token.ok_or_else(|| setting("set FUSEBOX_TOKEN to a token with the role agent"))?;
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| setting("the Fusebox token holds characters that no token has"))?;
        bearer.set_sensitive(true);

        let connect = |url: &Url| {
            let mut client = Client::builder()
                .user_agent(concat!("fusebox-agent/", env!("CARGO_PKG_VERSION")))
                .default_headers([(AUTHORIZATION, bearer.clone())].into_iter().collect())
                .connect_timeout(SILENCE / 3)
                .read_timeout(SILENCE);
            if url.scheme() == "http" {
                // An image without root certificates can still use plain HTTP.
                client = client.tls_certs_only([]);
            }
            if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
                client = client.no_proxy();
            }
            Ok((url.as_str().trim_end_matches('/').into(), client.build().map_err(std::io::Error::other)?))
        };
        let all = urls.iter().map(connect).collect::<Result<Vec<_>, StartError>>()?;
        Ok(Self { current: Cell::new(random() as usize % all.len()), all, path })
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let (url, client) = &self.all[self.current.get()];
        client.request(method, format!("{url}{}/{route}", self.path))
    }

    pub fn move_on(&self) {
        self.current.set((self.current.get() + 1) % self.len());
    }

    /// Each time that it is `asked`, looks for another server that can reach the store. Returns on having moved to one.
    pub async fn move_on_when(&self, asked: &Notify) {
        loop {
            asked.notified().await;
            for other in (1..self.len()).map(|ahead| (self.current.get() + ahead) % self.len()) {
                let (url, client) = &self.all[other];
                if client
                    .get(format!("{url}/readyz"))
                    .timeout(BEAT)
                    .send()
                    .await
                    .is_ok_and(|it| it.status().is_success())
                {
                    return self.current.set(other);
                }
            }
        }
    }
}
