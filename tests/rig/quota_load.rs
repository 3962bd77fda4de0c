//! Real agents of `checkout` that want twice their quota for `partner`. Their demand is skewed, and
//! it moves. The benchmarks use this too.

use std::{
    io,
    time::{Duration, Instant},
};

use fusebox_agent::{Agent, Dependency};
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
    time::sleep,
};

pub const QUOTA: f64 = 1000.0;
pub const QUOTA_POLICY: &str = "service: checkout\ndependencies: { partner: { timeout: 1s, rate_limit: { rate: 1000/s, scope: fleet } } }";
const MOVES_EVERY_SECONDS: u64 = 20;

struct Member {
    partner: Dependency,
    /// These carry its connections. Without them, it cannot sign off.
    links: JoinSet<io::Result<()>>,
    _agent: Agent,
}

pub struct QuotaLoad {
    servers: Vec<String>,
    token: String,
    members: Vec<Member>,
    started: usize,
    began: Instant,
    /// The time of each call that was allowed, in seconds.
    allowed: Vec<f64>,
}

async fn forward(listener: TcpListener, server: String) -> io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (mut agent, _) = listener.accept().await?;
        if let Ok(mut upstream) = TcpStream::connect(server.trim_start_matches("http://")).await {
            agent.set_nodelay(true)?;
            upstream.set_nodelay(true)?;
            connections.spawn(async move { copy_bidirectional(&mut agent, &mut upstream).await });
        }
    }
}

impl QuotaLoad {
    pub async fn start(servers: &[&str], token: &str, agents: usize) -> anyhow::Result<Self> {
        let mut load = Self {
            servers: servers.iter().map(|url| (*url).into()).collect(),
            token: token.into(),
            members: Vec::new(),
            started: 0,
            began: Instant::now(),
            allowed: Vec::new(),
        };
        load.join(agents).await?;
        load.began = Instant::now();
        Ok(load)
    }

    pub async fn join(&mut self, agents: usize) -> anyhow::Result<()> {
        for _ in 0..agents {
            let (mut links, mut urls) = (JoinSet::new(), Vec::new());
            for server in &self.servers {
                let listener = TcpListener::bind("127.0.0.1:0").await?;
                urls.push(format!("http://{}", listener.local_addr()?));
                links.spawn(forward(listener, server.clone()));
            }
            self.started += 1;
            let builder = Agent::builder("checkout")
                .url(urls.join(","))
                .token(&self.token)
                .environment("production");
            let agent = builder
                .instance(format!("i{}", self.started))
                .start()
                .await?;
            self.members.push(Member {
                partner: agent.dependency("partner"),
                links,
                _agent: agent,
            });
        }
        Ok(())
    }

    /// Stops the oldest agents without a word to the server, as a crash would.
    pub async fn kill(&mut self, agents: usize) {
        for mut member in self.members.drain(..agents) {
            member.links.shutdown().await;
        }
    }

    pub fn seconds(&self) -> f64 {
        self.began.elapsed().as_secs_f64()
    }

    /// The agent of rank n has a demand in proportion to 1/n, and the ranks move every 20 s.
    pub async fn run(&mut self, seconds: u64) {
        let until = Instant::now() + Duration::from_secs(seconds);
        let count = self.members.len();
        let all_weights: f64 = (1..=count).map(|rank| 1.0 / rank as f64).sum();
        let mut last = Instant::now();
        while last < until {
            sleep(Duration::from_millis(10)).await;
            let wanted = 2.0 * QUOTA * last.elapsed().as_secs_f64();
            last = Instant::now();
            let moves = (self.began.elapsed().as_secs() / MOVES_EVERY_SECONDS) as usize;
            for (index, member) in self.members.iter().enumerate() {
                let rank = 1 + (index + 7 * moves) % count;
                for _ in 0..(wanted / rank as f64 / all_weights + fastrand::f64()) as u32 {
                    if member
                        .partner
                        .call(|_| async { Ok::<_, ()>(()) })
                        .run()
                        .await
                        .is_ok()
                    {
                        self.allowed.push(self.began.elapsed().as_secs_f64());
                    }
                }
            }
        }
    }

    /// Returns the share of the quota that was used between two times.
    pub fn used(&self, from: f64, until: f64) -> f64 {
        let before = |time| self.allowed.partition_point(|at| *at < time);
        (before(until) - before(from)) as f64 / (until - from) / QUOTA
    }

    pub fn most_in_any_10_s(&self) -> f64 {
        self.allowed
            .iter()
            .map(|at| self.used(*at, at + 10.0))
            .fold(0.0, f64::max)
    }
}
