//! The sidecar beside nginx and Envoy, before the same upstreams, and the memory that it uses.

mod idle;
mod load;
pub mod proxies;
mod upstream;

use load::Protocol;
use proxies::Listening;
use upstream::GrpcUpstream;

use crate::stage::{Stage, medians};

const THROUGHPUT_ROUNDS: usize = 11;
const LATENCY_ROUNDS: usize = 7;

/// The port of an upstream, and those of the sidecar and of its peer before that upstream.
struct Ports {
    direct: u16,
    sidecar: u16,
    peer: u16,
}

fn compare(stage: &Stage, label: &str, protocol: Protocol<'_>, ports: Ports) {
    let throughput =
        |port| load::requests_per_second(stage, protocol, port).expect("the load failed");
    let [ours, theirs] = medians(
        THROUGHPUT_ROUNDS,
        [&|| throughput(ports.sidecar), &|| throughput(ports.peer)],
    );
    println!(
        "| {label}, a second | {ours:.0} | {theirs:.0} | {:.2} |",
        ours / theirs
    );

    let p99 = |port| load::p99_micros(stage, protocol, port).expect("the load failed");
    let [direct, ours, theirs] = medians(
        LATENCY_ROUNDS,
        [&|| p99(ports.direct), &|| p99(ports.sidecar), &|| {
            p99(ports.peer)
        }],
    );
    let (ours, theirs) = (ours - direct, theirs - direct);
    println!(
        "| {label}, added p99 | {ours:.0} µs | {theirs:.0} µs | {:.2} |",
        ours / theirs
    );
}

fn compare_with_nginx(stage: &Stage) -> anyhow::Result<()> {
    let upstream = proxies::nginx_upstream(stage)?;
    let nginx = proxies::nginx(stage, upstream.port)?;
    let sidecar = proxies::sidecar(stage, "db", upstream.port)?;
    compare(
        stage,
        "GET, beside nginx",
        Protocol::Http1,
        ports(upstream.port, &sidecar, &nginx),
    );
    Ok(())
}

fn compare_with_envoy(stage: &Stage) -> anyhow::Result<()> {
    let upstream = GrpcUpstream::start()?;
    let envoy = proxies::envoy(stage, upstream.port, "http2_protocol_options", Vec::new())?;
    let sidecar = proxies::sidecar(stage, "db", upstream.port)?;
    let protocol = Protocol::Grpc(&upstream);
    compare(
        stage,
        "Unary gRPC, beside Envoy",
        protocol,
        ports(upstream.port, &sidecar, &envoy),
    );
    Ok(())
}

fn ports(direct: u16, sidecar: &Listening, peer: &Listening) -> Ports {
    Ports {
        direct,
        sidecar: sidecar.port,
        peer: peer.port,
    }
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    println!("\n| Calls | Sidecar | Its peer | Ratio |\n|---|--:|--:|--:|");
    compare_with_nginx(stage)?;
    compare_with_envoy(stage)?;
    idle::run(stage)
}
