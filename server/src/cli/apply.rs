//! `fusebox apply`.

use std::path::{Path, PathBuf};

use clap::Args;
use fusebox_shared::{
    api::{self, Applied, PolicyFile},
    limits::APPLY_BYTES,
    policy,
    text::Reason,
};
use reqwest::Method;

use super::{Client, Failure, Outcome, input, output, wait::Wait};
use crate::http::Error;

#[derive(Args)]
pub struct Apply {
    /// YAML or JSON, one service in each document; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// Why, for the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Reason,
    /// Send it to every instance at once; needed to replace a policy
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    wait: Wait,
}

fn read(path: &Path) -> Outcome<PolicyFile> {
    Ok(PolicyFile { name: input::name(path), text: input::text(path, APPLY_BYTES)? })
}

impl Apply {
    pub async fn run(self, client: &Client) -> Outcome {
        let files = self.files.iter().map(|path| read(path)).collect::<Outcome<Vec<_>>>()?;
        policy::parse_files(&files)
            .map_err(|mistakes| Failure::Refused(Error::invalid_policy(mistakes).problem))?;
        let apply = api::Apply { files, reason: self.reason, now: self.now };
        let mut applied: Applied =
            client.write(Method::POST, &client.in_environment("/policies"), &apply).await?;
        self.wait.follow(client, applied.services.iter_mut().filter_map(|one| one.receipt.as_mut())).await;

        if client.json {
            output::json(&applied)?;
        }
        for api::AppliedPolicy { service, version, receipt } in
            applied.services.iter().filter(|_| !client.json)
        {
            let what = if receipt.is_some() { "is now at" } else { "is unchanged, at" };
            output::line(&format!("{service} in {} {what} version {version}.", client.environment))?;
            receipt.iter().try_for_each(|receipt| self.wait.describe(receipt))?;
        }
        self.wait.verdict(applied.services.iter().filter_map(|one| one.receipt.as_ref()))
    }
}
