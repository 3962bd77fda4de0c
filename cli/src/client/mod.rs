//! Calls the server's public API.
//!
//! Commands use `get`, `get_all` and `write`. The client chooses a replica, follows the pages of a
//! list, and repeats a write whose answer was lost without letting it take effect twice.

mod connection;
mod decode;
mod failover;
mod server;

use std::{
    cell::{Cell, RefCell},
    collections::BTreeSet,
    time::Duration,
};

pub use connection::Connection;
use fusebox_api::Page;
use fusebox_shared::{Name, text::as_sentence};
use reqwest::Method;
use serde::{Serialize, de::DeserializeOwned};
use server::Server;
use tokio::time::sleep;

use crate::failure::{Failure, Outcome};

const MAX_WRITE_ATTEMPTS: u32 = 3;
/// The wait after a write's first attempt. Each later wait is longer by the same amount.
const RETRY_INTERVAL: Duration = Duration::from_millis(500);
const PAGE_SIZE: u32 = 1000;

pub(crate) struct Client {
    servers: Vec<Server>,
    /// The index of the server to try first, which is the last one that was used.
    current: Cell<usize>,
    has_stale_answer: Cell<bool>,
    /// Describes each item that was left out of an answer, because only a newer release can read
    /// it.
    left_out: RefCell<BTreeSet<String>>,
    token: Option<String>,
    pub environment: Name,
    /// Whether the user named the environment. If not, it is the default one.
    pub is_environment_named: bool,
    /// Whether the user asked for JSON output.
    pub json: bool,
}

impl Client {
    pub fn new(connection: &Connection) -> Outcome<Self> {
        let servers = Server::parse_list(&connection.url)?;
        let environment = connection
            .environment()
            .parse()
            .map_err(|error| Failure::Usage(format!("the environment {error}")))?;
        let token = connection
            .token
            .as_deref()
            .map(str::trim)
            .filter(|token| !token.is_empty());
        Ok(Self {
            servers,
            current: Cell::new(0),
            has_stale_answer: Cell::new(false),
            left_out: RefCell::default(),
            token: token.map(String::from),
            environment,
            is_environment_named: connection.is_environment_named(),
            json: connection.json,
        })
    }

    fn server(&self) -> &Server {
        &self.servers[self.current.get()]
    }

    /// Returns the URL of the server in use, with no slash at its end.
    pub fn url(&self) -> &str {
        self.server().url()
    }

    /// Returns true if any answer so far came from a server that may have missed changes.
    pub fn has_stale_answer(&self) -> bool {
        self.has_stale_answer.get()
    }

    /// Returns true if any answer so far had an item that only a newer command line can read.
    pub fn has_left_out_items(&self) -> bool {
        !self.left_out.borrow().is_empty()
    }

    /// Returns the API path of the environment, followed by `rest`.
    pub fn environment_path(&self, rest: &str) -> String {
        format!("/envs/{}{rest}", self.environment)
    }

    /// Returns the API path of a service, followed by `rest`.
    pub fn service_path(&self, service: &Name, rest: &str) -> String {
        self.environment_path(&format!("/services/{service}{rest}"))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Outcome<T> {
        self.send(|server| server.request(Method::GET, path))
            .await
            .result
    }

    pub async fn get_with<T: DeserializeOwned>(
        &self,
        path: &str,
        query: &impl Serialize,
    ) -> Outcome<T> {
        self.send(|server| server.request(Method::GET, path).query(query))
            .await
            .result
    }

    /// Posts a request that changes nothing, and so can be sent to any replica again.
    pub async fn ask<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Outcome<T> {
        self.send(|server| server.request(Method::POST, path).json(body))
            .await
            .result
    }

    /// Gets every page of a list.
    pub async fn get_all<T: DeserializeOwned>(&self, path: &str) -> Outcome<Vec<T>> {
        let mut items = Vec::new();
        let mut cursor = None;
        loop {
            let query = [("limit", Some(PAGE_SIZE.to_string())), ("cursor", cursor)];
            let page: Page<T> = self
                .send(|server| server.request(Method::GET, path).query(&query))
                .await
                .result?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    pub async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Outcome<T> {
        self.write(Method::POST, path, body).await
    }

    /// Sends a write. If its answer is lost or the server is busy, it is sent again with the same
    /// `Idempotency-Key`, so that it takes effect only once.
    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Outcome<T> {
        let key = idempotency_key();
        let build = |server: &Server| {
            server
                .request(method.clone(), path)
                .header("idempotency-key", &key)
                .json(body)
        };
        let mut may_be_saved = false;
        let mut attempt = 1;
        loop {
            let sent = self.send(build).await;
            may_be_saved |= sent.may_have_acted;
            let failure = match sent.result {
                Ok(answer) => return Ok(answer),
                Err(failure) => failure,
            };
            let is_retryable = match &failure {
                Failure::Refused(problem) => {
                    matches!(problem.code.as_str(), "in_flight" | "overloaded")
                }
                Failure::Failed(_) => sent.may_have_acted,
                Failure::Usage(_) | Failure::Incomplete | Failure::NotCompared(_) => false,
            };
            if !is_retryable || attempt == MAX_WRITE_ATTEMPTS {
                return Err(if may_be_saved {
                    warn_that_it_may_be_saved(failure)
                } else {
                    failure
                });
            }
            sleep(RETRY_INTERVAL * attempt).await;
            attempt += 1;
        }
    }
}

fn idempotency_key() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// Adds a warning to the failure of a write that some replica may have saved without saying so.
fn warn_that_it_may_be_saved(failure: Failure) -> Failure {
    match failure {
        Failure::Failed(message) => Failure::Failed(format!(
            "{} The change may have been saved: see fusebox status.",
            as_sentence(&message)
        )),
        // When one replica says that nothing was saved, it cannot speak for another that went
        // silent.
        Failure::Refused(mut problem) if problem.status == 503 && problem.code != "unconfirmed" => {
            problem.detail = format!(
                "{} An earlier try may have been saved: see fusebox status.",
                as_sentence(&problem.detail)
            );
            Failure::Refused(problem)
        }
        other => other,
    }
}
