//! A TCP relay that a test can break.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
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
    _listening: JoinSet<()>,
}

impl Proxy {
    pub async fn to(target: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (route, routes) = watch::channel(Route::Cut);
        let mut listening = JoinSet::new();
        listening.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, routes.clone()));
            }
        });
        let proxy = Self { address, route, _listening: listening };
        proxy.lead_to(target);
        proxy
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn lead_to(&self, target: &str) {
        self.route.send_replace(Route::To(target.trim_start_matches("http://").into()));
    }

    pub fn black_hole(&self) {
        self.route.send_replace(Route::BlackHole);
    }

    pub fn cut(&self) {
        self.route.send_replace(Route::Cut);
    }
}

async fn relay(mut client: TcpStream, mut routes: watch::Receiver<Route>) {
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
            _ = copy_bidirectional(&mut client, server) => return,
        }
    }
    let _ = routes.wait_for(|route| *route != Route::BlackHole).await;
}
