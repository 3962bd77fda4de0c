//! Measures how fast the dashboard's Rehearse tab simulates the demo's call graph, and how much
//! memory it uses.

use std::time::Duration;

use anyhow::ensure;
use serde_json::json;

use crate::{
    dashboard::{WATCH_TASKS, signed_in},
    fleet::Fleet,
    stage::Stage,
};

const SHOP: &str = include_str!("../../server/src/demo/shop.yaml");

/// This script presses a scenario's button. It returns the milliseconds until the verdict is drawn,
/// the browser's tasks that took over 50 ms, the size of the WASM module's memory, which never
/// shrinks, and the page's text.
const PRESS: &str = "const [label, done] = arguments, found = document.querySelector('.found');
    const began = performance.now();
    new MutationObserver(async (_, observer) => {
        if (found.ariaBusy == 'true') return;
        observer.disconnect();
        await new Promise(requestAnimationFrame);
        const took = performance.now() - began;
        const module = await import(document.querySelector('meta[name=checker]').content + '.js');
        setTimeout(async () => done([took, tasks, (await module.default()).memory.buffer.byteLength, found.innerText]), 200);
    }).observe(found, { attributeFilter: ['aria-busy'] });
    [...document.querySelectorAll('.scenarios button')].find(button => button.innerText == label).click()";

async fn measure(fleet: &Fleet) -> anyhow::Result<()> {
    let files =
        json!({ "files": [{ "name": "shop.yaml", "text": SHOP }], "reason": "A benchmark" });
    fleet.post("/envs/production/policies", &files).await?;
    let tab = signed_in(fleet).await?;
    println!(
        "\n| At 1,000 requests a second | Takes | Times real time | Longest task | Memory |\n|---|--:|--:|--:|--:|"
    );
    for (minutes, label) in [
        (5, "Steady load"),
        (5, "50% errors"),
        (5, "Outage and recovery"),
        (25, "Outage and recovery"),
    ] {
        let after = 60 * minutes - 60;
        let query = format!(
            "view=rehearse&scenario=errors-10&assume.rate=250/s&assume.storefront/instances=4&assume.target=pricing&assume.after={after}s"
        );
        let mut rounds = Vec::new();
        for _ in 0..3 {
            tab.client
                .goto(&format!(
                    "{}/envs/production/services/storefront/edit?{query}",
                    fleet.url
                ))
                .await?;
            let verdict = fantoccini::Locator::Css(".found[aria-busy=false] .verdict");
            tab.client
                .wait()
                .at_most(Duration::from_secs(120))
                .for_element(verdict)
                .await?;
            tab.client.execute(WATCH_TASKS, Vec::new()).await?;
            let (ms, tasks, bytes, words): (f64, Vec<f64>, f64, String) =
                serde_json::from_value(tab.client.execute_async(PRESS, vec![label.into()]).await?)?;
            ensure!(
                words.contains("1,000 requests a second reach storefront"),
                "the page said {words:.300}"
            );
            rounds.push((ms, tasks.into_iter().reduce(f64::max), bytes));
        }
        rounds.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (ms, longest, bytes) = rounds[1];
        let (times, longest) = (
            f64::from(minutes) * 60_000.0 / ms,
            longest.map_or("under 50 ms".into(), |ms| format!("{ms:.0} ms")),
        );
        println!(
            "| {label}, {minutes} min | {:.1} s | {times:.0}× | {longest} | {:.1} MB |",
            ms / 1000.0,
            bytes / 1e6
        );
    }
    Ok(())
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let fleet = Fleet::serve(&format!(
        "sqlite://{}/rehearsal.db",
        stage.folder.path().display()
    ))?;
    stage.runtime.block_on(measure(&fleet))
}
