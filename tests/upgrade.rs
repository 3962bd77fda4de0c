//! A rolling upgrade from the last release to this build. `make upgrade` builds that release and
//! runs this.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use axum::Router;
use fusebox_api::{History, Instance, ReceiptState};
use reqwest::Method;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
    sync::Mutex,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::rig::{
    Answer, Api, CHECKOUT, Mock, PATIENCE, Postgres, Server, signal, until, unused_port,
};

const ADMIN_TOKEN: &str = "a-token-for-the-upgrade-that-is-long-enough";
const POLICY: &str = "service: checkout
dependencies:
  db: { timeout: 30s }
switches:
  new-orders: { kind: kill }
  recommendations: { kind: brownout }
";

/// A server or a sidecar that keeps its address and its settings when its binary is replaced.
struct Program {
    url: String,
    arguments: Vec<String>,
    variables: Vec<(&'static str, String)>,
    running: Option<(Child, Lines<BufReader<ChildStdout>>)>,
}

impl Program {
    fn new(arguments: &str, variables: Vec<(&'static str, String)>) -> Self {
        let address = format!("127.0.0.1:{}", unused_port());
        let arguments = format!("{arguments} --listen {address}")
            .split(' ')
            .map(String::from)
            .collect();
        Self {
            url: format!("http://{address}"),
            arguments,
            variables,
            running: None,
        }
    }

    /// Stops the process, if there is one, and returns when the new one listens.
    async fn replace_with(&mut self, binary: &Path) {
        self.stop().await;
        let mut command = Command::new(binary);
        command
            .args(&self.arguments)
            .env_clear()
            .envs(self.variables.clone())
            .env("FUSEBOX_LOG", "warn");
        let mut child = command
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let first_line = timeout(PATIENCE, lines.next_line()).await.unwrap().unwrap();
        assert!(first_line.unwrap().contains("listening on"));
        self.running = Some((child, lines));
    }

    async fn stop(&mut self) {
        if let Some((mut child, _output)) = self.running.take() {
            signal(child.id().unwrap(), "TERM").await;
            assert!(
                timeout(PATIENCE, child.wait())
                    .await
                    .unwrap()
                    .unwrap()
                    .success()
            );
        }
    }

    fn admin(&self) -> Api {
        Api::new(&self.url).bearing(ADMIN_TOKEN)
    }
}

/// Checks the kill switch and makes a call, again and again. Whoever holds the sidecar's lock
/// pauses this, as a load balancer would while a pod is replaced. Returns how many rounds it made.
async fn send_traffic(sidecar: &Mutex<Program>, stop: &CancellationToken) -> u64 {
    let api = Api::new(&sidecar.lock().await.url);
    let mut rounds = 0;
    while stop
        .run_until_cancelled(sleep(Duration::from_millis(20)))
        .await
        .is_some()
    {
        let _serving = sidecar.lock().await;
        let check = api.request(Method::POST, "/ofrep/v1/evaluate/flags/new-orders");
        let flag = Answer::to(check.json(&json!({ "context": {} }))).await.body;
        assert_eq!(
            (&flag["value"], &flag["variant"]),
            (&json!(false), &json!("killed")),
            "{flag}"
        );
        assert_eq!(
            Answer::to(api.request(Method::GET, "/call/db/"))
                .await
                .status,
            200
        );
        rounds += 1;
    }
    rounds
}

/// Replaces one of the two sidecars. A replica that has not yet heard the old process sign off would
/// wait for it in the next receipt, so the new one starts only when both have.
async fn upgrade_sidecar(sidecar: &Mutex<Program>, binary: &Path, replicas: &[Program; 2]) {
    let mut sidecar = sidecar.lock().await;
    sidecar.stop().await;
    for replica in replicas {
        let admin = replica.admin();
        until(
            async || admin.checkout().await.summary.agents,
            |agents| agents.total == 1,
        )
        .await;
    }
    sidecar.replace_with(binary).await;
}

async fn history(admin: &Api) -> History {
    admin
        .get(&format!("{CHECKOUT}/history?last=10m"))
        .await
        .read()
}

/// Flips a brownout on each replica and sees it reach both sidecars, and then lets 15 s of history
/// be saved.
async fn work_for_a_while(replicas: &[Program; 2]) {
    for replica in replicas {
        let admin = replica.admin();
        admin.await_current_agents(2).await;
        let engaged = admin.engage("recommendations", json!({})).await;
        assert_eq!(admin.delivered(&engaged).await.applied, 2);
        let released = admin.release("recommendations").await;
        assert_eq!(admin.delivered(&released).await.applied, 2);
    }
    let began = jiff::Timestamp::now().as_millisecond();
    for replica in replicas {
        let admin = replica.admin();
        until(
            async || history(&admin).await.until,
            |saved| saved.0 >= began + 15_000,
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL and the released binary: run make upgrade"]
async fn rolling_upgrade_holds_a_kill_switch_and_counts_every_call_once() {
    let released =
        PathBuf::from(std::env::var("FUSEBOX_RELEASED_BINARY").expect("run make upgrade"));
    let current = Path::new(env!("CARGO_BIN_EXE_fusebox"));
    let postgres = Postgres::start().await;
    let database = postgres.database().await;
    let calls_received = Arc::new(AtomicU64::new(0));
    let counter = calls_received.clone();
    let db =
        Mock::start(Router::new().fallback(async move || counter.fetch_add(1, SeqCst).to_string()))
            .await;

    let serve = format!("serve --database {}", database.url);
    let mut replicas =
        [(); 2].map(|()| Program::new(&serve, vec![("FUSEBOX_ADMIN_TOKEN", ADMIN_TOKEN.into())]));
    for replica in &mut replicas {
        replica.replace_with(&released).await;
    }
    let admin = replicas[0].admin();
    admin.apply(POLICY).await.ok();
    admin.engage("new-orders", json!({})).await;
    let token = admin.agent_token().await;
    let sidecars = [0, 1].map(|number| {
        let state = database.folder.path().join(format!("state-{number}"));
        let flags = format!(
            "--instance side-{number} --state-dir {} --upstream db={}",
            state.display(),
            db.url
        );
        let urls = format!("{},{}", replicas[number].url, replicas[1 - number].url);
        let variables = vec![("FUSEBOX_URL", urls), ("FUSEBOX_TOKEN", token.clone())];
        Mutex::new(Program::new(
            &format!("sidecar --service checkout {flags}"),
            variables,
        ))
    });
    for sidecar in &sidecars {
        sidecar.lock().await.replace_with(&released).await;
    }
    admin.await_current_agents(2).await;

    let stop = CancellationToken::new();
    let upgrade = async {
        // The last release would let this token work in every environment.
        let limited_token = json!({ "name": "ci", "role": "editor", "environment": "production" });
        work_for_a_while(&replicas).await;

        replicas[0].replace_with(current).await;
        work_for_a_while(&replicas).await;
        let refusal = admin.post("/tokens", limited_token.clone()).await;
        assert!(
            refusal
                .refused(409, "cluster_not_upgraded")
                .contains("Upgrade every replica")
        );
        // A new sidecar has to work with an old replica too.
        upgrade_sidecar(&sidecars[1], current, &replicas).await;
        work_for_a_while(&replicas).await;

        replicas[1].replace_with(current).await;
        work_for_a_while(&replicas).await;
        admin.post("/tokens", limited_token).await.ok();

        upgrade_sidecar(&sidecars[0], current, &replicas).await;
        work_for_a_while(&replicas).await;
        stop.cancel();
    };
    let ((), first_rounds, second_rounds) = tokio::join!(
        upgrade,
        send_traffic(&sidecars[0], &stop),
        send_traffic(&sidecars[1], &stop)
    );

    let calls = calls_received.load(SeqCst);
    assert_eq!(calls, first_rounds + second_rounds);
    let ended = jiff::Timestamp::now().as_millisecond();
    for replica in &replicas {
        let admin = replica.admin();
        let history = until(
            async || history(&admin).await,
            |history| history.until.0 >= ended + 10_000,
        )
        .await;
        assert_eq!(history.step_ms, 5000);
        let chart = history.calls.unwrap();
        let steps = Vec::from_iter(
            chart.counts["calls"]
                .iter()
                .skip_while(|step| step.is_none()),
        );
        assert!(
            steps.iter().all(|step| step.is_some()),
            "history has a gap: {steps:?}"
        );
        assert_eq!(chart.totals["calls"], calls);
        println!(
            "{calls} checks saw the kill switch. History has {calls} calls in {} steps.",
            steps.len()
        );
    }
}

#[tokio::test]
#[ignore = "needs the released binary: run make upgrade"]
async fn a_released_agent_degrades_nobody_for_some_keys_or_labels_and_its_receipt_says_so() {
    let released =
        PathBuf::from(std::env::var("FUSEBOX_RELEASED_BINARY").expect("run make upgrade"));
    let server = Server::start().await;
    server.admin.apply(POLICY).await.ok();
    let state = server.database.folder.path().join("state");
    let mut sidecar = Program::new(
        &format!(
            "sidecar --service checkout --instance old --state-dir {}",
            state.display()
        ),
        vec![
            ("FUSEBOX_URL", server.url.clone()),
            ("FUSEBOX_TOKEN", server.admin.agent_token().await),
        ],
    );
    sidecar.replace_with(&released).await;
    server.admin.await_current_agents(1).await;
    let is_on = async |switch: &str| {
        let check = Api::new(&sidecar.url)
            .request(Method::POST, &format!("/ofrep/v1/evaluate/flags/{switch}"));
        Answer::to(check.json(&json!({ "context": { "targetingKey": "globex" } })))
            .await
            .body["value"]
            == true
    };

    let for_keys = server
        .admin
        .engage("recommendations", json!({ "keys": ["acme"] }))
        .await;
    let receipt = until(
        async || server.admin.receipt(&for_keys).await,
        |receipt| receipt.state == ReceiptState::Incomplete,
    )
    .await;
    assert_eq!(receipt.applied, 0);
    assert!(
        json!(receipt.stragglers).to_string().contains("too old"),
        "{receipt:?}"
    );
    server
        .admin
        .engage(
            "new-orders",
            json!({ "where": { "region": "eu" }, "force": true }),
        )
        .await;
    until(
        async || {
            server
                .admin
                .list::<Instance>(&format!("{CHECKOUT}/instances"))
                .await
        },
        |all| all[0].revision == Some(receipt.revision + 1),
    )
    .await;
    assert!(is_on("recommendations").await && is_on("new-orders").await);

    // It still obeys an override that is for everyone.
    server
        .admin
        .delivered(&server.admin.engage("new-orders", json!({})).await)
        .await;
    assert!(!is_on("new-orders").await);
}
