//! `fusebox rehearse`.

use std::{collections::BTreeMap, path::PathBuf, slice};

use clap::Args;
use fusebox_api::CurrentPolicy;
use fusebox_authoring::lint::Observations;
use fusebox_rehearsal as rehearsal;
use fusebox_rehearsal::{Assumption, Rehearsal, Rehearsing, Scenario, Script, Series};
use fusebox_shared::{
    Name,
    policy::{Policy, PolicyFile, Written},
    text::{figure, share},
};
use serde_json::json;

use crate::{
    Failure, Outcome,
    client::{Client, Connection},
    input, output,
};

/// Rows of the table over time.
const STRETCHES: usize = 12;

#[derive(Args)]
pub struct Rehearse {
    /// The policies of a call graph; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Policies to compare them with
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Compare with the server's live versions, and start from their traffic
    #[arg(long, conflicts_with = "against")]
    live: bool,
    /// steady, latency, errors-10, errors-50, errors-100, recovery or spike [default: each, in short]
    #[arg(long, value_name = "NAME")]
    scenario: Option<Scenario>,
    /// Change one of the assumptions that it prints, such as rate=200/s or db/latency=5ms
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::pair)]
    assume: Vec<(String, String)>,
}

fn policies(documents: &[Written]) -> Vec<&Policy> {
    documents.iter().map(|written| &written.policy).collect()
}

async fn live(client: &Client) -> Outcome<Vec<Written>> {
    let all = client.all::<CurrentPolicy>(&client.in_environment("/policies")).await?;
    let files = all
        .into_iter()
        .filter_map(|it| Some(PolicyFile { name: it.service.to_string(), text: it.stable?.text }));
    let documents =
        files.map(|file| input::documents(slice::from_ref(&file))).collect::<Outcome<Vec<_>>>()?;
    Ok(documents.concat())
}

impl Rehearse {
    pub async fn run(self, connection: Connection) -> Outcome {
        let (as_json, (_, documents)) = (connection.json, input::policies(&self.files)?);
        let client = self.live.then(|| Client::new(connection)).transpose()?;
        let others = match (&client, &self.against) {
            (Some(client), _) => Some(live(client).await?),
            (None, Some(file)) => Some(input::policies(slice::from_ref(file))?.1),
            (None, None) => None,
        };
        let (mut draft, against) = (policies(&documents), others.as_deref().map(policies));
        let (given, mut observed) = (BTreeMap::from_iter(self.assume), Observations::new());
        let entry = client.is_some().then(|| &documents[0].policy.service);
        if let Some(((client, live), entry)) = client.zip(against.as_ref()).zip(entry) {
            draft = rehearsal::over(&draft, live);
            let chosen = given.get("entry").and_then(|name| name.trim().parse::<Name>().ok());
            for service in rehearsal::services_reached(live, chosen.as_ref().unwrap_or(entry)) {
                observed
                    .insert(service.clone(), client.get(&client.in_service(&service, "/observed")).await?);
            }
        }
        let rehearse = |scenario| {
            let (draft, against) = (&draft[..], against.as_deref());
            Rehearsing::new(Script { draft, against, entry, observed: &observed, scenario, given: &given })
                .finish()
        };
        let scenarios = self.scenario.map_or(Scenario::ALL.to_vec(), |only| vec![only]);
        let all =
            scenarios.into_iter().map(rehearse).collect::<Result<Vec<_>, _>>().map_err(Failure::Usage)?;
        if as_json {
            return output::json(&json!({ "rehearsals": all }));
        }
        let other = if self.live { "LIVE" } else { "AGAINST" };
        match &all[..] {
            [only] => in_full(only, other)?,
            all => all
                .iter()
                .try_for_each(|it| output::line(&format!("{:<11} {}", it.scenario.name(), it.verdict)))?,
        }
        assumptions(&all)
    }
}

fn in_full(it: &Rehearsal, other: &str) -> Outcome {
    [&it.story, &it.verdict, ""].into_iter().try_for_each(output::line)?;
    let rows = it.rows().into_iter();
    match it.against {
        Some(_) => output::table(
            ["IN THE TROUBLE", "DRAFT", other],
            rows.map(|it| [it.label, it.draft, it.against.unwrap_or_default()]),
        ),
        None => output::table(["IN THE TROUBLE", "DRAFT"], rows.map(|it| [it.label, it.draft])),
    }?;
    for (name, outcome) in [("DRAFT", Some(&it.draft)), (other, it.against.as_ref())] {
        outcome.map(|outcome| over_time(name, &outcome.series)).transpose()?;
    }
    Ok(())
}

fn over_time(name: &str, series: &Series) -> Outcome {
    let (seconds, width) = (series.requests.len(), series.requests.len().div_ceil(STRETCHES));
    let row = |from: usize| {
        let stretch = from..seconds.min(from + width);
        let sum = |counts: &[u64]| counts[stretch.clone()].iter().sum::<u64>();
        let rate = |counts: &[u64]| figure(sum(counts) as f64 / stretch.len() as f64);
        let slowest = series.p99_ms[stretch.clone()].iter().flatten().copied().reduce(f64::max);
        let open = series.breakers_open.iter().filter_map(|(call, open)| {
            let mean = open[stretch.clone()].iter().sum::<f64>() / stretch.len() as f64;
            (mean > 0.0).then(|| format!("{call} {}", share((mean * 1e4).ceil() as u64, 10_000)))
        });
        [
            format!("{from} to {} s", stretch.end),
            rate(&series.requests),
            rate(&series.useful),
            rate(&series.load),
            slowest.map_or("–".into(), |ms| format!("{} ms", figure(ms))),
            Vec::from_iter(open).join(", "),
        ]
    };
    output::line("")?;
    output::table(
        [name, "ASKED/S", "USEFUL/S", "LOAD/S", "WORST P99", "BREAKERS OPEN"],
        (0..seconds).step_by(width).map(row),
    )
}

fn assumptions(all: &[Rehearsal]) -> Outcome {
    let mut shown = Vec::<&Assumption>::new();
    for it in all.iter().flat_map(|it| &it.assumptions) {
        if shown.iter().all(|other| other.key != it.key) {
            shown.push(it);
        }
    }
    shown.sort_by_key(|it| it.key.contains('/'));
    let row =
        |it: &Assumption| [format!("{}={}", it.key, it.value), it.basis.word().into(), it.about.clone()];
    output::line("")?;
    output::table(["--assume", "BASIS", "MEANING"], shown.into_iter().map(row))?;
    all[0].left_out.iter().try_for_each(|note| output::line(&format!("Left out: {note}")))
}
