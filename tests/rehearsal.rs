//! `fusebox rehearse` and `fusebox import`, and rehearsals beside the same policies on real agents
//! and sockets.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{Router, http::StatusCode, routing::get};
use fusebox_agent::Agent;
use fusebox_rehearsal::{Basis, Judgement, Outcome, Rehearsal};
use parking_lot::Mutex;
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tower::{Layer, ServiceExt};

use crate::rig::{Mock, Ran, Server, fusebox, run, until};

async fn in_folder(files: &[(&str, &str)], line: &str) -> Ran {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in files.iter() {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    run(fusebox().current_dir(&folder).args(line.split_whitespace())).await
}

pub fn only(ran: &Ran) -> Rehearsal {
    let all: serde_json::Value = serde_json::from_str(&ran.out).expect(&ran.err);
    serde_json::from_value(all["rehearsals"][0].clone()).unwrap()
}

#[tokio::test]
async fn what_is_imported_is_linted_and_rehearsed_as_it_is() {
    let yaml = "resilience4j.retry.instances.db: { waitDuration: 50, retryExceptions: [a.B], maxAttempts: '${N}' }";
    let files = [
        ("a.yml", yaml),
        (
            "b.properties",
            "resilience4j.timelimiter.instances.db.timeout-duration=300ms",
        ),
    ];
    let import = "import resilience4j a.yml b.properties --service shop";

    let (refused, imported) = (
        in_folder(&files, import).await,
        in_folder(&files, &format!("{import} --set N=3")).await,
    );

    assert!(
        refused.status == 1 && refused.out.is_empty() && refused.err.contains("--set"),
        "{refused:?}"
    );
    assert!(
        refused
            .err
            .starts_with("a.yml:1:1: resilience4j.retry.instances.db.maxAttempts: "),
        "{refused:?}"
    );
    assert!(
        imported.status == 0
            && imported.err.contains(
                "db: Not imported, since they are Java classes: retry.retryExceptions = a.B."
            )
    );
    assert!(
        imported
            .err
            .lines()
            .all(|note| imported.out.contains(note.trim_start_matches("db: "))),
        "{imported:?}"
    );
    let mended = imported.out.replace("budget: none", "budget: {}");
    let files = [("old.yaml", &*imported.out), ("new.yaml", &mended)];
    assert!(
        in_folder(&files, "lint old.yaml")
            .await
            .out
            .contains("1 service: 0 errors")
    );
    let each = in_folder(&files, "rehearse old.yaml").await;
    assert!(
        each.out
            .contains("errors-100  When db fails 100% of requests, useful answers are 0%, ")
            && each.out.contains("the peak load on db is 3"),
        "{each:?}"
    );
    let one = in_folder(
        &files,
        "rehearse new.yaml --against old.yaml --scenario recovery",
    )
    .await;
    assert!(
        ["instead of never", "BREAKERS OPEN", "db/latency=20ms"]
            .iter()
            .all(|text| one.out.contains(text)),
        "{one:?}"
    );
    let wrong = in_folder(&files, "rehearse new.yaml --assume rte=5/s").await;
    assert!(
        wrong.status == 2 && wrong.err.contains("did you mean \"rate\"?"),
        "{wrong:?}"
    );
}

#[tokio::test]
async fn a_comparison_covers_each_changed_dependency_and_says_the_same_in_text_and_json() {
    let old = "service: shop
dependencies: { db: { timeout: 1s }, ads: { timeout: 1s }, tips: { timeout: 1s, required: false } }";
    let new = "service: shop
dependencies: { db: { timeout: 2s }, ads: { timeout: 1s }, tips: { timeout: 1s } }";
    let files = [("old.yaml", old), ("new.yaml", new)];
    let line = "rehearse new.yaml --against old.yaml --scenario errors-100 --assume rate=20/s";

    let text = in_folder(&files, line).await;
    let as_json = in_folder(&files, &format!("{line} --json")).await;

    let rehearsal = only(&as_json);
    assert_eq!(rehearsal.judgement, Some(Judgement::Worse));
    assert_eq!(
        rehearsal.verdict,
        "Worse: when tips fails 100% of requests, useful answers are 0% instead of 100%."
    );
    assert_eq!(text.out.lines().next(), Some(&*rehearsal.verdict));
    for words in [
        "db      No clear difference: when db fails",
        "Useful answers during the outage",
        "Client timeout",
        "target=each-changed",
    ] {
        assert!(text.out.contains(words), "{words}: {}", text.out);
    }
    let all: serde_json::Value = serde_json::from_str(&as_json.out).unwrap();
    let fields = &all["rehearsals"][0];
    assert_eq!(fields["judgement"], "worse");
    assert_eq!(fields["seeds"], json!([1, 1001, 2001, 3001, 4001]));
    assert_eq!(fields["targets"][1]["judgement"], "no_clear_difference");
    let useful = &fields["targets"][0]["figures"][1];
    assert_eq!([&useful["name"], &useful["change"]], ["useful", "worse"]);
    for figure in fields["targets"][0]["figures"].as_array().unwrap() {
        let name = figure["name"].as_str().unwrap();
        let of_first_seed = fields["draft"][name].as_f64().expect(name);
        assert_eq!(figure["draft"][0].as_f64(), Some(of_first_seed));
    }
}

#[tokio::test]
async fn beside_a_server_it_starts_from_the_live_versions_and_their_traffic() {
    let server = Server::with_policy("dependencies: { db: { timeout: 1s } }").await;
    let _instances = server.under_load(2).await;
    let file = server.database.folder.path().join("draft.yaml");
    std::fs::write(
        &file,
        "service: checkout\ndependencies: { db: { timeout: 10ms } }",
    )
    .unwrap();
    let line = format!(
        "rehearse {} --live --scenario steady --json",
        file.display()
    );
    let observed = |rehearsal: &Rehearsal, key: &str| {
        rehearsal
            .assumptions
            .iter()
            .find(|assumption| assumption.key == key && assumption.basis == Basis::Observed)
            .map(|assumption| assumption.value.clone())
    };

    let rehearsal = until(
        async || only(&server.cli(&line).await),
        |rehearsal| observed(rehearsal, "db/latency").is_some(),
    )
    .await;

    assert_eq!(observed(&rehearsal, "checkout/instances").unwrap(), "2");
    assert!(
        rehearsal.draft.useful.unwrap() < 0.5 && rehearsal.against.unwrap().useful.unwrap() > 0.9,
        "{}",
        rehearsal.verdict
    );
}

const BEFORE: u64 = 2;
const TROUBLE: u64 = 20;
const END: u64 = BEFORE + TROUBLE;
const WORK: Duration = Duration::from_millis(200);

/// Users call `front`, which calls `middle`, which calls `db`. Each has one instance.
struct Case {
    scenario: &'static str,
    rate: f64,
    front: &'static str,
    middle: &'static str,
    workers: usize,
}

#[derive(Default)]
struct Tally {
    is_trouble: AtomicBool,
    calls: AtomicU64,
    attempts: AtomicU64,
}

impl Case {
    fn policies(&self) -> String {
        let policy = |from, to, settings| {
            format!(
                "service: {from}\ndependencies: {{ {to}: {{ idempotent: true, {settings} }} }}\n"
            )
        };
        format!(
            "{}---\n{}",
            policy("front", "middle", self.front),
            policy("middle", "db", self.middle)
        )
    }

    async fn simulated(&self) -> Outcome {
        let Self {
            scenario,
            rate,
            workers,
            ..
        } = self;
        let assume = format!(
            "rate={rate}/s before={BEFORE}s trouble={TROUBLE}s contention=0% front/instances=1 middle/instances=1 db/instances=1
            front/abandoned=dropped middle/abandoned=dropped db/latency={WORK:?} db/p99={WORK:?} db/workers={workers} db/queue=100000"
        );
        let flags = String::from_iter(
            assume
                .split_whitespace()
                .map(|pair| format!(" --assume {pair}")),
        );
        let line = format!("rehearse p.yaml --json --scenario {scenario}{flags}");
        only(&in_folder(&[("p.yaml", &self.policies())], &line).await).draft
    }

    /// It finishes the work of callers who have gone, as a database does. Each request's end is
    /// worked out when it arrives, so that timers which fire late on a busy machine do not lower
    /// the capacity that the model was told.
    async fn db(&self, tally: Arc<Tally>) -> Mock {
        let errors = self
            .scenario
            .strip_prefix("errors-")
            .map_or(0, |percent| percent.parse().unwrap());
        let workers_free_at = Arc::new(Mutex::new(vec![Instant::now(); self.workers]));
        let chance = Arc::new(Mutex::new(fastrand::Rng::with_seed(1)));
        let answer = async move || {
            let is_trouble = tally.is_trouble.load(Relaxed);
            tally.attempts.fetch_add(is_trouble.into(), Relaxed);
            if is_trouble && chance.lock().u8(..100) < errors {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            let done_at = {
                let mut workers = workers_free_at.lock();
                let free_at = workers.iter_mut().min().unwrap();
                *free_at = Instant::now().max(*free_at) + WORK;
                *free_at
            };
            sleep_until(done_at).await;
            StatusCode::OK
        };
        Mock::start(Router::new().route("/", get(answer))).await
    }

    /// Attempts for each call to `db`, and the share of users who were served, with this many users
    /// in each second.
    async fn real(&self, arrivals: &[u64]) -> [f64; 2] {
        let (server, tally) = (Server::start().await, Arc::new(Tally::default()));
        server.admin.apply(&self.policies()).await.ok();
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .build()
            .unwrap();
        let serve = async |service: &str, dependency: &str, next: &Mock, tally: Arc<Tally>| {
            let token = server
                .admin
                .token(json!({ "role": "agent", "environment": "production", "service": service }))
                .await;
            let agent = Agent::builder(service)
                .url(&server.url)
                .token(&token)
                .environment("production")
                .instance("one");
            let agent = agent.start().await.unwrap();
            until(
                async || agent.origin(),
                |origin| *origin == fusebox_agent::Origin::Server,
            )
            .await;
            let (guarded, request) = (
                agent
                    .dependency(dependency)
                    .http_layer()
                    .layer(client.clone()),
                client.get(&next.url),
            );
            let request = Arc::new(request.build().unwrap());
            let answer = async move || {
                tally
                    .calls
                    .fetch_add(tally.is_trouble.load(Relaxed).into(), Relaxed);
                match guarded.oneshot(request.try_clone().unwrap()).await {
                    Ok(answer) if answer.status().is_success() => StatusCode::OK,
                    _ => StatusCode::SERVICE_UNAVAILABLE,
                }
            };
            (
                Mock::start(
                    Router::new()
                        .route("/", get(answer))
                        .layer(agent.inbound_layer()),
                )
                .await,
                agent,
            )
        };
        let db = self.db(tally.clone()).await;
        let (middle, _agent) = serve("middle", "db", &db, tally.clone()).await;
        let (front, _agent) = serve("front", "middle", &middle, Arc::default()).await;

        let (mut chance, seconds) = (fastrand::Rng::with_seed(2), (0..END).zip(arrivals));
        let each = seconds.flat_map(|(second, users)| (0..*users).map(move |_| second as f64));
        let mut times = Vec::from_iter(each.map(|second| second + chance.f64()));
        times.sort_by(f64::total_cmp);
        let (began, mut users) = (Instant::now(), JoinSet::new());
        for at in times {
            sleep_until(began + Duration::from_secs_f64(at)).await;
            let (is_trouble, request) = (at >= BEFORE as f64, client.get(&front.url).send());
            tally.is_trouble.store(is_trouble, Relaxed);
            let counts = move |_: &bool| {
                is_trouble && (at < (END - TROUBLE / 4) as f64 || began.elapsed().as_secs() < END)
            };
            users.spawn(async move { Some(request.await.unwrap().status() == 200).filter(counts) });
        }
        let attempts = tally.attempts.load(Relaxed) as f64 / tally.calls.load(Relaxed) as f64;
        let served = Vec::from_iter(users.join_all().await.into_iter().flatten());
        [
            attempts,
            served.iter().filter(|was_served| **was_served).count() as f64 / served.len() as f64,
        ]
    }

    async fn agrees(self) {
        let Outcome {
            attempts_per_call,
            useful,
            series,
            ..
        } = self.simulated().await;
        let (simulated, real) = (
            [attempts_per_call.unwrap(), useful.unwrap()],
            self.real(&series.requests).await,
        );
        println!(
            "| {} | {:.2} | {:.2} | {:.1}% | {:.1}% |",
            self.scenario,
            simulated[0],
            real[0],
            100.0 * simulated[1],
            100.0 * real[1]
        );
        assert!(
            (0..2).all(|index| (simulated[index] / real[index] - 1.0).abs() < 0.1),
            "{simulated:?} against {real:?}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn real_agents_agree_on_two_layers_of_budgeted_retries() {
    let [front, middle] = ["timeout: 9s, retry: {}", "timeout: 3s, retry: {}"];
    Case {
        scenario: "errors-50",
        rate: 50.0,
        front,
        middle,
        workers: 100,
    }
    .agrees()
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn real_agents_agree_on_retries_and_hedges_without_a_budget() {
    let [front, middle] = [
        "timeout: 9s",
        "timeout: 3s, retry: { budget: none }, hedge: { after: 50ms }",
    ];
    Case {
        scenario: "errors-10",
        rate: 40.0,
        front,
        middle,
        workers: 100,
    }
    .agrees()
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn real_agents_agree_on_a_spike_over_capacity_behind_a_bulkhead() {
    let [front, middle] = [
        "timeout: 9s, retry: {}",
        "timeout: 3s, bulkhead: { max_concurrent: 16, max_queued: 8, max_wait: 1s }",
    ];
    Case {
        scenario: "spike",
        rate: 20.0,
        front,
        middle,
        workers: 8,
    }
    .agrees()
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "the moment of collapse depends on real time"]
async fn at_length_real_agents_agree_on_collapse() {
    let [front, middle] = ["timeout: 9s", "timeout: 2s, retry: { budget: none }"];
    Case {
        scenario: "spike",
        rate: 20.0,
        front,
        middle,
        workers: 8,
    }
    .agrees()
    .await;
}
