//! A webhook's receiver.

use std::sync::{
    Arc,
    atomic::{AtomicU16, Ordering::SeqCst},
};

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
};
use fusebox_api::{CreatedDestination, Notice};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{Api, Mock, until};

#[derive(Clone, Debug)]
pub struct Request {
    pub headers: HeaderMap,
    pub body: String,
    pub answered: u16,
}

pub struct Hook {
    pub secret: String,
    status: Arc<AtomicU16>,
    requests: Arc<Mutex<Vec<Request>>>,
    _mock: Mock,
}

impl Hook {
    /// Adds itself as a destination that is named for its `form`.
    pub async fn add(admin: &Api, form: &str) -> Self {
        Self::register(admin, json!({ "name": form, "form": form })).await
    }

    /// Adds itself as a destination of one team, and is named for it.
    pub async fn of_team(admin: &Api, team: &str) -> Self {
        Self::register(admin, json!({ "name": team, "team": team })).await
    }

    async fn register(admin: &Api, mut new: Value) -> Self {
        let (status, requests) = (
            Arc::new(AtomicU16::new(200)),
            Arc::<Mutex<Vec<_>>>::default(),
        );
        let shared = (status.clone(), requests.clone());
        let receive = async move |headers, body| {
            let answered = shared.0.load(SeqCst);
            shared.1.lock().push(Request {
                headers,
                body,
                answered,
            });
            StatusCode::from_u16(answered).unwrap()
        };
        let mock = Mock::start(Router::new().fallback(receive)).await;
        new["url"] = format!("{}/hidden", mock.url).into();
        let CreatedDestination { secret, .. } = admin
            .post("/envs/production/destinations", new)
            .await
            .read();
        Self {
            secret,
            status,
            requests,
            _mock: mock,
        }
    }

    pub fn answer(&self, status: u16) {
        self.status.store(status, SeqCst);
    }

    pub async fn requests(&self, wanted: impl Fn(&[Request]) -> bool) -> Vec<Request> {
        until(async || self.requests.lock().clone(), |all| wanted(all)).await
    }

    /// Those that it has taken, up to the first of this kind.
    pub async fn notices_until(&self, kind: &str) -> Vec<Notice> {
        let taken = |all: &[Request]| {
            Vec::<Notice>::from_iter(
                all.iter()
                    .filter(|request| request.answered == 200)
                    .map(|request| serde_json::from_str(&request.body).unwrap()),
            )
        };
        let mut notices = taken(
            &self
                .requests(|all| taken(all).iter().any(|notice| notice.kind == kind))
                .await,
        );
        notices.truncate(
            notices
                .iter()
                .position(|notice| notice.kind == kind)
                .unwrap()
                + 1,
        );
        notices
    }
}
