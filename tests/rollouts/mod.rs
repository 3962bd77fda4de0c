//! These tests change policies under real agents. This module has the steps that they share.

mod approval;
mod gates;
mod refusals;
mod stages;

use std::collections::BTreeMap;

use fusebox_api::{
    Applied, Effective, Instance, InstanceState, Measure, Observed, Review, RolledBack, Rollout,
    RolloutState::*, Verdict, VersionStatus, VersionSummary,
};
use reqwest::Method;
use serde_json::{Value, json};

use crate::rig::{Answer, Api, CHECKOUT, Loaded, Server, checkout_agent, until};

const STABLE: &str =
    "dependencies: { db: { timeout: 60s } }\nswitches: { orders: { kind: kill } }\n";

fn harmless(seconds: u32) -> String {
    STABLE.replace("60s", &format!("{seconds}s"))
}

pub async fn propose(api: &Api, blocks: &str, more: Value) -> Answer {
    let file = json!({ "name": "p.yaml", "text": format!("service: checkout\n{blocks}") });
    let mut body = json!({ "files": [file], "reason": "A test" });
    body.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    api.post("/envs/production/policies", body).await
}

/// With a bake so long that only a person moves it on.
async fn begin(api: &Api, blocks: &str) -> Applied {
    propose(api, blocks, json!({ "rollout": { "bake": "1d" } }))
        .await
        .read()
}

pub async fn rollout(server: &Server, version: u64) -> Rollout {
    server
        .admin
        .get(&format!("{CHECKOUT}/rollouts/{version}"))
        .await
        .read()
}

async fn step(api: &Api, version: u64, verb: &str) -> Answer {
    api.post(&format!("{CHECKOUT}/rollouts/{version}/{verb}"), json!({}))
        .await
}

async fn editor(server: &Server, name: &str) -> Api {
    server.admin.add_user(name, "editor").await;
    server.admin.signed_in(name).await
}

async fn roll_back(api: &Api, mut body: Value) -> Answer {
    body["reason"] = "A test".into();
    api.post(&format!("{CHECKOUT}/rollback"), body).await
}

/// The instances on each version, once all have the current revision.
pub async fn cohorts(server: &Server) -> BTreeMap<u64, Vec<String>> {
    let instances = async || {
        server
            .admin
            .list::<Instance>(&format!("{CHECKOUT}/instances"))
            .await
    };
    let mut cohorts = BTreeMap::<_, Vec<_>>::new();
    for instance in until(instances, |all| {
        all.iter()
            .all(|instance| instance.state == InstanceState::Current)
    })
    .await
    {
        cohorts
            .entry(instance.policy_version.unwrap())
            .or_default()
            .push(instance.name.to_string());
    }
    cohorts
}

async fn sizes(server: &Server) -> Vec<(u64, usize)> {
    cohorts(server)
        .await
        .into_iter()
        .map(|(version, names)| (version, names.len()))
        .collect()
}

async fn statuses(server: &Server) -> Vec<VersionStatus> {
    let versions = server
        .admin
        .list::<VersionSummary>(&format!("{CHECKOUT}/versions"))
        .await;
    versions
        .into_iter()
        .rev()
        .map(|version| version.fate)
        .collect()
}
