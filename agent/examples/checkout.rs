//! A service with one brownout and one kill switch.
//!
//! ```sh
//! export FUSEBOX_URL=http://127.0.0.1:7420
//! FUSEBOX_TOKEN=$(fusebox token create --role agent --service checkout) cargo run --example checkout
//! curl http://127.0.0.1:7421/basket/ada
//! ```

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
use fusebox_agent::Agent;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let agent = Agent::builder("checkout").start().await?;
    println!("Starting from: {:?}", agent.origin());

    let routes = Router::new().route("/basket/{user}", get(basket)).route("/orders", post(order));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:7421").await?;
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, routes.with_state(agent.clone())).with_graceful_shutdown(interrupted).await?;

    agent.sign_off().await;
    Ok(())
}

async fn basket(State(agent): State<Agent>, Path(user): Path<String>) -> &'static str {
    if agent.switch("recommendations").allows_for(&user) {
        "Tea. You may also like: biscuits.\n"
    } else {
        "Tea.\n"
    }
}

async fn order(State(agent): State<Agent>) -> (StatusCode, &'static str) {
    if agent.switch("new-orders").allows() {
        (StatusCode::CREATED, "Ordered.\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "Orders are paused.\n")
    }
}
