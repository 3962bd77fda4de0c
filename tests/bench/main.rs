//! Fusebox beside its peers, in one run. `docs/performance.md` has the method and the figures.
//!
//! To run only some parts, pass their names, which `main` lists.

mod adaptive;
mod calls;
mod chart;
#[path = "../browser/chromium.rs"]
mod chromium;
mod dashboard;
mod delivery;
mod diagnosis;
mod diff;
mod fleet;
#[path = "../rig/history.rs"]
mod history;
mod quota;
#[path = "../rig/quota_load.rs"]
mod quota_load;
mod rehearsal;
mod sidecar;
mod stage;
mod switch;

fn main() -> anyhow::Result<()> {
    if std::env::var_os(delivery::bare::VARIABLE).is_some() {
        return delivery::bare::serve();
    }
    if let Ok(orders) = std::env::var(delivery::relays::SECOND_CROWD) {
        return delivery::relays::run_second_crowd(&orders);
    }
    let named: Vec<_> = std::env::args()
        .skip(1)
        .filter(|argument| !argument.starts_with('-'))
        .collect();
    let stage = stage::Stage::new()?;
    for (name, run) in [
        ("calls", calls::run as fn(&_) -> _),
        ("switch", switch::run),
        ("sidecar", sidecar::run),
        ("adaptive", adaptive::run),
        ("quota", quota::run),
        ("dashboard", dashboard::run),
        ("diagnosis", diagnosis::run),
        ("rehearsal", rehearsal::run),
        ("delivery", delivery::run),
        ("teams", delivery::teams::run),
        ("relay", delivery::relays::run),
        ("diff", diff::run),
        ("size", dashboard::size),
    ] {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            run(&stage)?;
        }
    }
    Ok(())
}
