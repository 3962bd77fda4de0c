//! `fusebox diff` of a folder of 1,000 policies, beside `fusebox lint` of the same folder.

use std::{
    fs,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use crate::{
    fleet::{Fleet, TOKEN, policy},
    stage::{Stage, medians},
};

const SERVICES: usize = 1000;

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let root = stage.folder.path();
    let fleet = Fleet::serve(&format!("sqlite://{}/diff.db", root.display()))?;
    let (same, changed) = (root.join("same"), root.join("changed"));
    for (folder, timeout) in [(&same, "timeout: 1s"), (&changed, "timeout: 900ms")] {
        fs::create_dir(folder)?;
        for name in (0..SERVICES).map(|number| format!("s{number}")) {
            fs::write(
                folder.join(format!("{name}.yaml")),
                policy(&name).replace("timeout: 1s", timeout),
            )?;
        }
    }
    let binary = std::env::var("FUSEBOX_BINARY")?;
    let seconds = |arguments: &[&str], folder: &Path, expected: &[i32]| {
        let mut command = Command::new(&binary);
        command
            .env_clear()
            .envs([("FUSEBOX_URL", &*fleet.url), ("FUSEBOX_TOKEN", TOKEN)]);
        let began = Instant::now();
        let status = command
            .args(arguments)
            .arg(folder)
            .stdout(Stdio::null())
            .status()
            .expect("fusebox runs");
        assert!(
            status.code().is_some_and(|code| expected.contains(&code)),
            "{arguments:?}: {status}"
        );
        began.elapsed().as_secs_f64()
    };
    seconds(&["apply", "--reason", "A benchmark"], &same, &[0]);

    let [lint, unchanged, all_changed] = medians(
        5,
        [
            &|| seconds(&["lint"], &same, &[0, 1]),
            &|| seconds(&["diff"], &same, &[0]),
            &|| seconds(&["diff"], &changed, &[1]),
        ],
    );
    println!("\n| 1,000 policies | Time | Ratio to lint |\n|---|--:|--:|");
    for (title, time) in [
        ("lint", lint),
        ("diff, with no change", unchanged),
        ("diff, with all changed", all_changed),
    ] {
        println!("| {title} | {time:.2} s | {:.1} |", time / lint);
    }
    Ok(())
}
