//! `fusebox apply`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use clap::Args;
use fusebox_shared::{
    api::{self, Applied, PolicyFile},
    limits::APPLY_BYTES,
    policy,
    text::Reason,
};
use reqwest::Method;

use super::{Client, Failure, Outcome, output, wait::Wait};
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
    let is_input = path == Path::new("-");
    let name = if is_input { "(standard input)".into() } else { path.display().to_string() };
    let unreadable = |why: &dyn std::fmt::Display| Failure::Usage(format!("cannot read {name}: {why}"));
    let source: Box<dyn Read> = if is_input {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path).map_err(|error| unreadable(&error))?)
    };
    let mut bytes = Vec::new();
    source.take(APPLY_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(|error| unreadable(&error))?;
    if bytes.len() > APPLY_BYTES {
        return Err(unreadable(&"it is over the limit of 8 MiB"));
    }
    let text = String::from_utf8(bytes).map_err(|_| unreadable(&"it is not UTF-8 text: save it as UTF-8"))?;
    Ok(PolicyFile { name, text })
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
