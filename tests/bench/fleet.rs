//! A real server with a generated fleet: services of 10 dependencies each, their history, and
//! agents' reports.

use std::{
    io::{BufRead, BufReader},
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, ensure};
use fusebox_api::{Figure, Reporter};
use fusebox_shared::{
    counters::Counter,
    histogram::{BOUNDS, bucket},
};
use fusebox_telemetry::{Column, DAY, Key, MetricValues, STEP, Subject, floor};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::history;

pub const TOKEN: &str = "a-token-for-benchmarks-that-is-long-enough";
pub const DEPENDENCIES: usize = 10;

pub struct Fleet {
    pub url: String,
    client: Client,
    server: Child,
    reporting: JoinSet<()>,
}

impl Drop for Fleet {
    fn drop(&mut self) {
        let _ = (self.server.kill(), self.server.wait());
    }
}

/// About `mean`, with the noise of counting.
fn counted(random: &mut fastrand::Rng, mean: f64) -> u64 {
    let normal = (0..12).map(|_| random.f64()).sum::<f64>() - 6.0;
    (mean + normal * mean.sqrt() + random.f64()).max(0.0) as u64
}

/// A daily wave about `per_second`, with 2% of attempts failing in four ways, retries, hedges, a
/// queue, fallbacks, and latency spread over 25 buckets.
fn step(
    random: &mut fastrand::Rng,
    per_second: f64,
    key: &Key,
    start: i64,
    width: i64,
) -> MetricValues {
    use Counter::*;
    let wave = 1.0 + 0.5 * (start as f64 / DAY as f64 * std::f64::consts::TAU).sin();
    let calls = per_second * wave * width as f64 / 1000.0 * (0.9 + 0.2 * random.f64());
    let mut cells = MetricValues::default();
    let mut add = |column: Column, share: f64| cells.add(column, counted(random, calls * share));
    let figures: &[_] = match key.0 {
        Subject::Presence => {
            return MetricValues::default().with(Figure::Reporting, 3 * width.unsigned_abs());
        }
        Subject::Slo(_) => &[(Figure::Good, 0.9995), (Figure::Bad, 0.0005)],
        Subject::Requests => &[
            (Figure::Full, 0.99),
            (Figure::Degraded, 0.01),
            (Figure::Failed, 0.0005),
            (Figure::LatencySumMs, 40.0),
        ],
        Subject::Dependency(_) | Subject::Slice(_) => &[
            (Figure::Busy, 20.0),
            (Figure::Waited, 0.1),
            (Figure::LatencySumMs, 20.0),
        ],
    };
    for (figure, share) in figures.iter() {
        add((*figure).into(), *share);
    }
    if !matches!(key.0, Subject::Slo(_)) {
        let spread = |offset: usize| (-(offset as f64 - 10.0).powi(2) / 24.5).exp() / 8.8;
        for offset in 0..25 {
            add(Column::bucket(bucket(1500) + offset), spread(offset));
        }
    }
    if key.0.dependency().is_some() {
        let shares = [
            (Calls, 1.0),
            (BusinessErrors, 0.04),
            (ServerErrors, 0.01),
            (Throttled, 0.002),
            (ConnectErrors, 0.003),
            (Timeouts, 0.005),
            (Cancelled, 0.01),
            (Retries, 0.02),
            (RetriesSucceeded, 0.018),
            (RetriesExhausted, 0.001),
            (Hedges, 0.01),
            (HedgesWon, 0.005),
            (FallbacksForTimeout, 0.001),
            (FallbacksForError, 0.001),
            (Queued, 0.01),
            (RejectedByBulkhead, 0.001),
        ];
        for (counter, share) in shares {
            add(counter.into(), share);
        }
        let sum = |counters: &[Counter]| {
            counters
                .iter()
                .map(|counter| cells.or_zero(*counter))
                .sum::<u64>()
        };
        let attempts = sum(&[Calls, Retries, Hedges]).saturating_sub(sum(Counter::REJECTIONS));
        let successes =
            attempts.saturating_sub(sum(Counter::FAILURES) + sum(&[BusinessErrors, Cancelled]));
        cells = cells.with(Attempts, attempts).with(Successes, successes);
        for counter in Counter::ALL.iter() {
            cells.add(*counter, 0);
        }
        cells.add(Figure::Capacity, 60 * width.unsigned_abs());
    }
    cells
}

fn keys() -> Vec<Key> {
    let own = [
        Subject::Presence,
        Subject::Requests,
        Subject::Slo("availability".into()),
        Subject::Slo("latency".into()),
    ];
    let dependencies = (0..DEPENDENCIES).map(|number| Subject::Dependency(format!("d{number}")));
    own.into_iter()
        .chain(dependencies)
        .map(|subject| (subject, Reporter::Agent))
        .collect()
}

pub fn policy(name: &String) -> String {
    let dependency = |number| {
        format!("  d{number}: {{ timeout: 1s, idempotent: true, retry: {{}}, breaker: {{}} }}\n")
    };
    let dependencies: String = (0..DEPENDENCIES).map(dependency).collect();
    format!(
        "service: {name}\ndependencies:\n{dependencies}slos:\n  availability: {{ target: 99.9% }}\n  latency: {{ target: 99%, under: 300ms }}\n"
    )
}

