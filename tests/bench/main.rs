//! Fusebox beside its peers, in one run. `docs/performance.md` has the method and the figures.
//!
//! Name `calls`, `switch`, `sidecar`, `dashboard`, `diagnosis`, `rehearsal`, `delivery`, `teams` or
//! `size` to run only that part.

mod calls;
#[path = "../browser/chromium.rs"]
mod chromium;
mod dashboard;
mod delivery;
mod diagnosis;
mod fleet;
#[path = "../rig/history.rs"]
mod history;
mod rehearsal;
mod sidecar;
mod stage;
mod switch;

fn main() -> anyhow::Result<()> {
    if std::env::var_os(delivery::bare::VARIABLE).is_some() {
        return delivery::bare::serve();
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
        ("dashboard", dashboard::run),
        ("diagnosis", diagnosis::run),
        ("rehearsal", rehearsal::run),
        ("delivery", delivery::run),
        ("teams", delivery::teams::run),
        ("size", dashboard::size),
    ] {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            run(&stage)?;
        }
    }
    Ok(())
}
