//! Represents one replica of the server, and checks whether it is ready.

use std::time::Duration;

use fusebox_host::egress;
use fusebox_shared::text::root_cause;
use reqwest::{Method, RequestBuilder, Url};
use tokio::time::sleep;

use crate::failure::{Failure, Outcome};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const REQUEST_TIMEOUT: Duration = Duration::from_secs(35);
/// When there is another replica to try, a frozen one is given up on sooner.
const REQUEST_TIMEOUT_WITH_REPLICAS: Duration = Duration::from_secs(10);
/// While a request is unanswered, its server is asked this often whether it is ready.
const PROBE_INTERVAL: Duration = Duration::from_millis(500);
const PROBE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Server {
    url: Url,
    http: reqwest::Client,
}

impl Server {
    /// Parses the value of `--url`. The result has at least one server.
    pub fn parse_list(text: &str) -> Outcome<Vec<Self>> {
        let urls: Vec<&str> = text.trim().trim_end_matches(',').split(',').collect();
        let timeout = if urls.len() > 1 {
            REQUEST_TIMEOUT_WITH_REPLICAS
        } else {
            REQUEST_TIMEOUT
        };
        urls.into_iter()
            .map(|url| Self::new(url, timeout))
            .collect()
    }

    fn new(url: &str, timeout: Duration) -> Outcome<Self> {
        let Ok(url) = egress::parse_url(url) else {
            let message = "the server's address must begin with http:// or https://. Check FUSEBOX_URL or --url.";
            return Err(Failure::Usage(message.into()));
        };
        let http = egress::builder(&url)
            .connect_timeout(CONNECT_TIMEOUT)
            .timeout(timeout)
            .build();
        Ok(Self {
            url,
            http: http.map_err(|error| Failure::Failed(root_cause(&error)))?,
        })
    }

    /// Returns the server's URL, with no slash at its end.
    pub fn url(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    /// Returns the server's scheme, host and port. Messages use this, because the URL itself may
    /// include a password.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    /// Starts a request to a path under `/api/v1`.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http
            .request(method, format!("{}/api/v1{path}", self.url()))
    }

    /// Waits until the server fails a readiness probe. If it stays ready, this never ends.
    pub async fn until_not_ready(&self) {
        loop {
            sleep(PROBE_INTERVAL).await;
            let probe = self
                .http
                .get(format!("{}/readyz", self.url()))
                .timeout(PROBE_TIMEOUT);
            if !probe
                .send()
                .await
                .is_ok_and(|response| response.status().is_success())
            {
                return;
            }
        }
    }
}
