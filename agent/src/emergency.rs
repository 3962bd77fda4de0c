//! Follows the emergency file. A missing file sets nothing; a broken one keeps its last good values.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use fusebox_shared::{emergency, limits::POLICY_BYTES};

use crate::{
    board::Positions,
    saved,
    state::{State, Topic},
};

const POLL: Duration = Duration::from_secs(1);

fn read(path: &Path) -> Result<Positions, String> {
    match saved::read_text(path, POLICY_BYTES) {
        Ok(text) => emergency::parse(&path.display().to_string(), &text)
            .map_err(|mistakes| mistakes.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Positions::new()),
        Err(error) => Err(format!("{}: {error}", path.display())),
    }
}

/// Reads the file once. Tells whether any switch moved.
pub fn load(state: &State, path: &Path) -> bool {
    let positions = read(path);
    let warning =
        positions.as_ref().err().map(|why| format!("The emergency file keeps its last good values: {why}"));
    state.warn(Topic::Emergency, warning);
    positions.is_ok_and(|positions| state.set_emergency(positions))
}

pub async fn follow(state: &Arc<State>, path: Option<PathBuf>, changed: impl Fn()) {
    let Some(path) = path else { return };
    loop {
        tokio::time::sleep(POLL).await;
        let (state, path) = (state.clone(), path.clone());
        if tokio::task::spawn_blocking(move || load(&state, &path)).await.unwrap_or(false) {
            changed();
        }
    }
}
