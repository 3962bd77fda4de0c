//! The `fusebox` binary: the control plane, its command line and the demo.

mod access;
mod app;
mod audit;
mod change;
mod cli;
mod delivery;
mod demo;
mod environments;
mod events;
mod http;
mod overrides;
mod policies;
mod secret;
mod serve;
mod services;
mod store;
mod upkeep;

#[tokio::main]
async fn main() -> std::process::ExitCode {
    cli::run().await
}
