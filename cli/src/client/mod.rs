//! Calls the API.
//!
//! With several replicas to choose from, it passes over one that is away, frozen or cut off from the database.

mod decode;

use std::{
    cell::{Cell, RefCell},
    collections::{BTreeSet, VecDeque},
    time::Duration,
};

use clap::Args;
use fusebox_api::{Page, Problem, STALE_HEADER};
use fusebox_host::egress;
use fusebox_shared::{Name, text::root_cause};
use reqwest::{Method, RequestBuilder, Url};
use serde::{Serialize, de::DeserializeOwned};
use tokio::time::sleep;

use crate::{Failure, Outcome, output};
use decode::Unreadable;

const TRIES: u32 = 3;
/// A server that has been silent about a request for this long is asked whether it is ready.
const SILENCE: Duration = Duration::from_millis(500);
const PROBE_WAIT: Duration = Duration::from_secs(1);

#[derive(Args)]
#[command(next_help_heading = "Options of client commands")]
pub struct Connection {
    /// The server's address, or several replicas' with commas between them
    #[arg(long, global = true, env = "FUSEBOX_URL", default_value = "http://127.0.0.1:7420")]
    pub url: String,
    /// A token; the variable keeps it out of the process list
    #[arg(long, global = true, env = "FUSEBOX_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The environment [default: production]
    #[arg(long, global = true, env = "FUSEBOX_ENV", default_value = "", hide_default_value = true)]
    env: String,
    /// Print JSON
    #[arg(long, global = true)]
    pub json: bool,
}

