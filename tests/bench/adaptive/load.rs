//! A service whose capacity halves and returns, and users who come whether or not it keeps up.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use axum::Router;
use tokio::{
    net::TcpListener,
    sync::Semaphore,
    task::JoinSet,
    time::{sleep, sleep_until},
};

const WORKERS: u32 = 16;
const MEAN_WORK: Duration = Duration::from_millis(40);
const PATIENCE: Duration = Duration::from_secs(2);
/// The first phase is calm, and the other three have three times the full capacity as their load.
pub const PHASE_SECONDS: usize = 20;
pub const SECONDS: usize = 4 * PHASE_SECONDS;
const HALVED_PHASE: usize = 2;

/// Returns the number of workers during a second of the run.
pub fn workers_in(second: usize) -> u32 {
    if second / PHASE_SECONDS == HALVED_PHASE {
        WORKERS / 2
    } else {
        WORKERS
    }
}

pub struct Service {
    pub port: u16,
    workers: Arc<Semaphore>,
    _serving: JoinSet<std::io::Result<()>>,
}

impl Service {
    /// Each request waits its turn for a worker, and holds it for 20 to 60 ms.
    pub async fn start() -> anyhow::Result<Self> {
        let workers = Arc::new(Semaphore::new(WORKERS as usize));
        let pool = workers.clone();
        let work = async move || {
            let _worker = pool.acquire().await;
            sleep(MEAN_WORK.mul_f64(0.5 + fastrand::f64())).await;
        };
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let port = listener.local_addr()?.port();
        let mut serving = JoinSet::new();
        serving.spawn(axum::serve(listener, Router::new().fallback(work)).into_future());
        Ok(Self {
            port,
            workers,
            _serving: serving,
        })
    }
}

pub struct Request {
    /// The second of the run in which it was sent.
    pub second: usize,
    pub is_p0: bool,
    /// The milliseconds that its answer took, if it was served.
    pub latency: Option<f64>,
}

/// Returns what one worker can serve each second. Timers round up, so this has to be measured.
pub async fn worker_capacity() -> anyhow::Result<f64> {
    const SECONDS: u32 = 10;
    let service = Service::start().await?;
    let until = Instant::now() + Duration::from_secs(SECONDS.into());
    let mut users = JoinSet::new();
    let client = reqwest::Client::new();
    for _ in 0..2 * WORKERS {
        let (client, url) = (
            client.clone(),
            format!("http://127.0.0.1:{}/", service.port),
        );
        users.spawn(async move {
            let mut served = 0;
            while client.get(&url).send().await.is_ok() && Instant::now() < until {
                served += 1;
            }
            served
        });
    }
    let served: u32 = users.join_all().await.into_iter().sum();
    Ok(f64::from(served) / f64::from(SECONDS * WORKERS))
}

/// Sends the whole run's requests to `port`. Every contender gets the same arrivals.
pub async fn run(
    service: &Service,
    port: u16,
    worker_capacity: f64,
) -> anyhow::Result<Vec<Request>> {
    let client = reqwest::Client::builder().timeout(PATIENCE).build()?;
    let mut rng = fastrand::Rng::with_seed(1);
    let start = Instant::now();
    let workers = service.workers.clone();
    tokio::spawn(async move {
        let phase = Duration::from_secs(PHASE_SECONDS as u64);
        let halves_at = start + phase * HALVED_PHASE as u32;
        sleep_until(halves_at.into()).await;
        let _taken = workers.acquire_many(WORKERS / 2).await;
        sleep_until((halves_at + phase).into()).await;
    });

    let mut requests = JoinSet::new();
    let mut at = 0.0;
    while at < SECONDS as f64 {
        let second = at as usize;
        let due = start + Duration::from_secs_f64(at);
        sleep_until(due.into()).await;
        let priority = if rng.u8(..10) == 0 { 0 } else { rng.u8(1..=3) };
        let request = client.get(format!("http://127.0.0.1:{port}/p{priority}"));
        requests.spawn(async move {
            let answer = request.send().await;
            let is_served = answer
                .as_ref()
                .is_ok_and(|answer| answer.status().is_success());
            let latency = is_served.then(|| due.elapsed().as_secs_f64() * 1000.0);
            // A connection can be used again only once its response has been read.
            if let Ok(answer) = answer {
                drop(answer.bytes().await);
            }
            Request {
                second,
                is_p0: priority == 0,
                latency,
            }
        });
        let load = if second < PHASE_SECONDS { 0.5 } else { 3.0 };
        at -= (1.0 - rng.f64()).ln() / (load * worker_capacity * f64::from(WORKERS));
    }
    Ok(requests.join_all().await)
}
