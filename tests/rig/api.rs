//! A client of the HTTP API.

use fusebox_api::{
    AuditEntry, CreatedToken, OverrideResult, Page, Receipt, ReceiptState, Service, Switch,
};
use reqwest::{Client, Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{CHECKOUT, PASSWORD, PATIENCE, until};

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    headers: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    /// A body that is not JSON is one string.
    pub body: Value,
}

impl Answer {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        let text = response.text().await.unwrap();
        Self {
            status,
            headers,
            body: serde_json::from_str(&text).unwrap_or(Value::String(text)),
        }
    }

    #[track_caller]
    pub fn read<T: DeserializeOwned>(self) -> T {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_value(self.body).unwrap()
    }

    #[track_caller]
    pub fn ok(self) {
        self.read::<Value>();
    }

    /// Gives the refusal's words.
    #[track_caller]
    pub fn refused(&self, status: u16, code: &str) -> &str {
        assert_eq!(
            (self.status, self.body["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.body
        );
        assert_eq!(self.headers["content-type"], "application/problem+json");
        self.body["detail"].as_str().unwrap()
    }
}

impl Api {
    /// With no credentials.
    pub fn new(url: &str) -> Self {
        let client = Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .redirect(Policy::none())
            .timeout(PATIENCE);
        Self {
            client: client.build().unwrap(),
            url: url.into(),
            headers: Vec::new(),
        }
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut api = self.clone();
        api.headers.retain(|(name, _)| *name != header);
        api.headers.push((header, value.into()));
        api
    }

    pub fn bearing(&self, token: &str) -> Self {
        self.with("authorization", &format!("Bearer {token}"))
    }

    /// `path` is from the server's root.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        self.headers.iter().fold(request, |request, (name, value)| {
            request.header(*name, value)
        })
    }

    pub async fn send(&self, method: Method, path: &str, body: Value) -> Answer {
        Answer::to(self.request(method, &format!("/api/v1{path}")).json(&body)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        self.send(Method::POST, path, body).await
    }

    pub async fn get(&self, path: &str) -> Answer {
        Answer::to(self.request(Method::GET, &format!("/api/v1{path}"))).await
    }

    pub async fn list<T: DeserializeOwned>(&self, path: &str) -> Vec<T> {
        self.get(path).await.read::<Page<T>>().items
    }

    pub async fn audit(&self, query: &str) -> Vec<AuditEntry> {
        self.list(&format!("/audit?{query}")).await
    }

    pub async fn token(&self, new: Value) -> String {
        self.post("/tokens", new)
            .await
            .read::<CreatedToken>()
            .secret
    }

    pub async fn agent_token(&self) -> String {
        self.token(json!({ "role": "agent", "environment": "production", "service": "checkout" }))
            .await
    }

    /// A client with a new token of this role.
    pub async fn as_token(&self, name: &str, role: &str) -> Self {
        self.bearing(&self.token(json!({ "name": name, "role": role })).await)
    }

    pub async fn add_user(&self, name: &str, role: &str) {
        self.post(
            "/users",
            json!({ "name": name, "role": role, "password": PASSWORD }),
        )
        .await
        .ok();
    }

    /// A client with nothing but the session cookie that signing in gives.
    pub async fn signed_in(&self, name: &str) -> Self {
        let stranger = Self {
            headers: Vec::new(),
            ..self.clone()
        };
        let answer = stranger
            .post("/sign-in", json!({ "name": name, "password": PASSWORD }))
            .await;
        assert_eq!(answer.status, 200, "{}", answer.body);
        stranger.with(
            "cookie",
            answer.headers["set-cookie"]
                .to_str()
                .unwrap()
                .split(';')
                .next()
                .unwrap(),
        )
    }

    pub async fn apply(&self, text: &str) -> Answer {
        let body = json!({ "files": [{ "name": "shop.yaml", "text": text }], "reason": "A test", "now": true });
        self.post("/envs/production/policies", body).await
    }

    /// Engages a switch of `checkout` for an hour, unless `terms` say otherwise.
    pub async fn try_engage(&self, switch: &str, terms: Value) -> Answer {
        let mut body = json!({ "for": "1h", "reason": "A test" });
        body.as_object_mut()
            .unwrap()
            .extend(terms.as_object().unwrap().clone());
        self.post(&format!("{CHECKOUT}/switches/{switch}/engage"), body)
            .await
    }

    pub async fn engage(&self, switch: &str, terms: Value) -> OverrideResult {
        self.try_engage(switch, terms).await.read()
    }

    pub async fn release(&self, switch: &str) -> OverrideResult {
        self.post(&format!("{CHECKOUT}/switches/{switch}/release"), json!({}))
            .await
            .read()
    }

    pub async fn checkout(&self) -> Service {
        self.get(CHECKOUT).await.read()
    }

    pub async fn switch(&self, name: &str) -> Switch {
        self.checkout()
            .await
            .switches
            .into_iter()
            .find(|switch| switch.name.as_str() == name)
            .unwrap()
    }

    pub async fn receipt(&self, flip: &OverrideResult) -> Receipt {
        self.get(&format!(
            "{CHECKOUT}/receipts/{}",
            flip.receipt.as_ref().unwrap().revision
        ))
        .await
        .read()
    }

    pub async fn delivered(&self, flip: &OverrideResult) -> Receipt {
        until(
            async || self.receipt(flip).await,
            |receipt| receipt.state == ReceiptState::Complete,
        )
        .await
    }

    pub async fn await_current_agents(&self, number: u32) {
        until(
            async || self.checkout().await.summary.agents,
            |agents| agents.current == number,
        )
        .await;
    }
}
