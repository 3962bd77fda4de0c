//! Starts the proxies that are compared. Each has one worker, and logs no requests.

use std::{
    net::TcpStream,
    path::Path,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, bail};
use serde_json::{Value, json};

use crate::stage::{Stage, held_port};

pub struct Listening {
    pub child: Child,
    pub port: u16,
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

pub fn start(command: impl FnOnce(u16) -> anyhow::Result<Command>) -> anyhow::Result<Listening> {
    let (_, port) = held_port()?;
    let mut command = command(port)?;
    let child = command
        .stdout(Stdio::null())
        .spawn()
        .with_context(|| format!("cannot run {command:?}"))?;
    let listening = Listening { child, port };
    for _ in 0..200 {
        if TcpStream::connect(("127.0.0.1", port)).is_ok() {
            return Ok(listening);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
    bail!("{command:?} never listened")
}

fn start_nginx(stage: &Stage, before: &str, location: &str) -> anyhow::Result<Listening> {
    start(|port| {
        let paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path .;"))
            .concat();
        let config = format!(
            "daemon off; master_process off; pid {port}.pid; events {{}}
             http {{ {paths} access_log off; keepalive_requests 1000000000; {before}
                     server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }} }}"
        );
        let path = stage.folder.path().join(format!("{port}.conf"));
        std::fs::write(&path, config)?;
        let mut command = Command::new("nginx");
        command
            .args(["-e", "stderr", "-p"])
            .arg(stage.folder.path())
            .arg("-c")
            .arg(path);
        Ok(command)
    })
}

pub fn nginx_upstream(stage: &Stage) -> anyhow::Result<Listening> {
    start_nginx(stage, "", &format!("return 200 '{}';", "x".repeat(256)))
}

pub fn nginx(stage: &Stage, upstream: u16) -> anyhow::Result<Listening> {
    let pool = format!(
        "upstream db {{ server 127.0.0.1:{upstream}; keepalive 64; keepalive_requests 1000000000; }}"
    );
    start_nginx(
        stage,
        &pool,
        "proxy_pass http://db; proxy_http_version 1.1; proxy_set_header Connection '';",
    )
}

pub fn extension(name: &str) -> String {
    format!("type.googleapis.com/envoy.extensions.{name}")
}

/// `filters` come before the router. `protocol` names the options of the upstream's version of HTTP.
pub fn envoy(
    stage: &Stage,
    upstream: u16,
    protocol: &str,
    mut filters: Vec<Value>,
) -> anyhow::Result<Listening> {
    let address =
        |port: u16| json!({ "socket_address": { "address": "127.0.0.1", "port_value": port } });
    filters.push(json!({ "name": "router", "typed_config": { "@type": extension("filters.http.router.v3.Router") } }));
    let route = json!({ "match": { "prefix": "/" }, "route": { "cluster": "db" } });
    let manager = json!({
        "@type": extension("filters.network.http_connection_manager.v3.HttpConnectionManager"),
        "stat_prefix": "outbound",
        "generate_request_id": false,
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": [route] }] },
        "http_filters": filters,
    });
    let cluster = json!({
        "name": "db",
        "load_assignment": {
            "cluster_name": "db",
            "endpoints": [{ "lb_endpoints": [{ "endpoint": { "address": address(upstream) } }] }],
        },
        "typed_extension_protocol_options": { "envoy.extensions.upstreams.http.v3.HttpProtocolOptions": {
            "@type": extension("upstreams.http.v3.HttpProtocolOptions"),
            "explicit_http_config": { protocol: {} },
        } },
    });
    start(|port| {
        let chain = json!({ "filters": [{ "name": "http", "typed_config": manager }] });
        let listener = json!({ "address": address(port), "filter_chains": [chain] });
        let config =
            json!({ "static_resources": { "listeners": [listener], "clusters": [cluster] } });
        let path = stage.folder.path().join("envoy.json");
        std::fs::write(&path, config.to_string())?;
        let mut command = Command::new("envoy");
        command.args([
            "--disable-hot-restart",
            "--concurrency",
            "1",
            "--log-level",
            "error",
        ]);
        command.arg("--config-path").arg(path);
        Ok(command)
    })
}

pub fn bare_sidecar_command(stage: &Stage, bootstrap: &Path) -> anyhow::Result<Command> {
    let mut command =
        Command::new(std::env::var("FUSEBOX_BINARY").context("run this with make bench")?);
    command.env_clear().env("FUSEBOX_LOG", "error");
    command.args(["sidecar", "--service", "bench", "--instance", "bench"]);
    command.args(["--url", &stage.server_url, "--token", "none"]);

    command.arg("--state-dir").arg(stage.folder.path());
    command.arg("--bootstrap").arg(bootstrap);
    Ok(command)
}

fn sidecar_command(stage: &Stage, dependency: &str, upstream: u16) -> anyhow::Result<Command> {
    let mut command = bare_sidecar_command(stage, &stage.bootstrap)?;
    command.arg(format!(
        "--upstream={dependency}=http://127.0.0.1:{upstream}"
    ));
    Ok(command)
}

/// Starts a sidecar whose port forwards every request to `dependency`.
pub fn sidecar(stage: &Stage, dependency: &str, upstream: u16) -> anyhow::Result<Listening> {
    start(|port| {
        let mut command = sidecar_command(stage, dependency, upstream)?;
        command.arg("--listen=127.0.0.1:0");
        command.arg(format!("--outbound=127.0.0.1:{port}={dependency}"));
        Ok(command)
    })
}

/// Starts a sidecar that has only its `--listen` port, which therefore gets all of its open files.
pub fn sidecar_with_one_port(
    stage: &Stage,
    dependency: &str,
    upstream: u16,
) -> anyhow::Result<Listening> {
    start(|port| {
        let mut command = sidecar_command(stage, dependency, upstream)?;
        command.arg(format!("--listen=127.0.0.1:{port}"));
        Ok(command)
    })
}