/// An agent's totals after this many requests.
fn status(beat: u64, all: u64, revision: &Value) -> Value {
    let buckets = Value::from_iter(
        BOUNDS[11..36]
            .iter()
            .map(|bound| (bound.to_string(), all / 25)),
    );
    let latency = json!({ "total_us": all * 20_000, "buckets": buckets });
    let counts = json!({ "calls": all, "attempts": all + all / 50, "successes": all, "timeouts": all / 50, "retries": all / 50 });
    let dependency =
        json!({ "breaker": "closed", "counts": counts, "latency": latency, "busy_ms": all * 20 });
    let slo = json!({ "all": all, "part": all / 2000 });
    json!({
        "boot": "b", "sequence": beat, "uptime_ms": beat * 5000, "agent_version": "0", "origin": "server",
        "policy_version": 1, "ack": { "revision": revision },
        "dependencies": Value::from_iter((0..DEPENDENCIES).map(|number| (format!("d{number}"), dependency.clone()))),
        "inbound": { "keyed": false, "served": { "full": all }, "shed": {}, "latency": latency, "slos": { "availability": slo, "latency": slo } },
    })
}

impl Fleet {
    pub fn id(&self) -> u32 {
        self.server.id()
    }

    pub fn serve(database: &str) -> anyhow::Result<Self> {
        let mut command =
            Command::new(std::env::var("FUSEBOX_BINARY").context("run this with make bench")?);
        command
            .env_clear()
            .env("FUSEBOX_LOG", "error")
            .env("FUSEBOX_ADMIN_TOKEN", TOKEN);
        command.args(["serve", "--listen", "127.0.0.1:0", "--database", database]);
        let (mut server, mut line) = (command.stdout(Stdio::piped()).spawn()?, String::new());
        BufReader::new(server.stdout.as_mut().context("no output")?).read_line(&mut line)?;
        let url = line
            .split_once("listening on ")
            .context("the server did not start")?
            .1
            .trim()
            .into();
        let client = Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Self {
            url,
            client,
            server,
            reporting: JoinSet::new(),
        })
    }

    /// Every service has the same history, which is `length` long and ends now.
    pub async fn with_history(
        file: &Path,
        services: usize,
        length: i64,
        per_second: f64,
    ) -> anyhow::Result<Self> {
        let database = format!("sqlite://{}", file.display());
        let (fleet, names) = (
            Self::serve(&database)?,
            Vec::from_iter((0..services).map(|number| format!("s{number:03}"))),
        );
        let file = json!({ "name": "fleet.yaml", "text": Vec::from_iter(names.iter().map(policy)).join("---\n") });
        fleet
            .post(
                "/envs/production/policies",
                &json!({ "files": [file], "reason": "A benchmark" }),
            )
            .await?;
        fleet.get("/envs/production/services/s000/history").await?;
        drop(fleet);

        let (end, mut random) = (
            floor(jiff::Timestamp::now().as_millisecond(), STEP),
            fastrand::Rng::with_seed(1),
        );
        let rows = history::rows(&keys(), end - length..end, |key, start, width| {
            step(&mut random, per_second, key, start, width)
        });
        history::store(&database, &names, &rows).await?;
        Self::serve(&database)
    }

    /// Gives each service one agent, and returns when all of them are healthy and have their
    /// history.
    pub async fn report(&mut self) -> anyhow::Result<()> {
        let list = "/envs/production/services?limit=1000";
        let services = self.get(list).await?["items"]
            .as_array()
            .context("no list")?
            .clone();
        for (number, service) in (0..).zip(services) {
            let path = format!(
                "/envs/production/services/{}/instances/one/reports",
                service["name"].as_str().unwrap_or_default()
            );
            let request = self.request(reqwest::Method::POST, &path);
            self.reporting.spawn(async move {
                tokio::time::sleep(Duration::from_millis(number * 10)).await;
                let (mut beats, mut all) = (tokio::time::interval(Duration::from_secs(5)), 0);
                for beat in 1.. {
                    beats.tick().await;
                    all += fastrand::u64(250..750);
                    let Some(request) = request.try_clone() else {
                        return;
                    };
                    let _ = request
                        .json(&status(beat, all, &service["revision"]))
                        .send()
                        .await;
                }
            });
        }
        let is_ready =
            |it: &Value| it["state"] == "normal" && it["health"]["sparkline"]["all"][5].is_number();
        for _ in 0..120 {
            tokio::time::sleep(Duration::from_secs(1)).await;
            if self.get(list).await?["items"]
                .as_array()
                .is_some_and(|all| all.iter().all(is_ready))
            {
                return Ok(());
            }
        }
        anyhow::bail!("the fleet never became healthy")
    }

    pub fn request(&self, method: reqwest::Method, path: &str) -> RequestBuilder {
        let prefix = if path == "/livez" { "" } else { "/api/v1" };
        self.client
            .request(method, format!("{}{prefix}{path}", self.url))
            .bearer_auth(TOKEN)
    }

    pub async fn get(&self, path: &str) -> anyhow::Result<Value> {
        Ok(self
            .request(reqwest::Method::GET, path)
            .send()
            .await?
            .error_for_status()?
            .json()
            .await?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> anyhow::Result<()> {
        let answer = self
            .request(reqwest::Method::POST, path)
            .json(body)
            .send()
            .await?;
        ensure!(answer.status().is_success(), "{}", answer.text().await?);
        Ok(())
    }
}
