//! Fusebox beside its peers, in one run. `docs/performance.md` has the method and the figures.
//!
//! Name `calls`, `switch` or `sidecar` to run only that part.

mod calls;
mod sidecar;
mod stage;
mod switch;

fn main() -> anyhow::Result<()> {
    let named: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let stage = stage::Stage::new()?;
    for (name, run) in
        [("calls", calls::run as fn(&_) -> _), ("switch", switch::run), ("sidecar", sidecar::run)]
    {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            run(&stage)?;
        }
    }
    Ok(())
}
