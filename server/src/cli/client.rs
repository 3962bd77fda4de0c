//! Calls the API.

use std::{cell::Cell, time::Duration};

use clap::Args;
use fusebox_agent::{Agent, Builder};
use fusebox_shared::{
    Name,
    api::{Page, Problem},
    text::root_cause,
};
use reqwest::{Method, RequestBuilder, Url};
use serde::{Serialize, de::DeserializeOwned};

use super::{Failure, Outcome};
use crate::{scrape::fetch, secret};

const TRIES: u32 = 3;

#[derive(Args)]
#[command(next_help_heading = "Options of client commands")]
pub struct Connection {
    /// The server's address, or several replicas' with commas between them
    #[arg(long, global = true, env = "FUSEBOX_URL", default_value = "http://127.0.0.1:7420")]
    url: String,
    /// A token; the variable keeps it out of the process list
    #[arg(long, global = true, env = "FUSEBOX_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The environment [default: production]
    #[arg(long, global = true, env = "FUSEBOX_ENV", default_value = "", hide_default_value = true)]
    env: String,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Connection {
    /// An agent that reaches the same server.
    pub fn agent(self, service: &Name) -> Builder {
        let environment = Some(self.env.trim()).filter(|env| !env.is_empty()).unwrap_or("production");
        let agent = Agent::builder(service.as_str()).url(self.url).environment(environment);
        self.token.into_iter().fold(agent, Builder::token)
    }
}

pub struct Client {
    servers: Vec<(Url, reqwest::Client)>,
    /// Rises each time that a server is found to be away.
    moves: Cell<usize>,
    token: Option<String>,
    pub environment: Name,
    /// False if the environment is only the default.
    pub is_environment_named: bool,
    pub json: bool,
}

fn server(url: &str, patience: Duration) -> Outcome<(Url, reqwest::Client)> {
    let url = fetch::parse_url(url)
        .map_err(|_| Failure::Usage("the server's address must begin with http:// or https://".into()))?;
    let mut http = reqwest::Client::builder().connect_timeout(Duration::from_secs(5)).timeout(patience);
    if url.scheme() == "http" {
        http = http.tls_certs_only([]);
    }
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        http = http.no_proxy();
    }
    Ok((url, http.build().map_err(|error| Failure::Failed(root_cause(&error)))?))
}

impl Client {
    pub fn new(Connection { url, token, env, json }: Connection) -> Outcome<Self> {
        let urls = Vec::from_iter(url.trim().trim_end_matches(',').split(','));
        // With another to turn to, a frozen server is not waited out.
        let patience = Duration::from_secs(if urls.len() > 1 { 10 } else { 35 });
        let servers = urls.into_iter().map(|url| server(url, patience)).collect::<Outcome<_>>()?;
        let environment = match env.trim() {
            "" => Name::production(),
            env => env.parse().map_err(|why| Failure::Usage(format!("the environment {why}")))?,
        };
        let token = token.map(|token| token.trim().to_owned()).filter(|token| !token.is_empty());
        let is_environment_named = !env.trim().is_empty();
        Ok(Self { servers, moves: Cell::new(0), token, environment, is_environment_named, json })
    }

    fn server(&self) -> &(Url, reqwest::Client) {
        &self.servers[self.moves.get() % self.servers.len()]
    }

    /// The address of the server in use, with no slash at the end.
    pub fn url(&self) -> &str {
        self.server().0.as_str().trim_end_matches('/')
    }

    pub fn in_environment(&self, rest: &str) -> String {
        format!("/envs/{}{rest}", self.environment)
    }

    pub fn in_service(&self, service: &Name, rest: &str) -> String {
        self.in_environment(&format!("/services/{service}{rest}"))
    }

    fn request(&self, method: Method, path: &str) -> Outcome<RequestBuilder> {
        let missing =
            "set FUSEBOX_TOKEN, or pass --token. An admin makes tokens in the dashboard, under Admin";
        let token = self.token.as_ref().ok_or_else(|| Failure::Usage(missing.into()))?;
        let url = format!("{}/api/v1{path}", self.url());
        Ok(self.server().1.request(method, url).bearer_auth(token))
    }

    /// Asks each server in turn, until one is there and has its store. Also tells whether any may have acted unheard.
    async fn ask<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> Outcome<RequestBuilder>,
    ) -> Outcome<(Outcome<T>, bool)> {
        let (mut untried, mut lost) = (self.servers.len(), false);
        loop {
            let sent = request()?.send().await;
            let has_left = !sent.as_ref().is_err_and(|error| error.is_connect() || error.is_builder());
            let answer = self.answer(sent).await;
            match &answer {
                Err(Failure::Failed(_)) => lost |= has_left,
                Err(Failure::Refused(problem)) if problem.status == 503 => {
                    lost |= problem.code == "unconfirmed"
                }
                _ => return Ok((answer, lost)),
            }
            self.moves.update(|moves| moves + 1);
            untried -= 1;
            if untried == 0 {
                return Ok((answer, lost));
            }
        }
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &str) -> Outcome<T> {
        self.ask(|| self.request(Method::GET, path)).await?.0
    }

    /// Every page of a list.
    pub async fn all<T: DeserializeOwned>(&self, path: &str) -> Outcome<Vec<T>> {
        let (mut items, mut cursor) = (Vec::new(), None);
        loop {
            let query = [("limit", Some("1000".into())), ("cursor", cursor)];
            let page: Page<T> = self.ask(|| Ok(self.request(Method::GET, path)?.query(&query))).await?.0?;
            items.extend(page.items);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(items);
            }
        }
    }

    /// A write whose answer is lost is sent again under the same `Idempotency-Key`, so it happens once.
    pub async fn write<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: &impl Serialize,
    ) -> Outcome<T> {
        let (key, mut tries, mut may_have_arrived) = (secret::generate(), 0, false);
        loop {
            tries += 1;
            let request =
                || Ok(self.request(method.clone(), path)?.header("idempotency-key", &key).json(body));
            let (answer, lost) = self.ask(request).await?;
            may_have_arrived |= lost;
            match answer {
                Err(Failure::Refused(problem))
                    if tries < TRIES && matches!(&*problem.code, "in_flight" | "overloaded") => {}
                Err(Failure::Failed(_)) if tries < TRIES && lost => {}
                Err(Failure::Failed(why)) if may_have_arrived => {
                    return Err(Failure::Failed(format!(
                        "{why}. The change may have been saved: see fusebox status"
                    )));
                }
                answer => return answer,
            }
            tokio::time::sleep(Duration::from_millis(500) * tries).await;
        }
    }

    async fn answer<T: DeserializeOwned>(&self, sent: reqwest::Result<reqwest::Response>) -> Outcome<T> {
        let server = self.server().0.origin().ascii_serialization();
        let unreachable =
            |error| Failure::Failed(format!("cannot reach Fusebox at {server}: {}", root_cause(&error)));
        let response = sent.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let foreign = |_| {
            Failure::Failed(format!("{server} answered {status}, but not as Fusebox does: check FUSEBOX_URL"))
        };
        match status.is_success() {
            true => serde_json::from_slice(&body).map_err(foreign),
            false => {
                Err(serde_json::from_slice::<Box<Problem>>(&body).map_or_else(foreign, Failure::Refused))
            }
        }
    }
}
