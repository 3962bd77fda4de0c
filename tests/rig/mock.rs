//! An HTTP server with the routes that a test gives it.

use axum::Router;
use tokio::{net::TcpListener, task::JoinSet};

pub struct Mock {
    pub url: String,
    _serving: JoinSet<std::io::Result<()>>,
}

impl Mock {
    pub async fn start(routes: Router) -> Self {
        let (listener, mut serving) = (
            TcpListener::bind("127.0.0.1:0").await.unwrap(),
            JoinSet::new(),
        );
        let url = format!("http://{}", listener.local_addr().unwrap());
        serving.spawn(axum::serve(listener, routes).into_future());
        Self {
            url,
            _serving: serving,
        }
    }
}
