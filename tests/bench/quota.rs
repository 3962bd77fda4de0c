//! Measures how closely 50 real agents keep to a quota, while their demand moves and some of them
//! join and die.

use anyhow::Context;
use serde_json::json;

use crate::{
    chart::{self, Panel},
    fleet::Fleet,
    quota_load::{QUOTA, QUOTA_POLICY, QuotaLoad},
    stage::Stage,
};

async fn measure(server: &Fleet) -> anyhow::Result<QuotaLoad> {
    let file = json!({ "name": "quota.yaml", "text": QUOTA_POLICY });
    server
        .post(
            "/envs/production/policies",
            &json!({ "files": [file], "reason": "A benchmark" }),
        )
        .await?;
    let new = json!({ "name": "agents", "role": "agent", "environment": "production" });
    let request = server.request(reqwest::Method::POST, "/tokens").json(&new);
    let created: serde_json::Value = request.send().await?.error_for_status()?.json().await?;
    let token = created["secret"].as_str().context("no token was made")?;
    let mut load = QuotaLoad::start(&[&server.url], token, 50).await?;
    load.run(30).await;
    load.join(5).await?;
    load.run(20).await;
    load.kill(5).await;
    load.run(50).await;
    Ok(load)
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let server = Fleet::serve(&format!(
        "sqlite://{}",
        stage.folder.path().join("quota.db").display()
    ))?;
    let load = stage.runtime.block_on(measure(&server))?;
    println!(
        "\n| Most of the quota in any 10 s | Used in all |\n|--:|--:|\n| {:.1}% | {:.1}% |",
        100.0 * load.most_in_any_10_s(),
        100.0 * load.used(0.0, load.seconds()),
    );
    let seconds = (0..load.seconds() as u32).map(f64::from);
    let allowed: Vec<f64> = seconds
        .map(|second| QUOTA * load.used(second, second + 1.0))
        .collect();
    let lines = vec![("Quota", vec![QUOTA; allowed.len()]), ("Allowed", allowed)];
    let panel = Panel {
        title: "Calls each second, from 50 agents that want 2,000",
        top: 1.5 * QUOTA,
        lines,
    };
    chart::draw(
        "quota",
        "Demand moves every 20. Five agents join at 30, and five die at 50.",
        &[panel],
    )
}
