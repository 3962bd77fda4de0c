//! The time to diagnose 5,000 services that all report, beside `/livez`.
//!
//! The services form a tree in which each calls three others. Each leaf calls a database of its own.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::bail;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tokio::{task::JoinSet, time::sleep};

use crate::{
    dashboard::millis,
    fleet::Fleet,
    stage::{Stage, medians},
};

const SERVICES: usize = 5000;
const FIRST_LEAF: usize = (SERVICES + 1) / 3;
const INCIDENTS: &str = "/envs/production/incidents?limit=1000";

/// Returns the numbers of the services that a service calls.
fn callees(service: usize) -> std::ops::Range<usize> {
    3 * service + 1..SERVICES.min(3 * service + 4)
}

/// Whether a service leads to one of the first `broken` databases.
fn is_failing(service: usize, broken: usize) -> bool {
    if service >= FIRST_LEAF {
        return service < FIRST_LEAF + broken;
    }
    callees(service).any(|callee| is_failing(callee, broken))
}

/// Returns each of a service's dependencies, and whether it is failing.
fn dependencies(service: usize, broken: usize) -> Vec<(String, bool)> {
    if service >= FIRST_LEAF {
        return vec![(format!("db{service}"), is_failing(service, broken))];
    }
    let described =
        callees(service).map(|callee| (format!("s{callee}"), is_failing(callee, broken)));
    described.collect()
}

fn policy(service: usize) -> String {
    let mut text = format!(
        "service: s{service}\nswitches: {{ extras: {{ kind: brownout }} }}\ndependencies:\n"
    );
    for (name, _) in dependencies(service, 0) {
        text += &format!("  {name}: {{ timeout: 1s }}\n");
    }
    text
}

/// Reports 100 requests every 5 s, each of which calls every dependency.
async fn report(request: RequestBuilder, service: usize, broken: Arc<AtomicUsize>) {
    sleep(Duration::from_millis(service as u64)).await;
    let mut beats = tokio::time::interval(Duration::from_secs(5));
    let mut failed_requests = 0;
    let mut failed_calls = [0; 3];
    for beat in 1_u64.. {
        beats.tick().await;
        let (all, broken) = (beat * 100, broken.load(Relaxed));
        failed_requests += 100 * u64::from(is_failing(service, broken));
        let mut calls = json!({});
        for ((name, is_failing), failed) in dependencies(service, broken)
            .into_iter()
            .zip(&mut failed_calls)
        {
            *failed += 100 * u64::from(is_failing);
            let counts = json!({ "calls": all, "attempts": all, "successes": all - *failed, "server_errors": *failed });
            calls[name] = json!({ "counts": counts });
        }
        let served = json!({ "full": all - failed_requests, "failed": failed_requests });
        let status = json!({
            "boot": "b", "sequence": beat, "uptime_ms": beat * 5000, "agent_version": "0", "origin": "server",
            "dependencies": calls, "inbound": { "keyed": false, "served": served, "shed": {}, "slos": {} },
        });
        if let Some(request) = request.try_clone() {
            let _ = request.json(&status).send().await;
        }
    }
}

/// Waits until the server has diagnosed each broken database, and nothing else.
async fn await_incidents(fleet: &Fleet, broken: usize) -> anyhow::Result<()> {
    let is_database = |incident: &Value| {
        incident["root"]
            .as_str()
            .is_some_and(|root| root.starts_with("db"))
    };
    for _ in 0..6 {
        sleep(Duration::from_secs(15)).await;
        let page = fleet.get(INCIDENTS).await?;
        if page["items"]
            .as_array()
            .is_some_and(|all| all.len() == broken && all.iter().all(is_database))
        {
            return Ok(());
        }
    }
    bail!("the server did not find {broken} incidents")
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let fleet = Fleet::serve(&format!(
        "sqlite://{}/diagnosis.db",
        stage.folder.path().display()
    ))?;
    let text = Vec::from_iter((0..SERVICES).map(policy)).join("---\n");
    let apply =
        json!({ "files": [{ "name": "fleet.yaml", "text": text }], "reason": "A benchmark" });
    stage
        .runtime
        .block_on(fleet.post("/envs/production/policies", &apply))?;
    let broken = Arc::new(AtomicUsize::new(0));
    let mut agents = JoinSet::new();
    for service in 0..SERVICES {
        let path = format!("/envs/production/services/s{service}/instances/one/reports");
        let reporting = report(fleet.request(Method::POST, &path), service, broken.clone());
        agents.spawn_on(reporting, stage.runtime.handle());
    }

    println!(
        "\n| Failing databases | Failing services | Diagnosis | `/livez` | Of 50 ms |\n|--:|--:|--:|--:|--:|"
    );
    for databases in [0, 10, 1000] {
        broken.store(databases, Relaxed);
        stage.runtime.block_on(await_incidents(&fleet, databases))?;
        let time = |path| {
            stage
                .runtime
                .block_on(millis(&fleet, path))
                .expect("a query failed")
        };
        // A page of one incident takes the whole diagnosis, and little time to send.
        let [livez, diagnosis] = medians(
            101,
            [&|| time("/livez"), &|| {
                time("/envs/production/incidents?limit=1")
            }],
        );
        let failing = (0..SERVICES)
            .filter(|service| is_failing(*service, databases))
            .count();
        println!(
            "| {databases} | {failing} | {diagnosis:.1} ms | {livez:.1} ms | {:.2} |",
            diagnosis / 50.0
        );
    }
    Ok(())
}
