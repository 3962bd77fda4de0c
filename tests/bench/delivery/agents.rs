//! Fusebox's agents. Like real ones, each has a stream and a second connection,
//! on which it acknowledges when it is told to and reports every 5 s. They enforce nothing and keep
//! no disk copy.

use std::{
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use anyhow::Context;
use fusebox_shared::{
    histogram::BOUNDS,
    protocol::{HEARTBEAT_INTERVAL, Heartbeat, Revision},
};
use http_body_util::BodyExt;
use serde_json::json;
use tokio::{
    sync::{Notify, watch},
    time::{sleep, sleep_until},
};

use super::crowd::{Crowd, Figures, Line, ROUNDS, Tally, each_event, median};
use crate::fleet::{Fleet, TOKEN};

pub const SERVICE: &str = "/envs/production/services/shop";
pub const POLICY: &str = "service: shop
dependencies:
  db: { timeout: 1s, idempotent: true, retry: {}, breaker: {} }
  model: { timeout: 1s, idempotent: true, retry: {}, breaker: {} }
switches: { extras: { kind: brownout, relieves: [model] }, orders: { kind: kill } }
slos: { up: { target: 99.9% } }";

pub struct Flip {
    /// From the start of the storm.
    pub after: Duration,
    pub saved: Duration,
    pub reached: Duration,
}

/// What the agents of one server share.
pub struct Launcher {
    server: SocketAddr,
    /// Where the agents connect, which is the server unless there is a relay.
    pub entrance: SocketAddr,
    pub token: String,
    beats: watch::Sender<Duration>,
}

impl Launcher {
    pub async fn new(fleet: &Fleet) -> anyhow::Result<Self> {
        let new = json!({ "role": "agent", "environment": "production" });
        let created = fleet.request(reqwest::Method::POST, "/tokens").json(&new);
        let created: serde_json::Value = created.send().await?.json().await?;
        let server = fleet.url.trim_start_matches("http://").parse()?;
        Ok(Self::at(
            server,
            created["secret"].as_str().context("no token")?,
        ))
    }

    pub fn at(server: SocketAddr, token: &str) -> Self {
        Self {
            server,
            entrance: server,
            token: token.into(),
            beats: watch::Sender::new(HEARTBEAT_INTERVAL),
        }
    }

    /// `labels` is a JSON object, or `None` for an agent without labels.
    pub fn agent(
        &self,
        service: &str,
        number: usize,
        labels: Option<serde_json::Value>,
        tally: Arc<Tally>,
    ) -> impl Future<Output = anyhow::Result<()>> + use<> {
        let known = Known {
            revision: Revision {
                number: 0,
                id: String::new(),
            },
            ack_delay: Duration::ZERO,
            brief_acks: false,
        };
        let agent = Agent {
            server: self.entrance,
            token: self.token.clone(),
            path: format!(
                "/api/v1/envs/production/services/{service}/instances/shop-6f7d9c5b8-{number:05}"
            ),
            labels: labels.map_or(String::new(), |labels| format!(r#","labels":{labels}"#)),
            started: Instant::now(),
            tally,
            known: Mutex::new(known),
            has_news: Notify::new(),
        };
        agent.run(self.beats.subscribe())
    }

    /// Engages the brownout of `shop` on a new connection, as the command line does.
    pub async fn flip(&self, terms: serde_json::Value) -> anyhow::Result<()> {
        let path = format!("/api/v1{SERVICE}/switches/extras/engage");
        let mut line = Line::to(self.server).await?;
        let answer = line
            .send(&path, TOKEN, terms.to_string())
            .await?
            .collect()
            .await?
            .to_bytes();
        anyhow::ensure!(
            answer.starts_with(b"{\"position\""),
            "the flip was refused: {answer:?}"
        );
        Ok(())
    }
}

struct Agent {
    server: SocketAddr,
    token: String,
    path: String,
    /// The end of a status's JSON, with a comma before it.
    labels: String,
    started: Instant,
    tally: Arc<Tally>,
    known: Mutex<Known>,
    has_news: Notify,
}

#[derive(Clone)]
struct Known {
    revision: Revision,
    ack_delay: Duration,
    brief_acks: bool,
}

impl Agent {
    fn known(&self) -> Known {
        self.known.lock().expect("nothing panics").clone()
    }

    /// Two switches, two dependencies and one SLO, with latency over 12 buckets.
    fn status(&self, is_brief: bool) -> String {
        let (uptime, Revision { number, id }) = (self.started.elapsed(), self.known().revision);
        let (sequence, ms) = (uptime.as_micros(), uptime.as_millis());
        let labels = &self.labels;
        let head = format!(
            r#""boot":"0123456789abcdef","sequence":{sequence},"uptime_ms":{ms},"agent_version":"0.1.0","origin":"server","policy_version":1,"ack":{{"revision":{{"number":{number},"id":"{id}"}}}}{labels}"#
        );
        if is_brief {
            return format!(r#"{{{head},"brief":true}}"#);
        }
        let (each, all) = (ms / 120 + 1, (ms / 120 + 1) * 12);
        let buckets = Vec::from_iter(
            BOUNDS[15..27]
                .iter()
                .map(|bound| format!(r#""{bound}":{each}"#)),
        )
        .join(",");
        let latency = format!(
            r#""latency":{{"total_us":{},"buckets":{{{buckets}}}}}"#,
            all * 9000
        );
        let calls = format!(
            r#"{{"breaker":"closed","counts":{{"calls":{all},"attempts":{all},"successes":{all}}},{latency},"busy_ms":{}}}"#,
            all * 9
        );
        let (checks, share) = (
            format!(r#"{{"percent":0,"evaluations":{all},"degraded":0}}"#),
            format!(r#"{{"all":{all},"part":0}}"#),
        );
        format!(
            r#"{{{head},"switches":{{"extras":{checks},"orders":{checks}}},"dependencies":{{"db":{calls},"model":{calls}}},"inbound":{{"keyed":false,"served":{{"full":{all}}},"shed":{{"p1":{share}}},"slos":{{"up":{share}}},{latency}}}}}"#
        )
    }

    async fn listen(&self) -> anyhow::Result<()> {
        let holds = Some(self.known().revision.id)
            .filter(|id| !id.is_empty())
            .map(|id| format!("&holds={id}"))
            .unwrap_or_default();
        let (mut line, path) = (
            Line::to(self.server).await?,
            format!("{}/stream?boot=0123456789abcdef{holds}", self.path),
        );
        let take = |name: &str, data: &str| {
            let known = &mut *self.known.lock().expect("nothing panics");
            if name == "heartbeat" {
                let beat: Heartbeat = serde_json::from_str(data)?;
                (known.ack_delay, known.brief_acks) =
                    (beat.ack_delay(fastrand::f64()), beat.brief_acks);
            } else {
                known.revision = self.tally.take(data.as_bytes(), known.revision.number)?;
                self.has_news.notify_one();
            }
            Ok(())
        };
        each_event(line.send(&path, &self.token, String::new()).await?, take).await
    }

    async fn speak(&self, beat: Duration) -> anyhow::Result<()> {
        let (mut line, mut due) = (
            Line::to(self.server).await?,
            tokio::time::Instant::now() + beat.mul_f64(fastrand::f64()),
        );
        let mut has_totals = false;
        loop {
            let (route, is_brief) = tokio::select! {
                () = sleep_until(due) => {
                    due = tokio::time::Instant::now() + beat;
                    ("reports", false)
                }
                () = self.has_news.notified() => {
                    sleep(self.known().ack_delay).await;
                    ("acks", std::mem::replace(&mut has_totals, true) && self.known().brief_acks)
                }
            };
            line.send(
                &format!("{}/{route}", self.path),
                &self.token,
                self.status(is_brief),
            )
            .await?
            .collect()
            .await?;
        }
    }

    /// Runs the agent. When the heartbeat interval changes, the agent drops both connections and
    /// makes them again at once.
    async fn run(self, mut beats: watch::Receiver<Duration>) -> anyhow::Result<()> {
        loop {
            let beat = *beats.borrow_and_update();
            tokio::select! {
                changed = beats.changed() => {
                    changed?;
                    continue;
                }
                _ = self.listen() => {}
                _ = self.speak(beat) => {}
            }
            sleep(Duration::from_millis(fastrand::u64(..250))).await;
        }
    }
}

/// This also measures the time to a complete receipt, and how flips fare in a storm.
pub async fn measure(folder: &Path, size: usize) -> anyhow::Result<(Figures, Duration, Vec<Flip>)> {
    let fleet = Fleet::serve(&format!("sqlite://{}/delivery-{size}.db", folder.display()))?;
    fleet
        .post(
            "/envs/production/policies",
            &json!({ "files": [{ "name": "shop.yaml", "text": POLICY }], "reason": "A benchmark" }),
        )
        .await?;
    let launcher = Launcher::new(&fleet).await?;
    let agent = |number, tally| launcher.agent("shop", number, None, tally);
    let crowd = Crowd::gather(fleet.id(), size, agent).await?;
    let flip = async |number: u64| {
        launcher
            .flip(json!({ "percent": number, "for": "1h", "reason": "A benchmark" }))
            .await
    };
    let mut receipts = Vec::new();
    let until_complete = async |number, began: Instant| {
        while fleet.get(&format!("{SERVICE}/receipts/{number}")).await?["state"] != "complete" {
            anyhow::ensure!(
                began.elapsed() < 6 * HEARTBEAT_INTERVAL,
                "a receipt was never complete"
            );
            sleep(Duration::from_millis(size as u64 / 200)).await;
        }
        receipts.push(began.elapsed());
        Ok(())
    };
    let figures = crowd.measure(&flip, until_complete).await?;

    let (storm, mut flips) = (Instant::now(), Vec::new());
    launcher.beats.send_replace(HEARTBEAT_INTERVAL / 10);
    for (number, pause) in (2 + ROUNDS..).zip([300, 1000, 3000]) {
        sleep(Duration::from_millis(pause)).await;
        let began = Instant::now();
        flip(number).await?;
        let saved = began.elapsed();
        flips.push(Flip {
            after: began - storm,
            saved,
            reached: crowd.tally.reached(number).await? - began,
        });
    }
    Ok((figures, median(receipts), flips))
}
