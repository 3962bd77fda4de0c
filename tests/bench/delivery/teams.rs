//! Delivery and the overview in a company of 5,000 services and 200 teams, with and without labels.
//!
//! Of its 9,000 agents, 2,000 belong to the service that is flipped. The rest are spread over the
//! other services, and keep reporting.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Context;
use serde_json::json;

use super::{
    agents::{Launcher, POLICY},
    crowd::{Crowd, median},
};
use crate::{fleet::Fleet, stage::Stage};

const SERVICES: usize = 5000;
const TEAMS: usize = 200;
const FLIPPED_AGENTS: usize = 2000;
const OTHER_AGENTS: usize = 7000;
const TURNS: usize = 3;
const REGIONS: [&str; 3] = ["eu", "us", "ap"];

struct Times {
    delivery: Duration,
    first_page: Duration,
    all_pages: Duration,
}

fn name(number: usize) -> String {
    if number == 0 {
        "shop".into()
    } else {
        format!("s{number}")
    }
}

async fn start_company(database: &Path) -> anyhow::Result<Fleet> {
    let fleet = Fleet::serve(&format!("sqlite://{}", database.display()))?;
    for team in 0..TEAMS {
        fleet
            .post("/teams", &json!({ "name": format!("t{team}") }))
            .await?;
    }
    let policy = |number| {
        let head = format!("service: {}\nteam: t{}", name(number), number % TEAMS);
        POLICY.replace("service: shop", &head)
    };
    let text = Vec::from_iter((0..SERVICES).map(policy)).join("\n---\n");
    let apply =
        json!({ "files": [{ "name": "fleet.yaml", "text": text }], "reason": "A benchmark" });
    fleet.post("/envs/production/policies", &apply).await?;
    Ok(fleet)
}

/// Returns the path of each page of the overview.
async fn pages(fleet: &Fleet) -> anyhow::Result<Vec<String>> {
    let first = "/envs/production/services?limit=1000";
    let mut paths = vec![first.to_owned()];
    while let Some(next) = fleet.get(paths.last().context("no page")?).await?["next"].as_str() {
        paths.push(format!("{first}&cursor={next}"));
    }
    Ok(paths)
}

async fn time_pages(fleet: &Fleet, paths: &[String]) -> anyhow::Result<Duration> {
    let mut times = Vec::new();
    for _ in 0..21 {
        let began = Instant::now();
        for path in paths {
            crate::dashboard::millis(fleet, path).await?;
        }
        times.push(began.elapsed());
    }
    Ok(median(times))
}

async fn measure(database: &Path, has_labels: bool) -> anyhow::Result<Times> {
    let fleet = start_company(database).await?;
    let launcher = Launcher::new(&fleet).await?;
    let labels = |number: usize| {
        has_labels.then(|| json!({ "cloud": "main", "region": REGIONS[number % 3] }))
    };
    let other = |number, tally| {
        launcher.agent(
            &name(1 + number % (SERVICES - 1)),
            number,
            labels(number),
            tally,
        )
    };
    let _others = Crowd::gather(fleet.id(), OTHER_AGENTS, other).await?;
    let flipped = |number, tally| launcher.agent("shop", number, labels(number), tally);
    let crowd = Crowd::gather(fleet.id(), FLIPPED_AGENTS, flipped).await?;

    // The selector matches every agent, so that both fleets deliver to as many.
    let selector = if has_labels {
        json!({ "cloud": "main" })
    } else {
        json!({})
    };
    let flip = async |number: u64| {
        launcher.flip(json!({ "percent": number, "where": selector, "for": "1h", "reason": "A benchmark" })).await
    };
    let delivery = crowd.measure(flip, async |_, _| Ok(())).await?.to_the_last;
    let pages = pages(&fleet).await?;
    Ok(Times {
        delivery,
        first_page: time_pages(&fleet, &pages[..1]).await?,
        all_pages: time_pages(&fleet, &pages).await?,
    })
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    super::allow_enough_files()?;
    let (mut plain, mut labelled) = (Vec::new(), Vec::new());
    for turn in 0..TURNS {
        for (has_labels, results) in [(false, &mut plain), (true, &mut labelled)] {
            let database = stage
                .folder
                .path()
                .join(format!("teams-{turn}-{has_labels}.db"));
            results.push(stage.runtime.block_on(measure(&database, has_labels))?);
        }
    }
    println!("\n| 5,000 services | With labels | Without | Ratio |\n|---|--:|--:|--:|");
    for (title, pick) in [
        (
            "A flip reaches 2,000 agents",
            (|times| times.delivery) as fn(&Times) -> Duration,
        ),
        ("The overview's first 1,000 services", |times| {
            times.first_page
        }),
        ("All five pages of the overview", |times| times.all_pages),
    ] {
        let [with, without] = [&labelled, &plain].map(|all| median(all.iter().map(pick).collect()));
        let ratio = with.div_duration_f64(without);
        println!(
            "| {title} | {} ms | {} ms | {ratio:.2} |",
            with.as_millis(),
            without.as_millis()
        );
    }
    Ok(())
}
