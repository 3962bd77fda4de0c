//! A TCP relay that a test can break or slow down.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy},
    net::{TcpListener, TcpStream},
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};

#[derive(Clone, PartialEq)]
enum Route {
    To(String),
    /// Connections stay open, and nothing passes.
    BlackHole,
    Cut,
}

pub struct Proxy {
    pub address: String,
    route: watch::Sender<Route>,
    delay_ms: Arc<AtomicU64>,
    _listening: JoinSet<()>,
}

impl Proxy {
    pub async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (route, routes) = watch::channel(Route::Cut);
        let delay_ms = Arc::new(AtomicU64::new(0));
        let shared_delay_ms = delay_ms.clone();
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, routes.clone(), shared_delay_ms.clone()));
            }
        });
        let proxy = Self {
            address,
            route,
            delay_ms,
            _listening: listening,
        };
        proxy.lead_to(target);
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn lead_to(&self, target: &str) {
        self.route
            .send_replace(Route::To(target.trim_start_matches("http://").into()));
    }

    /// Adds this much to every round trip from now on.
    pub fn delay(&self, delay: Duration) {
        self.delay_ms.store(delay.as_millis() as u64, SeqCst);
    }

    pub fn black_hole(&self) {
        self.route.send_replace(Route::BlackHole);
    }

    pub fn cut(&self) {
        self.route.send_replace(Route::Cut);
    }
}

async fn relay(
    mut client: TcpStream,
    mut routes: watch::Receiver<Route>,
    delay_ms: Arc<AtomicU64>,
) {
    let route = routes.borrow_and_update().clone();
    let mut server = match &route {
        Route::To(target) => TcpStream::connect(target).await.ok(),
        Route::BlackHole | Route::Cut => None,
    };
    if let Some(server) = &mut server {
        let _ = (client.set_nodelay(true), server.set_nodelay(true));
        tokio::select! {
            biased;
            _ = routes.changed() => {}
            _ = pass_both_ways(&mut client, server, &delay_ms) => return,
        }
    }
    let _ = routes.wait_for(|route| *route != Route::BlackHole).await;
}

/// Delays only what the client sends, and goes on reading meanwhile, as a long wire would.
async fn pass_both_ways(
    client: &mut TcpStream,
    server: &mut TcpStream,
    delay_ms: &AtomicU64,
) -> io::Result<()> {
    let (mut from_client, mut to_client) = client.split();
    let (mut from_server, mut to_server) = server.split();
    let (wire, mut arrivals) = mpsc::channel::<(Option<Instant>, Vec<u8>)>(16);
    let sending = async move {
        loop {
            let mut bytes = Vec::with_capacity(64 * 1024);
            if from_client.read_buf(&mut bytes).await? == 0 {
                return io::Result::Ok(());
            }
            let delay = Duration::from_millis(delay_ms.load(SeqCst));
            let due = (!delay.is_zero()).then(|| Instant::now() + delay);
            wire.send((due, bytes)).await.map_err(io::Error::other)?;
        }
    };
    let arriving = async {
        while let Some((due, bytes)) = arrivals.recv().await {
            if let Some(due) = due {
                sleep_until(due).await;
            }
            to_server.write_all(&bytes).await?;
        }
        to_server.shutdown().await
    };
    let answering = async {
        copy(&mut from_server, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(sending, arriving, answering).map(drop)
}