fn idempotency_key() -> String {
    let mut bytes = [0; 24];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

impl Connection {
    /// The environment that was named, or else the default one.
    pub fn environment(&self) -> &str {
        match self.env.trim() {
            "" => "production",
            named => named,
        }
    }
}

pub struct Client {
    servers: Vec<(Url, reqwest::Client)>,
    /// The server to ask first, which is the last that answered.
    current: Cell<usize>,
    has_stale_answer: Cell<bool>,
    /// The items that were left out of answers, because this release does not know a word in them.
    left_out: RefCell<BTreeSet<String>>,
    token: Option<String>,
    pub environment: Name,
    /// False if the environment is only the default.
    pub is_environment_named: bool,
    pub json: bool,
}

/// What came of asking one server.
enum Reply<T> {
    /// An answer or a refusal that another server would not better.
    Final(Outcome<T>),
    /// The same from a server that could not confirm that it is up to date.
    Stale(Outcome<T>),
    /// The server, or its database, is away.
    Unavailable { failure: Failure, may_have_acted: bool },
}

fn server(url: &str, patience: Duration) -> Outcome<(Url, reqwest::Client)> {
    let url = fusebox_host::egress::parse_url(url)
        .map_err(|_| Failure::Usage("the server's address must begin with http:// or https://".into()))?;
    let http = egress::builder(&url).connect_timeout(Duration::from_secs(5)).timeout(patience);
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
        Ok(Self {
            servers,
            current: Cell::new(0),
            has_stale_answer: Cell::new(false),
            left_out: RefCell::default(),
            token,
            environment,
            is_environment_named,
            json,
        })
    }

    fn server(&self) -> &(Url, reqwest::Client) {
        &self.servers[self.current.get()]
    }

    /// The address of the server in use, with no slash at the end.
    pub fn url(&self) -> &str {
        self.server().0.as_str().trim_end_matches('/')
    }

    /// Whether any answer so far came from a server that may have missed changes.
    pub fn has_stale_answer(&self) -> bool {
        self.has_stale_answer.get()
    }

    /// Whether any answer so far had an item that only a newer command line can read.
    pub fn has_left_out_items(&self) -> bool {
        !self.left_out.borrow().is_empty()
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

    /// Asks each server in turn, until one is there and is up to date. A stale answer is used only if there is no
    /// other. Also tells whether any server may have acted unheard.
    async fn ask<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> Outcome<RequestBuilder>,
    ) -> Outcome<(Outcome<T>, bool)> {
        let count = self.servers.len();
        let mut untried: VecDeque<usize> =
            (0..count).map(|ahead| (self.current.get() + ahead) % count).collect();
        let mut passed_over = VecDeque::new();
        let mut stale = None;
        let mut failure = None;
        let mut lost = false;
        loop {
            let has_alternative = untried.len() > 1 || stale.is_some();
            let mut next = untried.pop_front();
            if next.is_none() && stale.is_none() {
                // A server that is not ready may still answer in the end, so it is waited for as a last resort.
                next = passed_over.pop_front();
            }
            let Some(index) = next else { break };
            self.current.set(index);
            let sending = self.send(request()?);
            let reply = tokio::select! {
                reply = sending => reply,
                () = self.until_not_ready(), if has_alternative => {
                    lost = true;
                    passed_over.push_back(index);
                    continue;
                }
            };
            match reply {
                Reply::Final(answer) => return Ok((answer, lost)),
                Reply::Stale(answer) => stale = Some((index, answer)),
                Reply::Unavailable { failure: latest, may_have_acted } => {
                    lost |= may_have_acted;
                    failure = Some(latest);
                }
            }
        }
        if let Some((index, answer)) = stale {
            self.current.set(index);
            self.warn_of_stale_answer();
            return Ok((answer, lost));
        }
        Ok((Err(failure.unwrap_or_else(|| Failure::Failed("no server answered".into()))), lost))
    }

    /// Ends when the server in use, having been slow over a request, does not say that it is ready either.
    async fn until_not_ready(&self) {
        loop {
            sleep(SILENCE).await;
            let probe = self.server().1.get(format!("{}/readyz", self.url())).timeout(PROBE_WAIT);
            if !probe.send().await.is_ok_and(|answer| answer.status().is_success()) {
                return;
            }
        }
    }

    fn warn_of_stale_answer(&self) {
        if !self.has_stale_answer.replace(true) {
            let server = self.server().0.origin().ascii_serialization();
            output::note(&format!(
                "fusebox: this may be out of date. {server} cannot catch up with its database, so it does not know \
                 what has been changed through other servers."
            ));
        }
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Reply<T> {
        let sent = request.send().await;
        let has_left = !sent.as_ref().is_err_and(|error| error.is_connect() || error.is_builder());
        let is_stale = sent.as_ref().is_ok_and(|response| response.headers().contains_key(STALE_HEADER));
        match self.answer(sent).await {
            Err(failure @ Failure::Failed(_)) => Reply::Unavailable { failure, may_have_acted: has_left },
            Err(Failure::Refused(problem)) if problem.status == 503 => {
                let may_have_acted = problem.code == "unconfirmed";
                Reply::Unavailable { failure: Failure::Refused(problem), may_have_acted }
            }
            answer if is_stale => Reply::Stale(answer),
            answer => Reply::Final(answer),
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
        let (key, mut tries, mut may_have_arrived) = (idempotency_key(), 0, false);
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
                // One server's "nothing was saved" does not speak for another that went silent.
                Err(Failure::Refused(mut problem))
                    if may_have_arrived && problem.status == 503 && problem.code != "unconfirmed" =>
                {
                    problem.detail += " An earlier try may have been saved: see fusebox status.";
                    return Err(Failure::Refused(problem));
                }
                answer => return answer,
            }
            sleep(Duration::from_millis(500) * tries).await;
        }
    }

    async fn answer<T: DeserializeOwned>(&self, sent: reqwest::Result<reqwest::Response>) -> Outcome<T> {
        let server = self.server().0.origin().ascii_serialization();
        let unreachable =
            |error| Failure::Failed(format!("cannot reach Fusebox at {server}: {}", root_cause(&error)));
        let response = sent.map_err(unreachable)?;
        let (status, body) = (response.status(), response.bytes().await.map_err(unreachable)?);
        let unreadable = |why| {
            Failure::Failed(match why {
                Unreadable::Word(word) => format!(
                    "{server} answered with \"{word}\", which this command line does not know: upgrade it"
                ),
                Unreadable::Foreign => {
                    format!("{server} answered {status}, but not as Fusebox does: check FUSEBOX_URL")
                }
            })
        };
        if status.is_success() {
            self.read(&body).map_err(unreadable)
        } else {
            Err(self.read::<Box<Problem>>(&body).map_or_else(unreadable, Failure::Refused))
        }
    }

    /// Names each item that is left out, once.
    fn read<T: DeserializeOwned>(&self, body: &[u8]) -> Result<T, Unreadable> {
        let (answer, left_out) = decode::read(body)?;
        for item in left_out {
            if self.left_out.borrow_mut().insert(item.clone()) {
                output::note(&format!("fusebox: left out {item}, which only a newer command line can show"));
            }
        }
        Ok(answer)
    }
}
