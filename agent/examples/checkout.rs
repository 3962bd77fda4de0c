//! A service under `examples/shop.yaml`, with a switch of each kind, a guarded HTTP client and a
//! guarded call.
//!
//! ```sh
//! export FUSEBOX_URL=http://127.0.0.1:7420
//! FUSEBOX_TOKEN=$(fusebox token create --role agent --service checkout) cargo run --example checkout
//! curl http://127.0.0.1:7421/basket/ada
//! ```
//!
//! It is its own pricing service, so that it runs alone. Its recommendation model fails one call in
//! four.

use std::{io, sync::Arc};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::{get, post},
};
use fusebox_agent::{Agent, Class, Dependency, LastGood, Priority, SwitchState, http::Http};
use tower::{BoxError, Layer, ServiceExt};

const ADDRESS: &str = "127.0.0.1:7421";

struct Checkout {
    agent: Agent,
    pricing: Http<reqwest::Client>,
    model: Dependency,
    last_suggestions: LastGood<String, String>,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    // With no snapshot the agent cannot know whether the kill switch is thrown, so it assumes that
    // it is.
    let agent = Agent::builder("checkout")
        .default_state("new-orders", SwitchState::Killed)
        .start()
        .await?;
    println!(
        "Listening on {ADDRESS}, with values from: {:?}",
        agent.origin()
    );

    let pricing = agent.dependency("pricing");
    let client = reqwest::Client::builder()
        .no_proxy()
        .connector_layer(pricing.connect_layer())
        .build()?;
    let checkout = Checkout {
        agent: agent.clone(),
        pricing: pricing.http_layer().layer(client),
        model: agent.dependency("recommendations"),
        last_suggestions: LastGood::new(10_000),
    };
    let routes = Router::new()
        .route(
            "/basket/{user}",
            get(basket).layer(agent.inbound_layer().priority(|_| Priority::P2)),
        )
        .route("/orders", post(order).layer(agent.inbound_layer()))
        .route("/price", get("£3"))
        .route("/readyz", get(readiness))
        .with_state(Arc::new(checkout));

    let listener = tokio::net::TcpListener::bind(ADDRESS).await?;
    let interrupted = async { drop(tokio::signal::ctrl_c().await) };
    axum::serve(listener, routes)
        .with_graceful_shutdown(interrupted)
        .await?;
    agent.sign_off().await;
    Ok(())
}

async fn readiness(State(checkout): State<Arc<Checkout>>) -> StatusCode {
    if checkout.agent.is_ready() {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    }
}

async fn price(checkout: &Checkout) -> Result<String, BoxError> {
    let request = reqwest::Request::new(
        reqwest::Method::GET,
        format!("http://{ADDRESS}/price").parse()?,
    );
    Ok(checkout
        .pricing
        .clone()
        .oneshot(request)
        .await?
        .error_for_status()?
        .text()
        .await?)
}

async fn ask_the_model(user: &str) -> io::Result<String> {
    match fastrand::u8(..4) {
        0 => Err(io::ErrorKind::ConnectionReset.into()),
        _ => Ok(format!("biscuits, just for {user}")),
    }
}

async fn basket(
    State(checkout): State<Arc<Checkout>>,
    Path(user): Path<String>,
) -> Result<String, (StatusCode, String)> {
    let price = price(&checkout).await.map_err(|error| {
        (
            StatusCode::SERVICE_UNAVAILABLE,
            format!("No price: {error}\n"),
        )
    })?;
    let mut page = format!("Tea, {price}.\n");
    if checkout.agent.switch("recommendations").allows_for(&user) {
        let fallback = (checkout.last_suggestions.slot(user.clone()), || {
            "our best sellers".to_owned()
        });
        let call = checkout
            .model
            .call(|_| ask_the_model(&user))
            .classify(Class::of_io);
        if let Ok(answer) = call.run_or(fallback).await {
            let note = answer
                .degraded
                .map(|degraded| format!(" (degraded: {})", degraded.cause));
            page += &format!(
                "You may also like {}{}.\n",
                answer.value,
                note.unwrap_or_default()
            );
        }
    }
    Ok(page)
}

async fn order(State(checkout): State<Arc<Checkout>>) -> (StatusCode, &'static str) {
    if checkout.agent.switch("new-orders").allows() {
        (StatusCode::CREATED, "Ordered.\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "Orders are paused.\n")
    }
}
