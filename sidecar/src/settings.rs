//! The sidecar's flags.

use std::{collections::BTreeSet, path::PathBuf, str::FromStr};

use axum::http::HeaderName;
use clap::Args;
use fusebox_agent::{Builder, Priority};
use fusebox_shared::Name;

use crate::upstream::Origin;

#[derive(Args)]
pub struct Settings {
    /// The service that this runs beside
    #[arg(long, value_name = "NAME")]
    pub service: Name,
    /// Where the service reaches the sidecar. It asks for no credentials, so keep it on loopback
    #[arg(long, value_name = "ADDR")]
    pub listen: String,
    /// The folder for the disk copy
    #[arg(long, value_name = "DIR", env = "FUSEBOX_STATE_DIR")]
    state_dir: PathBuf,
    /// This instance's name on receipts [default: the host name]
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
    /// Forward /call/DEPENDENCY/… to this http or https address
    #[arg(long, value_name = "DEPENDENCY=URL")]
    pub upstream: Vec<Pair<Name>>,
    /// Take the service's own requests on ADDR, and pass those that are admitted to URL
    #[arg(long, value_name = "ADDR=URL")]
    pub inbound: Option<Pair<String>>,
    /// Give inbound requests under PATH a priority from p0 to p3 [default: p0]
    #[arg(long, value_name = "PATH=PRIORITY", requires = "inbound", value_parser = priority)]
    pub priority: Vec<(String, Priority)>,
    /// The inbound header that a per_key rate limit goes by
    #[arg(long, value_name = "HEADER", requires = "inbound")]
    pub key_header: Option<HeaderName>,
    /// A snapshot that is taken whenever it is newer than what the sidecar has
    #[arg(long, value_name = "FILE")]
    bootstrap: Option<PathBuf>,
    /// A file that sets switches above anything that the server says
    #[arg(long, value_name = "FILE")]
    emergency: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Pair<T> {
    pub name: T,
    pub origin: Origin,
}

impl<T: FromStr<Err: ToString>> FromStr for Pair<T> {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, url) = text.split_once('=').ok_or("put = between the two parts")?;
        Ok(Self {
            name: name.trim().parse().map_err(|why: T::Err| why.to_string())?,
            origin: url.trim().parse()?,
        })
    }
}

fn priority(text: &str) -> Result<(String, Priority), String> {
    let (path, priority) =
        text.rsplit_once('=').filter(|(path, _)| path.starts_with('/')).ok_or("write it like /search=p3")?;
    let rank = priority.parse::<fusebox_shared::priority::Priority>()? as usize;
    Ok((
        path.trim().trim_end_matches('/').into(),
        [Priority::P0, Priority::P1, Priority::P2, Priority::P3][rank],
    ))
}

impl Settings {
    pub fn check(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        match self.upstream.iter().find(|pair| !seen.insert(&pair.name)) {
            Some(Pair { name, .. }) => Err(format!("{name} has two --upstream flags: keep one")),
            None => Ok(()),
        }
    }

    pub fn configure(&self, agent: Builder) -> Builder {
        let agent = self.instance.iter().fold(agent.state_dir(&self.state_dir), Builder::instance);
        self.emergency
            .iter()
            .fold(self.bootstrap.iter().fold(agent, Builder::bootstrap_file), Builder::emergency_file)
    }
}
