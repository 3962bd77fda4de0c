//! A real Envoy, configured as Istio configures its sidecars.

use std::process::Stdio;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::until;

/// How Istio names statistics and turns their names into labels.
#[derive(Clone, Copy, PartialEq)]
pub enum IstioTags {
    /// Current releases end each cluster's name with a semicolon.
    Delimited,
    /// Earlier releases find the end of the name by its Kubernetes suffix.
    BySuffix,
}

pub struct Envoy {
    /// It sends each request to the cluster that its `x-cluster` header names.
    pub url: String,
    pub metrics_url: String,
    _process: Child,
    _folder: TempDir,
}

impl Envoy {
    /// Each cluster is a name and the URL of its one host.
    pub async fn start(tags: IstioTags, clusters: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("envoy.json"), configuration(tags, clusters).to_string()).unwrap();
        let process = Command::new("envoy")
            .args(["--config-path", "envoy.json", "--admin-address-path", "admin"])
            .args(["--disable-hot-restart", "--concurrency", "1", "--log-level", "error"])
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("envoy is not on PATH");

        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let addresses = async || {
            let admin = std::fs::read_to_string(folder.path().join("admin")).ok()?;
            let answer = client.get(format!("http://{admin}/listeners")).send().await.ok()?;
            let listener = answer.text().await.ok()?.trim().strip_prefix("outbound::")?.to_owned();
            Some((admin, listener))
        };
        let (admin, listener) = until(addresses, Option::is_some).await.unwrap();
        Self {
            url: format!("http://{listener}"),
            metrics_url: format!("http://{admin}/stats/prometheus"),
            _process: process,
            _folder: folder,
        }
    }
}

fn loopback(port: u16) -> Value {
    json!({ "socket_address": { "address": "127.0.0.1", "port_value": port } })
}

fn filter(name: &str, config_type: &str, mut config: Value) -> Value {
    config["@type"] = format!("type.googleapis.com/envoy.extensions.filters.{config_type}").into();
    json!({ "name": name, "typed_config": config })
}

fn configuration(tags: IstioTags, upstreams: &[(&str, &str)]) -> Value {
    let mut clusters = Vec::new();
    let mut routes = Vec::new();
    for (name, url) in upstreams {
        let port = url.rsplit(':').next().unwrap().parse().unwrap();
        let endpoints = json!([{ "lb_endpoints": [{ "endpoint": { "address": loopback(port) } }] }]);
        let mut cluster =
            json!({ "name": name, "load_assignment": { "cluster_name": name, "endpoints": endpoints } });
        if tags == IstioTags::Delimited {
            cluster["alt_stat_name"] = format!("{name};").into();
        }
        clusters.push(cluster);
        let header = json!({ "name": "x-cluster", "string_match": { "exact": name } });
        routes.push(json!({ "match": { "prefix": "/", "headers": [header] }, "route": { "cluster": name } }));
    }

    let http = json!({
        "stat_prefix": "outbound",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": routes }] },
        "http_filters": [
            filter("grpc_stats", "http.grpc_stats.v3.FilterConfig", json!({ "stats_for_all_methods": false })),
            filter("router", "http.router.v3.Router", json!({})),
        ],
    });
    let http = filter("http", "network.http_connection_manager.v3.HttpConnectionManager", http);
    let cluster_name = match tags {
        IstioTags::Delimited => r"^cluster(\.(.+);)",
        IstioTags::BySuffix => r"^cluster\.((.+?(\..+?\.svc\.cluster\.local)?)\.)",
    };
    json!({
        "admin": { "address": loopback(0) },
        "stats_config": {
            "use_all_default_tags": false,
            "stats_tags": [
                { "tag_name": "cluster_name", "regex": cluster_name },
                { "tag_name": "response_code", "regex": r"_rq(_(\d{3}))$" },
                { "tag_name": "response_code_class", "regex": r"_rq(_(\dxx))$" },
            ],
        },
        "static_resources": {
            "clusters": clusters,
            "listeners": [{ "name": "outbound", "address": loopback(0), "filter_chains": [{ "filters": [http] }] }],
        },
    })
}
