//! Reads the names that meshes give to Envoy's clusters, and turns them into names that a policy
//! can use.

use std::collections::HashMap;

use fusebox_shared::policy::Policy;

/// Clusters that Istio, Consul, Kuma and Envoy Gateway add for their own control, telemetry and
/// admin.
const INTERNAL_CLUSTERS: &[&str] = &[
    "xds-grpc",
    "sds-grpc",
    "sds-files-grpc",
    "sds-external",
    "prometheus_stats",
    "envoy_metrics_service",
    "envoy_accesslog_service",
    "datadog_agent",
    "lightstep",
    "zipkin",
    "InboundPassthroughCluster",
    "InboundPassthroughClusterIpv4",
    "InboundPassthroughClusterIpv6",
    "main_internal",
    "connect_originate",
    "inner_connect_originate",
    "outer_connect_originate",
    "forward_inner_connect",
    "local_agent",
    "self_admin",
    "prometheus_backend",
    "kuma_envoy_admin",
    "kuma_readiness",
    "kuma_metrics_hijacker",
    "system_envoy_admin",
    "access_log_sink",
    "ads_cluster",
    "xds_cluster",
    "wasm_cluster",
];

/// The prefixes of Kuma's and Envoy Gateway's own clusters, whose names end in the name or number
/// of a telemetry backend.
const INTERNAL_PREFIXES: &[&str] = &["_kuma_", "otel_metric_sink_"];

/// The name under which calls to all the hosts that a mesh does not know are shown.
pub const OUTSIDE_MESH: &str = "outside-mesh";

/// Clusters that are ignored only under Istio. Elsewhere, a real dependency could have one of these
/// names.
const ISTIO_INTERNAL_CLUSTERS: &[&str] = &["agent", "encap", "local_cluster"];

/// Services in `istio-system` that proxies call, and applications do not.
const ISTIO_SYSTEM_SERVICES: &[&str] = &[
    "istiod",
    "istio-pilot",
    "istio-policy",
    "istio-telemetry",
    "jaeger-collector",
    "zipkin",
];

/// What a cluster is for.
#[derive(Debug, PartialEq, Eq)]
pub enum Role<'a> {
    Plumbing,
    /// The cluster leads to the service that the proxy runs beside.
    Inbound,
    /// The cluster leads to one port or subset of this host in a mesh.
    MeshHost(&'a str),
    /// The cluster takes the calls to every host that the mesh does not know, and is shown under
    /// this name.
    CatchAll(&'static str),
    /// Someone configured the cluster by hand, and chose its name.
    Plain,
}

pub fn role(cluster: &str, is_istios: bool) -> Role<'_> {
    if let Some(name) = catch_all(cluster) {
        return Role::CatchAll(name);
    }
    // Istio's names are `direction|port|subset|host`.
    let parts: Vec<&str> = cluster.split('|').collect();
    match parts[..] {
        ["inbound", _, _, "mgmtCluster"] => Role::Plumbing,
        // Consul calls the service beside the proxy `local_app`.
        ["inbound", _, _, _] | ["local_app"] => Role::Inbound,
        ["outbound" | "inbound-vip", _, _, host] if is_control_plane(host) => Role::Plumbing,
        ["outbound" | "inbound-vip", _, _, host] if !host.is_empty() => Role::MeshHost(host),
        _ if is_plumbing(cluster) || (is_istios && ISTIO_INTERNAL_CLUSTERS.contains(&cluster)) => {
            Role::Plumbing
        }
        _ => Role::Plain,
    }
}

/// Returns the name to show if this is one of Istio's or Consul's clusters for unknown hosts.
pub fn catch_all(cluster: &str) -> Option<&'static str> {
    match cluster {
        "PassthroughCluster" | "AllowAnyDynamicDNSCluster" | "original-destination" => {
            Some(OUTSIDE_MESH)
        }
        "BlackHoleCluster" => Some("blocked-by-mesh"),
        _ => None,
    }
}

fn is_plumbing(cluster: &str) -> bool {
    // Contour names a cluster's statistics `namespace_service_port`.
    let parts: Vec<&str> = cluster.split('_').collect();
    let is_contours =
        matches!(parts[..], [_, "contour" | "envoy-admin", port] if port.parse::<u16>().is_ok());
    is_contours
        || INTERNAL_CLUSTERS.contains(&cluster)
        || INTERNAL_PREFIXES
            .iter()
            .any(|prefix| cluster.starts_with(prefix))
}

pub fn is_control_plane(host: &str) -> bool {
    let Some((service, _)) = host.split_once(".istio-system.svc") else {
        return false;
    };
    ISTIO_SYSTEM_SERVICES.contains(&service) || service.starts_with("istiod-")
}

/// Removes the port from a host. For a call that leaves the mesh, Istio reports the `Host` header,
/// which may have a port.
pub fn without_port(host: &str) -> &str {
    match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    }
}

/// Normalises a name, so that names which look the same inside an Envoy metric's name compare
/// equal.
pub fn without_punctuation(name: &str) -> String {
    name.replace(['-', '_'], ".")
}

/// Shortens `stock.shop.svc.cluster.local` to `stock.shop`. Returns `None` for a host that is not a
/// Kubernetes service.
fn with_namespace(host: &str) -> Option<&str> {
    host.split_once(".svc.")
        .map(|(name, _)| name)
        .or_else(|| host.strip_suffix(".svc"))
}

fn service_name(host: &str) -> Option<&str> {
    with_namespace(host)?.split('.').next()
}

/// Chooses the name under which each of a target's mesh hosts is shown.
pub struct Namer<'a> {
    policy: Option<&'a Policy>,
    /// How many of the hosts have each service name.
    hosts_per_name: HashMap<&'a str, usize>,
}

impl<'a> Namer<'a> {
    pub fn new(hosts: impl Iterator<Item = &'a str>, policy: Option<&'a Policy>) -> Self {
        let mut hosts_per_name = HashMap::<&str, usize>::new();
        for name in hosts.filter_map(service_name) {
            *hosts_per_name.entry(name).or_default() += 1;
        }
        Self {
            policy,
            hosts_per_name,
        }
    }

    /// Returns the name of the policy's entry for the host, or else the host's shortest spelling
    /// that is not ambiguous.
    pub fn name(&self, host: &str) -> String {
        let mut spellings = vec![host];
        if let Some(name) = with_namespace(host) {
            spellings.extend([&host[..name.len() + ".svc".len()], name]);
        }
        spellings
            .extend(service_name(host).filter(|name| self.hosts_per_name.get(*name) == Some(&1)));

        let declared = spellings
            .iter()
            .find_map(|spelling| self.entry_for(spelling));
        declared
            .or(spellings.last().copied())
            .unwrap_or(host)
            .to_owned()
    }

    /// Finds the policy's entry with this name, or else the only entry that has it as its
    /// `service`.
    fn entry_for(&self, spelling: &str) -> Option<&'a str> {
        let dependencies = &self.policy?.dependencies;
        if let Some((name, _)) = dependencies.get_key_value(spelling) {
            return Some(name.as_str());
        }
        let mut entries = dependencies
            .iter()
            .filter(|(_, entry)| entry.service.as_str() == spelling);
        let (name, _) = entries.next()?;
        entries.next().is_none().then_some(name.as_str())
    }
}
