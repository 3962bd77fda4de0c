//! Combines one proxy's two kinds of metric: Envoy's cluster statistics and Istio's standard
//! metrics.
//!
//! In a mesh, all ports and subsets of a host are one dependency. If both kinds of metric cover a
//! host, its calls and their outcomes come from Istio's metrics, which include gRPC errors. Its
//! retries and ejections come from Envoy's.

use std::collections::{BTreeMap, HashMap, btree_map::Entry};

use fusebox_api::BlindSpot;
use fusebox_shared::policy::Policy;

use super::{
    Exposition, ObservedDependency, ObservedInbound, Range, envoy, istio, mesh_names,
    mesh_names::{Namer, OUTSIDE_MESH, Role, without_punctuation},
};

type ByName = BTreeMap<String, ObservedDependency>;

/// Reads the service's dependencies and its inbound requests.
pub fn read(
    exposition: &Exposition,
    policy: Option<&Policy>,
) -> (Vec<ObservedDependency>, Option<ObservedInbound>) {
    let mut from_istio = ByName::new();
    for calls in istio::dependencies(exposition) {
        let host = mesh_names::without_port(&calls.name).to_owned();
        if !mesh_names::is_control_plane(&host) {
            add(&mut from_istio, host, calls);
        }
    }

    // The policy's names restore the punctuation that is lost when a cluster's name becomes part of
    // a metric's name.
    let declared = policy
        .into_iter()
        .flat_map(|policy| policy.dependencies.keys())
        .map(|name| name.as_str());
    let known_names = declared.chain(from_istio.keys().map(String::as_str));
    let spellings: HashMap<String, String> = known_names
        .map(|name| (without_punctuation(name), name.to_owned()))
        .collect();

    let mut dependencies = ByName::new();
    let mut hosts = ByName::new();
    let mut inbound: Option<ObservedInbound> = None;
    for cluster in envoy::clusters(exposition) {
        let respelled = |name: &str| match spellings.get(&without_punctuation(name)) {
            Some(known) if cluster.has_leaked => known.clone(),
            _ => name.to_owned(),
        };
        let is_declared =
            policy.is_some_and(|policy| policy.dependencies.contains_key(cluster.name.as_str()));
        let role = if is_declared {
            Role::Plain
        } else {
            mesh_names::role(&cluster.name, cluster.is_istios)
        };
        match role {
            Role::Plumbing => {}
            Role::Plain => add(
                &mut dependencies,
                respelled(&cluster.name),
                cluster.figures(),
            ),
            Role::MeshHost(host) => add(&mut hosts, respelled(host), cluster.figures()),
            Role::CatchAll(name) => {
                // Istio's standard metrics count the same calls, and name their hosts where they
                // can.
                if from_istio.is_empty() {
                    add(&mut hosts, name.to_owned(), cluster.figures());
                }
            }
            Role::Inbound => cluster.add_to_inbound(&mut inbound),
        }
    }

    for (host, calls) in from_istio {
        let figures = hosts.entry(host).or_insert_with(|| calls.clone());
        if calls.failed.is_some() || figures.failed.is_none() {
            figures.originals = calls.originals;
            figures.succeeded = calls.succeeded;
            figures.failed = calls.failed;
            figures.blind_spot = calls.blind_spot;
        }
    }
    if let Some(outside) = hosts.get_mut(OUTSIDE_MESH) {
        // This entry covers many hosts, so a few failures among many calls may be all the calls to
        // one of them.
        if outside.failed > Some(0) && outside.succeeded > Some(0) {
            outside.blind_spot = outside.blind_spot.or(Some(BlindSpot::Hosts));
        }
    }
    // Istio gives each proxy a cluster for every service in the mesh, whether or not it ever calls
    // it.
    hosts.retain(|_, figures| is_in_use(figures));

    let namer = Namer::new(hosts.keys().map(String::as_str), policy);
    for (host, figures) in &hosts {
        add(&mut dependencies, namer.name(host), figures.clone());
    }
    (
        dependencies.into_values().collect(),
        istio::inbound(exposition).or(inbound),
    )
}

/// Returns whether the service has ever called this host. Envoy creates a cluster's series of
/// responses at its first response, so their presence shows that even while there is no traffic.
fn is_in_use(figures: &ObservedDependency) -> bool {
    let signs = [
        figures.originals,
        figures.retries.map(|retries| retries.min),
        figures.rejected,
        figures.in_flight,
        figures.queued,
        figures.hosts.map(|hosts| hosts.ejected),
    ];
    figures.failed.is_some()
        || figures.blind_spot.is_some()
        || signs.into_iter().flatten().any(|count| count > 0)
}

/// Adds a proxy's figures to those that are already under this name.
fn add(all: &mut ByName, name: String, figures: ObservedDependency) {
    let sum = match all.entry(name.clone()) {
        Entry::Vacant(entry) => {
            entry.insert(ObservedDependency { name, ..figures });
            return;
        }
        Entry::Occupied(entry) => entry.into_mut(),
    };
    let both = |one: Option<u64>, other: Option<u64>| {
        one.into_iter().chain(other).reduce(u64::saturating_add)
    };
    sum.originals = both(sum.originals, figures.originals);
    sum.retries = both(
        sum.retries.map(|range| range.min),
        figures.retries.map(|range| range.min),
    )
    .map(Range::exactly);
    sum.retries_skipped = both(sum.retries_skipped, figures.retries_skipped);
    sum.rejected = both(sum.rejected, figures.rejected);
    sum.rejected_by_bulkhead = both(sum.rejected_by_bulkhead, figures.rejected_by_bulkhead);
    sum.succeeded = both(sum.succeeded, figures.succeeded);
    sum.failed = both(sum.failed, figures.failed);
    sum.blind_spot = sum.blind_spot.or(figures.blind_spot);
    sum.in_flight = both(sum.in_flight, figures.in_flight);
    sum.queued = both(sum.queued, figures.queued);
    // Ports and subsets share hosts, so adding them up would count a host twice.
    sum.hosts = sum
        .hosts
        .into_iter()
        .chain(figures.hosts)
        .max_by_key(|hosts| (hosts.ejected, hosts.total));
}
