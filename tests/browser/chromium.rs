//! A headless Chromium that reaches only this machine. The benchmarks use this too.

use std::{path::Path, process::Stdio};

use anyhow::Context;
use fantoccini::{Client, ClientBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

pub struct Chromium {
    pub client: Client,
    driver: Child,
    _profile: tempfile::TempDir,
}

impl Drop for Chromium {
    /// Chromium would outlive its driver, so the driver leads a process group, and the group is
    /// ended.
    fn drop(&mut self) {
        if let Some(group) = self.driver.id() {
            let _ = std::process::Command::new("sh")
                .args(["-c", &format!("kill -KILL -{group}")])
                .status();
        }
    }
}

/// Starts the driver, and gives its port. It takes one that is free on IPv6, and exits if that one
/// is busy on IPv4.
async fn drive(folder: &Path) -> anyhow::Result<(Child, String)> {
    let mut command = Command::new("chromedriver");
    command
        .arg("--port=0")
        .env("TMPDIR", folder)
        .process_group(0)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    loop {
        let mut driver = command.spawn().context("install chromedriver")?;
        let mut lines = BufReader::new(driver.stdout.as_mut().context("no output")?).lines();
        loop {
            let line = lines.next_line().await?.context("chromedriver stopped")?;
            if let Some((_, port)) = line.split_once("successfully on port ") {
                return Ok((driver, port.trim_end_matches('.').to_owned()));
            } else if line.contains("port not available") {
                break;
            }
        }
    }
}

impl Chromium {
    /// On a desk's screen, or on a phone's of this width and height.
    /// `text_px` is the browser's setting for the size of text, which is usually 16.
    pub async fn start(phone: Option<(u32, u32)>, text_px: u32) -> anyhow::Result<Self> {
        let profile = tempfile::tempdir()?;
        let (driver, port) = drive(profile.path()).await?;
        let mut arguments = vec![
            "--headless",
            "--window-size=1440,900",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
        ];
        if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata()?) == 0 {
            arguments.push("--no-sandbox");
        }
        let mut options =
            json!({ "args": arguments, "prefs": { "webkit.webprefs.default_font_size": text_px } });
        if let Some((width, height)) = phone {
            options["mobileEmulation"] =
                json!({ "deviceMetrics": { "width": width, "height": height, "touch": true } });
        }
        let mut builder = ClientBuilder::new(HttpConnector::new());
        builder.capabilities(
            [("goog:chromeOptions".to_owned(), options)]
                .into_iter()
                .collect(),
        );
        let client = builder.connect(&format!("http://127.0.0.1:{port}")).await?;
        Ok(Self {
            client,
            driver,
            _profile: profile,
        })
    }
}
