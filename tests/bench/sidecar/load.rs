//! Sends load through a proxy with wrk or h2load, and makes sure that the upstream answered all of it.

use std::process::Command;

use anyhow::{Context, ensure};

use super::upstream::{GrpcUpstream, UNARY_PATH, message};
use crate::stage::Stage;

#[derive(Clone, Copy)]
pub enum Protocol<'a> {
    Http1,
    Grpc(&'a GrpcUpstream),
}

fn report_of(command: &mut Command) -> anyhow::Result<String> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    Ok(String::from_utf8(output.stdout)?)
}

fn wrk(port: u16) -> anyhow::Result<f64> {
    let url = format!("http://127.0.0.1:{port}/price");
    let report = report_of(Command::new("wrk").args(["-t1", "-c32", "-d2s", &url]))?;
    ensure!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "some requests failed:\n{report}"
    );
    let figure = report
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"));
    Ok(figure.context("wrk gave no figure")?.trim().parse()?)
}

/// Returns the number that stands before `word` in h2load's report.
fn figure_before(report: &str, word: &str) -> anyhow::Result<f64> {
    let (before, _) = report
        .split_once(word)
        .with_context(|| format!("h2load gave no figure:\n{report}"))?;
    Ok(before
        .split_whitespace()
        .next_back()
        .unwrap_or_default()
        .parse()?)
}

/// Runs h2load for two seconds, and returns the requests that it completed in each second.
fn h2load(stage: &Stage, protocol: Protocol<'_>, port: u16, flags: &[&str]) -> anyhow::Result<f64> {
    let mut command = Command::new("h2load");
    command
        .args([
            "--duration=2",
            &format!("http://127.0.0.1:{port}{UNARY_PATH}"),
        ])
        .args(flags);
    match protocol {
        Protocol::Http1 => command.arg("--h1"),
        Protocol::Grpc(_) => {
            let body = stage.folder.path().join("message");
            std::fs::write(&body, message())?;
            command
                .args([
                    "-H",
                    "content-type: application/grpc",
                    "-H",
                    "te: trailers",
                    "-d",
                ])
                .arg(body)
        }
    };
    let report = report_of(&mut command)?;
    let succeeded = figure_before(&report, " succeeded")?;
    ensure!(
        succeeded > 0.0 && figure_before(&report, " failed")? == 0.0,
        "some requests failed:\n{report}"
    );
    // A gRPC error has the HTTP status 200, so h2load counts it as a success.
    if let Protocol::Grpc(upstream) = protocol {
        ensure!(
            upstream.take_calls() as f64 >= succeeded,
            "the proxy answered some calls itself"
        );
    }
    figure_before(&report, " req/s")
}

pub fn requests_per_second(
    stage: &Stage,
    protocol: Protocol<'_>,
    port: u16,
) -> anyhow::Result<f64> {
    match protocol {
        Protocol::Http1 => wrk(port),
        Protocol::Grpc(_) => h2load(stage, protocol, port, &["-c4", "-m8"]),
    }
}

/// Returns the p99 of one caller that sends one request after another, so that nothing queues.
pub fn p99_micros(stage: &Stage, protocol: Protocol<'_>, port: u16) -> anyhow::Result<f64> {
    let log = tempfile::NamedTempFile::new()?;
    h2load(
        stage,
        protocol,
        port,
        &[&format!("--log-file={}", log.path().display())],
    )?;
    let mut times = Vec::new();
    for line in std::fs::read_to_string(log.path())?.lines() {
        let micros = line.split('\t').nth(2).context("h2load logged no time")?;
        times.push(micros.parse::<u32>()?);
    }
    times.sort_unstable();
    Ok(times[times.len() * 99 / 100].into())
}
