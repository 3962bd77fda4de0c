//! `fusebox rehearse` simulates how policies would behave in an outage.
//!
//! This module gathers the inputs: the draft policies, the policies to compare them with, and with
//! `--live` the traffic that the server has observed. `fusebox-rehearsal` runs the simulation, and
//! `report` prints its results.

mod report;

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal, Write},
    path::PathBuf,
    slice,
};

use clap::Args;
use fusebox_api::CurrentPolicy;
use fusebox_authoring::lint::Observations;
use fusebox_rehearsal::{self as rehearsal, Rehearsal, Rehearsing, Scenario, SimulationInput};
use fusebox_shared::{
    Name,
    policy::{ParsedPolicy, Policy, PolicyFile},
    text::count,
};
use serde_json::json;

use crate::{
    client::{Client, Connection},
    failure::{Failure, Outcome},
    input, output,
};

/// The progress line is written again after this many simulated events.
const EVENTS_PER_UPDATE: u32 = 500_000;

#[derive(Args)]
pub struct Rehearse {
    /// The policy files of the services to simulate. Use - for standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Also simulate the policies in this file, and compare the results
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// Compare with the server's stable policies, and simulate the traffic that it has observed
    #[arg(long, conflicts_with = "against")]
    live: bool,
    /// Show one scenario in full: steady, latency, errors-10, errors-50, errors-100, recovery or
    /// spike [default: one line for each scenario]
    #[arg(long, value_name = "NAME")]
    scenario: Option<Scenario>,
    /// Change one of the assumptions that the command prints, such as rate=200/s or db/latency=5ms
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::key_value)]
    assume: Vec<(String, String)>,
}

impl Rehearse {
    pub async fn run(self, connection: Connection) -> Outcome {
        let documents = input::read_policies(&self.files)?;
        let client = if self.live {
            Some(Client::new(&connection)?)
        } else {
            None
        };
        let other_documents = match (&client, &self.against) {
            (Some(client), _) => Some(stable_policies(client).await?),
            (None, Some(file)) => Some(input::read_policies(slice::from_ref(file))?),
            (None, None) => None,
        };
        let against = other_documents.as_deref().map(policies);
        let assumptions: BTreeMap<String, String> = self.assume.into_iter().collect();

        let mut draft = policies(&documents);
        let mut entry = None;
        let mut observed = Observations::new();
        if let Some(client) = &client
            && let Some(live) = &against
        {
            // The files replace only their own services. The others keep their live policies.
            draft = rehearsal::over(&draft, live);
            let first_service = &documents[0].policy.service;
            entry = Some(first_service);
            let assumed_entry = assumptions
                .get("entry")
                .and_then(|name| name.trim().parse::<Name>().ok());
            observed = observed_traffic(
                client,
                live,
                assumed_entry.as_ref().unwrap_or(first_service),
            )
            .await?;
        }

        let scenarios = match &self.scenario {
            Some(scenario) => slice::from_ref(scenario),
            None => &Scenario::ALL[..],
        };
        let mut rehearsals = Vec::new();
        for &scenario in scenarios {
            let input = SimulationInput {
                draft: &draft,
                against: against.as_deref(),
                entry,
                observed: &observed,
                scenario,
                given: &assumptions,
            };
            rehearsals.push(simulate(input).map_err(Failure::Usage)?);
        }
        if connection.json {
            return output::json(&json!({ "rehearsals": rehearsals }));
        }
        report::print(&rehearsals, if self.live { "LIVE" } else { "AGAINST" })
    }
}

/// The server's stable policies, against which several services can be rehearsed in turn.
pub(super) struct Live(Vec<ParsedPolicy>);

impl Live {
    pub async fn fetch(client: &Client) -> Outcome<Self> {
        stable_policies(client).await.map(Self)
    }

    /// Returns each scenario's verdict on `documents` for requests that enter at `service`, or the
    /// reason why that cannot be rehearsed.
    pub async fn verdicts(
        &self,
        client: &Client,
        documents: &[ParsedPolicy],
        service: &Name,
    ) -> Outcome<Result<Vec<(&'static str, String)>, String>> {
        let live = policies(&self.0);
        let draft = rehearsal::over(&policies(documents), &live);
        let observed = observed_traffic(client, &live, service).await?;
        let verdict = |scenario: Scenario| {
            let input = SimulationInput {
                draft: &draft,
                against: Some(&live),
                entry: Some(service),
                observed: &observed,
                scenario,
                given: &BTreeMap::new(),
            };
            Ok((scenario.name(), simulate(input)?.verdict))
        };
        Ok(Scenario::ALL.into_iter().map(verdict).collect())
    }
}

/// Runs one rehearsal. A comparison can take many seconds, so a terminal is shown its progress.
fn simulate(input: SimulationInput<'_>) -> Result<Rehearsal, String> {
    let mut rehearsing = Rehearsing::new(input);
    let mut terminal = io::stderr();
    if terminal.is_terminal() {
        let scenario = input.scenario.name();
        let simulations = count(rehearsing.simulations() as u64, "simulation");
        let mut line = String::new();
        // An error ends this loop, and `finish` then returns it.
        while let Ok(done @ ..1.0) = rehearsing.advance(EVENTS_PER_UPDATE) {
            line = format!(
                "Rehearsing {scenario}: {:.0}% of {simulations}",
                100.0 * done
            );
            let _ = write!(terminal, "\r{line}");
        }
        let _ = write!(terminal, "\r{}\r", " ".repeat(line.len()));
    }
    rehearsing.finish()
}

fn policies(documents: &[ParsedPolicy]) -> Vec<&Policy> {
    documents.iter().map(|document| &document.policy).collect()
}

/// Fetches the stable policy of every service in the environment.
async fn stable_policies(client: &Client) -> Outcome<Vec<ParsedPolicy>> {
    let mut documents = Vec::new();
    for current in client
        .get_all::<CurrentPolicy>(&client.environment_path("/policies"))
        .await?
    {
        if let Some(stable) = current.stable {
            let file = PolicyFile {
                name: current.service.to_string(),
                text: stable.text,
            };
            documents.extend(input::parse_policies(&[file])?);
        }
    }
    Ok(documents)
}

/// Fetches the observed traffic of `entry`, and of every service that its calls reach.
async fn observed_traffic(
    client: &Client,
    live: &[&Policy],
    entry: &Name,
) -> Outcome<Observations> {
    let mut observed = Observations::new();
    for service in rehearsal::services_reached(live, entry) {
        let traffic = client
            .get(&client.service_path(&service, "/observed"))
            .await?;
        observed.insert(service, traffic);
    }
    Ok(observed)
}
