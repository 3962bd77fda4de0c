//! `fusebox inspect`: what a Prometheus exposition would contribute. It needs no server.

use std::{path::Path, time::Duration};

use fusebox_api::{BlindSpot, Bounds, Calls, Reporter};
use fusebox_cli::{Failure, Outcome, input, output};
use fusebox_control::scrape::fetch;
use fusebox_shared::{
    limits::SCRAPE_BYTES,
    text::{count, grouped},
};
use fusebox_telemetry::sources::{
    prometheus,
    prometheus::{Context, Exposition, Observed, ObservedDependency, Range},
};
use serde_json::{Value, json};

const PATIENCE: Duration = Duration::from_secs(10);

async fn read(place: &str) -> Outcome<Exposition> {
    let exposition = match fusebox_host::egress::parse_url(place) {
        Err(_) => prometheus::read(&input::bytes(Path::new(place), SCRAPE_BYTES)?),
        Ok(url) => {
            let fetched = async { fetch::fetch(&fetch::client(&url)?, &url, None, PATIENCE).await };
            let host = url.origin().ascii_serialization();
            let body =
                fetched.await.map_err(|(_, why)| Failure::Usage(format!("cannot read {host}. {why}")))?;
            prometheus::read(&body)
        }
    };
    exposition.map_err(|why| Failure::Usage(why.to_string()))
}

pub async fn run(place: &str, as_json: bool) -> Outcome {
    let exposition = read(place).await?;
    let url = fusebox_host::egress::parse_url(place).ok();
    let path = url.as_ref().map_or("", |url| url.path());
    let mut observed = exposition.observed(Context { policy: None, path });
    observed.keep_busiest(&Observed::default());
    if as_json { output::json(&json(&observed, &exposition)) } else { describe(&observed, &exposition) }
}

/// Attempts that got a real answer.
fn answered(dependency: &ObservedDependency) -> Option<u64> {
    Some(dependency.succeeded?.saturating_add(dependency.ignored.unwrap_or(0)))
}

/// In the same words as the dashboard.
fn failed_share(dependency: &ObservedDependency) -> String {
    let calls = Calls {
        reported_by: dependency.source.into(),
        seconds: 0.0,
        originals: dependency.originals,
        retries: dependency.retries.map(|Range { min, max }| Bounds { min, max }),
        hedges: None,
        answered: answered(dependency),
        failed: dependency.failures(),
        rejected: dependency.rejected,
        fallbacks: dependency.fallbacks,
        blind_spot: dependency.blind_spot,
    };
    calls.failed_share()
}

fn with_blind_spot(mut figures: Value, blind_spot: Option<BlindSpot>) -> Value {
    if let Some(spot) = blind_spot {
        figures["blind_spot"] = spot.as_str().into();
    }
    figures
}

fn json(observed: &Observed, exposition: &Exposition) -> Value {
    let dependency = |it: &ObservedDependency| {
        let figures = json!({
            "name": it.name,
            "reported_by": Reporter::from(it.source),
            "breaker": it.breaker.map(|breaker| breaker.word()),
            "originals": it.originals,
            "answered": answered(it),
            "failed": it.failures(),
            "retries": it.retries.map(|Range { min, max }| json!({ "min": min, "max": max })),
            "retries_skipped": it.retries_skipped,
            "fallbacks": it.fallbacks,
            "rejected": it.rejected,
            "hosts": it.hosts.map(|hosts| json!({ "ejected": hosts.ejected, "total": hosts.total })),
        });
        with_blind_spot(figures, it.blind_spot)
    };
    json!({
        "dependencies": Vec::from_iter(observed.dependencies.iter().map(dependency)),
        "inbound": observed.inbound.first().map(|it| with_blind_spot(json!({ "total": it.total, "failed": it.failed }), it.blind_spot)),
        "unreadable_lines": Vec::from_iter(exposition.unreadable.iter().map(|line| line.number)),
        "unreadable": exposition.unreadable_count,
        "dropped_names": observed.dropped_names,
    })
}

fn row(it: &ObservedDependency) -> [String; 9] {
    let known = |number: Option<u64>| number.map_or("–".into(), grouped);
    let hosts = it.hosts.map(|hosts| format!("{} of {} ejected", hosts.ejected, count(hosts.total, "host")));
    let retries = match it.retries {
        None => "–".into(),
        Some(Range { min, max: None }) => format!("at least {}", grouped(min)),
        Some(Range { min, max: Some(max) }) if min < max => format!("{} to {}", grouped(min), grouped(max)),
        Some(Range { min, .. }) => grouped(min),
    };
    [
        it.name.clone(),
        Reporter::from(it.source).title().into(),
        it.breaker.map(|breaker| breaker.word().replace('_', " ")).or(hosts).unwrap_or("–".into()),
        known(it.originals),
        failed_share(it),
        retries,
        known(it.retries_skipped),
        known(it.fallbacks),
        known(it.rejected),
    ]
}

fn describe(observed: &Observed, exposition: &Exposition) -> Outcome {
    if !observed.dependencies.is_empty() {
        let heads = [
            "DEPENDENCY",
            "SOURCE",
            "BREAKER",
            "ORIGINALS",
            "FAILED",
            "RETRIES",
            "SKIPPED",
            "FALLBACKS",
            "REJECTED",
        ];
        output::table(heads, observed.dependencies.iter().map(row))?;
        output::line("")?;
        output::line(
            "These are totals since the target started. A dash means that the source does not report it.",
        )?;
    }
    match observed.inbound.first() {
        Some(it) => {
            output::line(&format!("Inbound: {}, {} failed.", count(it.total, "request"), grouped(it.failed)))?
        }
        None if observed.dependencies.is_empty() && observed.is_proxy => {
            output::line("It is a proxy, and has no figures of any call or request.")?
        }
        None if observed.dependencies.is_empty() => {
            output::line("It has no metrics of Resilience4j, MicroProfile, Envoy, Istio or Spring.")?
        }
        None => {}
    }
    for dependency in &observed.dependencies {
        if let Some(spot) = dependency.blind_spot {
            output::line(&format!("More calls to {} may have failed. {}", dependency.name, spot.advice()))?;
        }
    }
    if let Some(spot) = observed.inbound.first().and_then(|inbound| inbound.blind_spot) {
        output::line(&format!("More inbound requests may have failed. {}", spot.advice()))?;
    }
    if observed.dropped_names > 0 {
        output::line(&format!("Past the limit of 500: {}.", count(observed.dropped_names, "name")))?;
    }
    if exposition.unreadable_count > 0 {
        output::line(&format!("{} could not be read:", count(exposition.unreadable_count, "line")))?;
    }
    exposition
        .unreadable
        .iter()
        .try_for_each(|line| output::line(&format!("  {}: {}", line.number, line.text)))
}
