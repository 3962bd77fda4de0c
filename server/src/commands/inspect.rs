//! Runs `fusebox inspect`, which shows what Fusebox would read from a service's Prometheus metrics.
//!
//! People use it to check a scrape target before they add it. It needs no server.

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

const FETCH_TIMEOUT: Duration = Duration::from_secs(10);

async fn read(source: &str) -> Outcome<Exposition> {
    let exposition = match fusebox_host::egress::parse_url(source) {
        Err(_) => prometheus::read(&input::bytes(Path::new(source), SCRAPE_BYTES)?),
        Ok(url) => {
            let fetched =
                async { fetch::fetch(&fetch::client(&url)?, &url, None, FETCH_TIMEOUT).await };
            let host = url.origin().ascii_serialization();
            let body = fetched
                .await
                .map_err(|(_, why)| Failure::Usage(format!("cannot read {host}. {why}")))?;
            prometheus::read(&body)
        }
    };
    exposition.map_err(|why| Failure::Usage(why.to_string()))
}

pub async fn run(source: &str, as_json: bool) -> Outcome {
    let exposition = read(source).await?;
    let url = fusebox_host::egress::parse_url(source).ok();
    let path = url.as_ref().map_or("", |url| url.path());
    let mut observed = exposition.observed(Context { policy: None, path });
    observed.keep_busiest(&Observed::default());
    if as_json {
        output::json(&json(&observed, &exposition))
    } else {
        describe(&observed, &exposition)
    }
}

/// Counts the attempts that succeeded or that ended in a business error.
fn answered(dependency: &ObservedDependency) -> Option<u64> {
    Some(
        dependency
            .succeeded?
            .saturating_add(dependency.ignored.unwrap_or(0)),
    )
}

/// Describes the share of failed calls in the same words as the dashboard.
fn failed_share(dependency: &ObservedDependency) -> String {
    let calls = Calls {
        reported_by: dependency.source.into(),
        seconds: 0.0,
        originals: dependency.originals,
        retries: dependency
            .retries
            .map(|Range { min, max }| Bounds { min, max }),
        hedges: None,
        answered: answered(dependency),
        failed: dependency.failures(),
        rejected: dependency.rejected,
        fallbacks: dependency.fallbacks,
        streams: 0,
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
    let dependency_json = |dependency: &ObservedDependency| {
        let figures = json!({
            "name": dependency.name,
            "reported_by": Reporter::from(dependency.source),
            "breaker": dependency.breaker.map(|breaker| breaker.word()),
            "originals": dependency.originals,
            "answered": answered(dependency),
            "failed": dependency.failures(),
            "retries": dependency.retries.map(|Range { min, max }| json!({ "min": min, "max": max })),
            "retries_skipped": dependency.retries_skipped,
            "fallbacks": dependency.fallbacks,
            "rejected": dependency.rejected,
            "hosts": dependency.hosts.map(|hosts| json!({ "ejected": hosts.ejected, "total": hosts.total })),
        });
        with_blind_spot(figures, dependency.blind_spot)
    };
    let inbound = observed.inbound.first().map(|inbound| {
        with_blind_spot(
            json!({ "total": inbound.total, "failed": inbound.failed }),
            inbound.blind_spot,
        )
    });
    json!({
        "dependencies": observed.dependencies.iter().map(dependency_json).collect::<Vec<_>>(),
        "inbound": inbound,
        "unreadable_lines": exposition.unreadable.iter().map(|line| line.number).collect::<Vec<_>>(),
        "unreadable": exposition.unreadable_count,
        "dropped_names": observed.dropped_names,
    })
}

fn row(dependency: &ObservedDependency) -> [String; 9] {
    let known = |number: Option<u64>| number.map_or("–".into(), grouped);
    let hosts = dependency.hosts.map(|hosts| {
        format!(
            "{} of {} ejected",
            hosts.ejected,
            count(hosts.total, "host")
        )
    });
    let retries = match dependency.retries {
        None => "–".into(),
        Some(Range { min, max: None }) => format!("at least {}", grouped(min)),
        Some(Range {
            min,
            max: Some(max),
        }) if min < max => format!("{} to {}", grouped(min), grouped(max)),
        Some(Range { min, .. }) => grouped(min),
    };
    [
        dependency.name.clone(),
        Reporter::from(dependency.source).title().into(),
        dependency
            .breaker
            .map(|breaker| breaker.word().replace('_', " "))
            .or(hosts)
            .unwrap_or("–".into()),
        known(dependency.originals),
        failed_share(dependency),
        retries,
        known(dependency.retries_skipped),
        known(dependency.fallbacks),
        known(dependency.rejected),
    ]
}

fn describe(observed: &Observed, exposition: &Exposition) -> Outcome {
    if !observed.dependencies.is_empty() {
        let headings = [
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
        output::table(headings, observed.dependencies.iter().map(row))?;
        output::line("")?;
        output::line(
            "These are totals since the target started. A dash means that the source does not report it.",
        )?;
    }
    match observed.inbound.first() {
        Some(inbound) => output::line(&format!(
            "Inbound: {}, {} failed.",
            count(inbound.total, "request"),
            grouped(inbound.failed)
        ))?,
        None if observed.dependencies.is_empty() && observed.is_proxy => {
            output::line("It is a proxy, and has no figures of any call or request.")?
        }
        None if observed.dependencies.is_empty() => {
            output::line(fusebox_api::NO_SUPPORTED_METRICS)?
        }
        None => {}
    }
    for dependency in &observed.dependencies {
        if let Some(spot) = dependency.blind_spot {
            output::line(&format!(
                "More calls to {} may have failed. {}",
                dependency.name,
                spot.advice()
            ))?;
        }
    }
    if let Some(spot) = observed
        .inbound
        .first()
        .and_then(|inbound| inbound.blind_spot)
    {
        output::line(&format!(
            "More inbound requests may have failed. {}",
            spot.advice()
        ))?;
    }
    if observed.dropped_names > 0 {
        output::line(&format!(
            "Past the limit of 500: {}.",
            count(observed.dropped_names, "name")
        ))?;
    }
    if exposition.unreadable_count > 0 {
        output::line(&format!(
            "{} could not be read:",
            count(exposition.unreadable_count, "line")
        ))?;
    }
    for line in &exposition.unreadable {
        output::line(&format!("  {}: {}", line.number, line.text))?;
    }
    Ok(())
}
