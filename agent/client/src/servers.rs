//! An agent may be given the addresses of several replicas. It uses one at a time, and moves to the
//! next when that one fails.

use std::{cell::Cell, io};

use fusebox_shared::protocol::{HEARTBEAT_INTERVAL, STALE_AFTER};
use reqwest::{
    Client, Method, RequestBuilder, Url,
    header::{AUTHORIZATION, HeaderValue},
};
use tokio::sync::Notify;

use crate::{random::system_random, settings::StartError};

struct Server {
    /// This has no slash at the end.
    url: String,
    client: Client,
}

pub struct Servers {
    all: Vec<Server>,
    current: Cell<usize>,
    /// The path of this instance in the API.
    instance_path: String,
}

fn bad_setting(message: &str) -> StartError {
    StartError::Setting(message.into())
}

impl Server {
    fn new(url: &Url, authorization: HeaderValue) -> io::Result<Self> {
        let mut client = Client::builder()
            .user_agent(concat!("fusebox-agent/", env!("CARGO_PKG_VERSION")))
            .default_headers([(AUTHORIZATION, authorization)].into_iter().collect())
            // In HTTP/2, a stream that had fallen silent would be reopened on the same connection.
            .http1_only()
            .connect_timeout(STALE_AFTER / 3)
            .read_timeout(STALE_AFTER);
        if url.scheme() == "http" {
            // This lets a container image with no root certificates use plain HTTP.
            client = client.tls_certs_only([]);
        }
        if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        let client = client.build().map_err(io::Error::other)?;
        Ok(Self {
            url: url.as_str().trim_end_matches('/').into(),
            client,
        })
    }

    async fn is_ready(&self) -> bool {
        let response = self
            .client
            .get(format!("{}/readyz", self.url))
            .timeout(HEARTBEAT_INTERVAL)
            .send()
            .await;
        response.is_ok_and(|response| response.status().is_success())
    }
}

impl Servers {
    /// `urls` is a list with commas. Each agent starts at a random one, so that agents spread out.
    pub fn new(
        urls: Option<&str>,
        token: Option<&str>,
        instance_path: String,
    ) -> Result<Self, StartError> {
        let urls =
            urls.ok_or_else(|| bad_setting("set FUSEBOX_URL to the Fusebox server's address"))?;
        let mut parsed_urls = Vec::new();
        for text in urls.trim().trim_end_matches(',').split(',') {
            match Url::parse(text) {
                Ok(url) if matches!(url.scheme(), "http" | "https") => parsed_urls.push(url),
                _ => {
                    return Err(bad_setting(
                        "the Fusebox server's address must begin with http:// or https://",
                    ));
                }
            }
        }
        let token =
            token.ok_or_else(|| bad_setting("set FUSEBOX_TOKEN to a token with the role agent"))?;
        let mut authorization = HeaderValue::try_from(format!("Bearer {}", token.trim()))
            .map_err(|_| bad_setting("the Fusebox token holds characters that no token has"))?;
        authorization.set_sensitive(true);

        let mut all = Vec::new();
        for url in &parsed_urls {
            all.push(Server::new(url, authorization.clone())?);
        }
        Ok(Self {
            current: Cell::new(system_random() as usize % all.len()),
            all,
            instance_path,
        })
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    /// Begins a request to one of this instance's routes on the current server.
    pub fn request(&self, method: Method, route: &str) -> RequestBuilder {
        let Server { url, client } = &self.all[self.current.get()];
        client.request(method, format!("{url}{}/{route}", self.instance_path))
    }

    pub fn move_to_next(&self) {
        self.current.set((self.current.get() + 1) % self.len());
    }

    /// Looks for another server that can reach the database, each time that `trigger` is notified.
    /// Returns once it has moved to one.
    pub async fn move_to_ready_server(&self, trigger: &Notify) {
        loop {
            trigger.notified().await;
            for offset in 1..self.len() {
                let other = (self.current.get() + offset) % self.len();
                if self.all[other].is_ready().await {
                    self.current.set(other);
                    return;
                }
            }
        }
    }
}
