//! A real Envoy, with its own stats settings or with those that Istio gives its sidecars.

use std::{collections::HashMap, process::Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::{Child, Command};

use super::until;

/// Which statistics it keeps, and how it turns their names into labels.
#[derive(Clone, Copy, PartialEq)]
pub enum Stats {
    /// Envoy's defaults, which count no gRPC codes.
    Default,
    /// The defaults and `per_endpoint_stats`.
    PerEndpoint,
    /// Istio's tag rules and the `grpc_stats` filter. Each cluster's name ends with a semicolon.
    Istio,
    /// Earlier releases of Istio find the end of the name by its Kubernetes suffix.
    EarlierIstio,
}

/// A cluster's protocol, its name and the URL of its one host.
#[derive(Clone, Copy)]
pub enum Cluster<'a> {
    Http1(&'a str, &'a str),
    Http2(&'a str, &'a str),
    Tcp(&'a str, &'a str),
}

pub struct Envoy {
    /// It sends each request to the cluster that its `x-cluster` header names.
    pub url: String,
    pub metrics_url: String,
    /// The listeners' addresses. Each TCP cluster has one under its own name.
    pub listeners: HashMap<String, String>,
    _process: Child,
    _folder: TempDir,
}

impl Envoy {
    pub async fn start(stats: Stats, clusters: &[Cluster<'_>]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(
            folder.path().join("envoy.json"),
            configuration(stats, clusters).to_string(),
        )
        .unwrap();
        let process = Command::new("envoy")
            .args([
                "--config-path",
                "envoy.json",
                "--admin-address-path",
                "admin",
            ])
            .args([
                "--disable-hot-restart",
                "--concurrency",
                "1",
                "--log-level",
                "error",
            ])
            .current_dir(folder.path())
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .spawn()
            .expect("envoy is not on PATH");

        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let addresses = async || {
            let admin = std::fs::read_to_string(folder.path().join("admin")).ok()?;
            let answer = client
                .get(format!("http://{admin}/listeners"))
                .send()
                .await
                .ok()?;
            let mut listeners = HashMap::new();
            for line in answer.text().await.ok()?.lines() {
                let (name, address) = line.split_once("::")?;
                listeners.insert(name.to_owned(), address.to_owned());
            }
            listeners
                .contains_key("outbound")
                .then_some((admin, listeners))
        };
        let (admin, listeners) = until(addresses, Option::is_some).await.unwrap();
        Self {
            url: format!("http://{}", listeners["outbound"]),
            metrics_url: format!("http://{admin}/stats/prometheus"),
            listeners,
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

fn listener(name: &str, filter: Value) -> Value {
    json!({ "name": name, "address": loopback(0), "filter_chains": [{ "filters": [filter] }] })
}

fn configuration(stats: Stats, upstreams: &[Cluster<'_>]) -> Value {
    let mut clusters = Vec::new();
    let mut routes = Vec::new();
    let mut listeners = Vec::new();
    for upstream in upstreams {
        let (Cluster::Http1(name, url) | Cluster::Http2(name, url) | Cluster::Tcp(name, url)) =
            *upstream;
        let port = url.rsplit(':').next().unwrap().parse().unwrap();
        let endpoints =
            json!([{ "lb_endpoints": [{ "endpoint": { "address": loopback(port) } }] }]);
        let mut cluster = json!({
            "name": name,
            "load_assignment": { "cluster_name": name, "endpoints": endpoints },
            "track_cluster_stats": { "per_endpoint_stats": stats == Stats::PerEndpoint },
        });
        if stats == Stats::Istio {
            cluster["alt_stat_name"] = format!("{name};").into();
        }
        if let Cluster::Http2(..) = upstream {
            let options = "envoy.extensions.upstreams.http.v3.HttpProtocolOptions";
            cluster["typed_extension_protocol_options"][options] = json!({
                "@type": format!("type.googleapis.com/{options}"),
                "explicit_http_config": { "http2_protocol_options": {} },
            });
        }
        clusters.push(cluster);

        if let Cluster::Tcp(..) = upstream {
            let proxy = json!({ "stat_prefix": name, "cluster": name });
            listeners.push(listener(
                name,
                filter("tcp", "network.tcp_proxy.v3.TcpProxy", proxy),
            ));
        }
        let header = json!({ "name": "x-cluster", "string_match": { "exact": name } });
        routes.push(json!({ "match": { "prefix": "/", "headers": [header] }, "route": { "cluster": name } }));
    }

    let mut http_filters = vec![filter("router", "http.router.v3.Router", json!({}))];
    let mut stats_config = json!({});
    if let Some(cluster_name) = istios_cluster_name(stats) {
        let config = json!({ "stats_for_all_methods": false });
        http_filters.insert(
            0,
            filter("grpc_stats", "http.grpc_stats.v3.FilterConfig", config),
        );
        stats_config = json!({
            "use_all_default_tags": false,
            "stats_tags": [
                { "tag_name": "cluster_name", "regex": cluster_name },
                { "tag_name": "response_code", "regex": r"_rq(_(\d{3}))$" },
                { "tag_name": "response_code_class", "regex": r"_rq(_(\dxx))$" },
            ],
        });
    }
    let http = json!({
        "stat_prefix": "outbound",
        "route_config": { "virtual_hosts": [{ "name": "all", "domains": ["*"], "routes": routes }] },
        "http_filters": http_filters,
    });
    let http = filter(
        "http",
        "network.http_connection_manager.v3.HttpConnectionManager",
        http,
    );
    listeners.push(listener("outbound", http));
    json!({
        "admin": { "address": loopback(0) },
        "stats_config": stats_config,
        "static_resources": { "clusters": clusters, "listeners": listeners },
    })
}

fn istios_cluster_name(stats: Stats) -> Option<&'static str> {
    match stats {
        Stats::Default | Stats::PerEndpoint => None,
        Stats::Istio => Some(r"^cluster(\.(.+);)"),
        Stats::EarlierIstio => Some(r"^cluster\.((.+?(\..+?\.svc\.cluster\.local)?)\.)"),
    }
}
