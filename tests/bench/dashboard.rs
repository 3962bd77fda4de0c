//! The dashboard's queries beside `/livez`, its longest task in Chromium, and the size of history.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use fusebox_telemetry::{DAY, MINUTE};
use serde_json::json;

use crate::{
    chromium::Chromium,
    fleet::{DEPENDENCIES, Fleet},
    stage::{Stage, medians},
};

const SERVICES: usize = 500;
const OVERVIEW: &str = "/envs/production/services?limit=1000";
const PASSWORD: &str = "a long enough password";
/// Keeps the length of each task over 50 ms in `tasks`.
pub const WATCH_TASKS: &str = "window.tasks = [];
    new PerformanceObserver(list => tasks.push(...list.getEntries().map(it => it.duration))).observe({ type: 'longtask' })";

/// Until the whole answer has come, compressed as it is for a browser.
pub async fn millis(fleet: &Fleet, path: &str) -> anyhow::Result<f64> {
    let began = Instant::now();
    let answer = fleet
        .request(reqwest::Method::GET, path)
        .header("accept-encoding", "gzip")
        .send()
        .await?;
    answer.error_for_status()?.bytes().await?;
    Ok(began.elapsed().as_secs_f64() * 1000.0)
}

/// Adds a viewer if there is none.
pub async fn signed_in(fleet: &Fleet) -> anyhow::Result<Chromium> {
    let _ = fleet
        .post(
            "/users",
            &json!({ "name": "bench", "role": "viewer", "password": PASSWORD }),
        )
        .await;
    let tab = Chromium::start(None, 16).await?;
    tab.client.goto(&format!("{}/livez", fleet.url)).await?;
    let sign_in = "fetch('/api/v1/sign-in', { method: 'POST', body: JSON.stringify(arguments[0]) }).then(() => arguments[1]())";
    tab.client
        .execute_async(
            sign_in,
            vec![json!({ "name": "bench", "password": PASSWORD })],
        )
        .await?;
    Ok(tab)
}

/// The longest task in 30 s of updates, if any was over 50 ms.
async fn longest_task(fleet: &Fleet, query: &str, rows: usize) -> anyhow::Result<Option<f64>> {
    let tab = signed_in(fleet).await?;
    tab.client
        .goto(&format!("{}/envs/production{query}", fleet.url))
        .await?;
    tokio::time::sleep(Duration::from_secs(8)).await;
    tab.client.execute(WATCH_TASKS, Vec::new()).await?;
    tokio::time::sleep(Duration::from_secs(30)).await;
    let seen =
        "return [tasks, document.querySelectorAll('tbody tr').length, document.body.textContent]";
    let (tasks, shown, text): (Vec<f64>, usize, String) =
        serde_json::from_value(tab.client.execute(seen, Vec::new()).await?)?;
    ensure!(
        shown == rows && text.contains("500 healthy"),
        "the overview showed {shown} rows: {text:.300}"
    );
    Ok(tasks.into_iter().reduce(f64::max))
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let start = |name: &str, length| {
        stage.runtime.block_on(async {
            let mut fleet =
                Fleet::with_history(&stage.folder.path().join(name), SERVICES, length, 100.0)
                    .await?;
            fleet.report().await.map(|()| fleet)
        })
    };
    let (long, short) = (start("long.db", 30 * DAY)?, start("short.db", 15 * MINUTE)?);
    let time = |fleet, path: &str| {
        stage
            .runtime
            .block_on(millis(fleet, path))
            .expect("a query failed")
    };
    let charts = |query| {
        time(
            &long,
            &format!("/envs/production/services/s123/history?{query}"),
        )
    };
    let [livez, figures @ ..] = medians(
        101,
        [
            &|| time(&long, "/livez"),
            &|| time(&long, OVERVIEW),
            &|| time(&short, OVERVIEW),
            &|| charts("last=15m"),
            &|| charts("last=1d"),
            &|| charts("last=30d&dependency=d1"),
            &|| charts("last=30d"),
        ],
    );
    let names = [
        "The overview, with 30 days of history",
        "The overview, with 15 minutes of history",
        "15 minutes of charts, all dependencies",
        "1 day of charts, all dependencies",
        "30 days of charts, one dependency",
        "30 days of charts, all dependencies",
    ];
    let allowed = 10.0 * livez + 100.0;
    println!(
        "\n| A query | Time | Of {allowed:.0} ms, which is 10 × `/livez` + 100 ms |\n|---|--:|--:|"
    );
    for (name, ms) in names.iter().zip(figures) {
        println!("| {name} | {ms:.1} ms | {:.2} |", ms / allowed);
    }
    drop(short);

    stage.runtime.block_on(async {
        println!("\n| The overview in Chromium | Longest task |\n|---|--:|");
        for (name, query, rows) in [
            ("Healthy rows folded", "", 0),
            ("Unfolded, 50 to a page", "?all=1", 50),
        ] {
            let longest = longest_task(&long, query, rows).await?;
            println!(
                "| {name} | {} |",
                longest.map_or("under 50 ms".into(), |ms| format!("{ms:.0} ms"))
            );
        }
        Ok(())
    })
}

pub fn size(stage: &Stage) -> anyhow::Result<()> {
    const SERVICES: usize = 20;
    println!("\n| 90 days of history | For each dependency | Of 300 kB |\n|---|--:|--:|");
    for per_second in [1.0, 100.0, 10_000.0] {
        let file = stage.folder.path().join(format!("size-{per_second}.db"));
        drop(
            stage
                .runtime
                .block_on(Fleet::with_history(&file, SERVICES, 90 * DAY, per_second))?,
        );
        let bytes = file
            .with_extension("db.history")
            .metadata()
            .context("there is no history")?
            .len();
        let kilobytes = bytes as f64 / 1000.0 / (SERVICES * DEPENDENCIES) as f64;
        println!(
            "| {per_second}/s | {kilobytes:.0} kB | {:.2} |",
            kilobytes / 300.0
        );
    }
    Ok(())
}
