//! Starts each adaptive limiter as a proxy before the service, with its default settings.

use std::process::Command;

use anyhow::Context;
use serde_json::json;

use crate::{
    sidecar::proxies::{self, Listening, extension},
    stage::Stage,
};

pub fn fusebox(stage: &Stage, service: u16) -> anyhow::Result<Listening> {
    let routes =
        ["p1", "p2", "p3"].map(|name| json!({ "match": format!("/{name}"), "priority": name }));
    let mut snapshot: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&stage.bootstrap)?)?;
    snapshot["revision"] = json!({ "number": 2, "id": "adaptive" });
    snapshot["policy"]["document"]["inbound"] = json!({ "adaptive": true, "routes": routes });
    let bootstrap = stage.folder.path().join("adaptive.json");
    std::fs::write(&bootstrap, snapshot.to_string())?;
    proxies::start(|port| {
        let mut command = proxies::bare_sidecar_command(stage, &bootstrap)?;
        command.arg("--listen=127.0.0.1:0");
        command.arg(format!(
            "--inbound=127.0.0.1:{port}=http://127.0.0.1:{service}"
        ));
        Ok(command)
    })
}

/// `algorithm` is `gradient2` or `vegas`.
pub fn netflix(algorithm: &str, service: u16) -> anyhow::Result<Listening> {
    let libraries = std::env::var("FUSEBOX_JAVA_LIBRARIES").context("run this with make bench")?;
    proxies::start(|port| {
        let mut command = Command::new("java");
        command.args(["--class-path", &libraries]);
        command.arg(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/adaptive/LimitingProxy.java"
        ));
        command.args([algorithm, &port.to_string(), &service.to_string()]);
        Ok(command)
    })
}

/// The two intervals have no default, so they are those of the example in Envoy's documentation.
pub fn envoy(stage: &Stage, service: u16) -> anyhow::Result<Listening> {
    let filter = json!({ "name": "adaptive", "typed_config": {
        "@type": extension("filters.http.adaptive_concurrency.v3.AdaptiveConcurrency"),
        "gradient_controller_config": {
            "concurrency_limit_params": { "concurrency_update_interval": "0.1s" },
            "min_rtt_calc_params": { "interval": "60s" },
        },
    } });
    proxies::envoy(stage, service, "http_protocol_options", vec![filter])
}
