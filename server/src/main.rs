//! The `fusebox` binary: the control plane, its command line, the sidecar and the demo.

mod access;
mod alerts;
mod app;
mod audit;
mod backup;
mod capacity;
mod change;
mod commands;
mod conflicts;
mod delivery;
mod demo;
mod environments;
mod events;
mod handoff;
mod http;
mod jobs;
mod mirror;
mod notices;
mod overrides;
mod policies;
mod readiness;
mod replicas;
mod rollouts;
mod scrape;
mod serve;
mod services;
mod startup;
mod steward;
mod store;
mod store_watch;
mod telemetry;
mod upkeep;

/// The system's allocator took a seventh of the sidecar's time outside the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    commands::run()
}
