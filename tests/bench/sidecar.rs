//! The sidecar, beside nginx as a keep-alive reverse proxy, before the same upstream.

use std::{
    net::TcpStream,
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, bail, ensure};

use crate::stage::{Stage, held_port, medians};

struct Listening {
    child: Child,
    port: u16,
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

fn start(command: impl FnOnce(u16) -> anyhow::Result<Command>) -> anyhow::Result<Listening> {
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

/// One worker, with no log and no limit on a connection's requests.
fn nginx(stage: &Stage, before: &str, location: &str) -> anyhow::Result<Listening> {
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

fn requests_per_second(proxy: &Listening) -> anyhow::Result<f64> {
    let url = format!("http://127.0.0.1:{}/call/db/price", proxy.port);
    let report = String::from_utf8(
        Command::new("wrk")
            .args(["-t1", "-c32", "-d2s", &url])
            .output()?
            .stdout,
    )?;
    ensure!(
        !report.contains("Non-2xx") && !report.contains("Socket errors"),
        "some requests failed:\n{report}"
    );
    Ok(report
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:"))
        .context("wrk gave no figure")?
        .trim()
        .parse()?)
}

pub fn run(stage: &Stage) -> anyhow::Result<()> {
    let upstream = nginx(stage, "", &format!("return 200 '{}';", "x".repeat(256)))?;
    let pool = format!(
        "upstream db {{ server 127.0.0.1:{}; keepalive 64; keepalive_requests 1000000000; }}",
        upstream.port
    );
    let proxy = nginx(
        stage,
        &pool,
        "proxy_pass http://db; proxy_http_version 1.1; proxy_set_header Connection '';",
    )?;
    let sidecar = start(|port| {
        let mut command =
            Command::new(std::env::var("FUSEBOX_BINARY").context("run this with make bench")?);
        command.env_clear().env("FUSEBOX_LOG", "error").args([
            "sidecar",
            "--service",
            "bench",
            "--instance",
            "bench",
        ]);
        command.args([
            "--url",
            &stage.server_url,
            "--token",
            "none",
            "--listen",
            &format!("127.0.0.1:{port}"),
        ]);
        command.args([
            "--upstream",
            &format!("db=http://127.0.0.1:{}", upstream.port),
        ]);
        command
            .arg("--state-dir")
            .arg(stage.folder.path())
            .arg("--bootstrap")
            .arg(&stage.bootstrap);
        Ok(command)
    })?;
    let measure = |proxy| requests_per_second(proxy).expect("the load failed");
    let [ours, theirs] = medians(15, [&|| measure(&sidecar), &|| measure(&proxy)]);
    println!("\n| A proxied GET | Sidecar | nginx | Ratio |\n|---|--:|--:|--:|");
    println!(
        "| 32 connections | {ours:.0}/s | {theirs:.0}/s | {:.2} |",
        ours / theirs
    );
    Ok(())
}
