//! Defines the flags of `fusebox sidecar`, and applies them to the agent.

use std::{collections::BTreeSet, path::PathBuf, str::FromStr};

use axum::http::HeaderName;
use clap::Args;
use fusebox_agent::Builder;
use fusebox_shared::{Name, labels::Label};

use crate::{dedup::StoreUrl, priorities::PathPriority, upstream::BaseUrl};

#[derive(Args)]
pub struct Settings {
    /// The name of the service that the sidecar runs beside
    #[arg(long, value_name = "NAME")]
    pub service: Name,
    /// The address on which the service reaches the sidecar, such as 127.0.0.1:7421. The sidecar
    /// asks for no credentials, so keep this on loopback
    #[arg(long, value_name = "ADDR")]
    pub(crate) listen: String,
    /// The folder where the sidecar saves its latest snapshot, so that it can start while the
    /// server is down
    #[arg(long, value_name = "DIR", env = "FUSEBOX_STATE_DIR")]
    state_dir: PathBuf,
    /// The name of this instance, as receipts show it [default: the host name]
    #[arg(long, value_name = "NAME")]
    instance: Option<String>,
    /// Give this instance a label, such as region=eu, so that overrides and rollouts can be aimed
    /// at it. Repeat the flag for each label. FUSEBOX_LABELS adds more
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',')]
    label: Vec<Label>,
    /// Forward requests for /call/DEPENDENCY/… to this http or https URL, or to an h2c or h2 URL
    /// for a server that speaks only HTTP/2. Repeat the flag for each dependency
    #[arg(long, value_name = "DEPENDENCY=URL")]
    pub(crate) upstream: Vec<UpstreamFlag>,
    /// Forward every request on ADDR to this dependency's upstream. This is for a client that cannot
    /// add a prefix to its paths, such as a gRPC client. Repeat the flag for each dependency
    #[arg(long, value_name = "ADDR=DEPENDENCY")]
    pub(crate) outbound: Vec<OutboundFlag>,
    /// Accept the service's own requests on ADDR, and forward those that the policy admits to URL
    #[arg(long, value_name = "ADDR=URL")]
    pub(crate) inbound: Option<InboundFlag>,
    /// Give inbound requests under PATH a priority, from p0 (shed last) to p3 (shed first)
    /// [default: p0]
    #[arg(long, value_name = "PATH=PRIORITY", requires = "inbound")]
    pub(crate) priority: Vec<PathPriority>,
    /// The header of an inbound request that says who it is for. It is the key of a per_key rate
    /// limit and of a route's brownout, and it keeps tenants' idempotency keys apart
    #[arg(long, value_name = "HEADER", requires = "inbound")]
    pub(crate) key_header: Option<HeaderName>,
    /// Accept inbound requests over TLS, with this certificate chain in PEM
    #[arg(long, value_name = "FILE", requires = "inbound", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    /// The redis://, rediss:// or postgres:// URL of the store in which all instances record keyed
    /// writes, for the policy's inbound.idempotency
    #[arg(
        long,
        value_name = "URL",
        env = "FUSEBOX_DEDUP_STORE",
        hide_env_values = true,
        requires = "inbound"
    )]
    dedup_store: Option<String>,
    /// A file from `fusebox snapshot`. The sidecar uses it whenever it is newer than the snapshot
    /// that the sidecar has
    #[arg(long, value_name = "FILE")]
    bootstrap: Option<PathBuf>,
    /// A file that sets switches on this instance, and takes precedence over the server
    #[arg(long, value_name = "FILE")]
    emergency: Option<PathBuf>,
}

/// One `--upstream DEPENDENCY=URL` flag.
#[derive(Clone)]
pub struct UpstreamFlag {
    pub dependency: Name,
    pub url: BaseUrl,
}

impl FromStr for UpstreamFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (dependency, url) = text
            .split_once('=')
            .ok_or("put = between the two parts, as in pricing=http://127.0.0.1:8080")?;
        Ok(Self {
            dependency: dependency.trim().parse()?,
            url: url.trim().parse()?,
        })
    }
}

/// One `--outbound ADDR=DEPENDENCY` flag.
#[derive(Clone)]
pub struct OutboundFlag {
    pub listen: String,
    pub dependency: Name,
}

impl FromStr for OutboundFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (listen, dependency) = text
            .split_once('=')
            .ok_or("put = between the two parts, as in 127.0.0.1:7431=pricing")?;
        Ok(Self {
            listen: listen.trim().into(),
            dependency: dependency.trim().parse()?,
        })
    }
}

/// The `--inbound ADDR=URL` flag.
#[derive(Clone)]
pub struct InboundFlag {
    pub listen: String,
    pub url: BaseUrl,
}

impl FromStr for InboundFlag {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (listen, url) = text
            .split_once('=')
            .ok_or("put = between the two parts, as in 0.0.0.0:8080=http://127.0.0.1:3000")?;
        Ok(Self {
            listen: listen.trim().into(),
            url: url.trim().parse()?,
        })
    }
}

impl Settings {
    /// Checks what clap cannot: that each dependency has exactly one upstream.
    pub(crate) fn validate(&self) -> Result<(), String> {
        let mut seen = BTreeSet::new();
        for UpstreamFlag { dependency, .. } in &self.upstream {
            if !seen.insert(dependency) {
                return Err(format!("{dependency} has two --upstream flags: keep one"));
            }
        }
        for OutboundFlag { dependency, .. } in &self.outbound {
            if !seen.contains(dependency) {
                return Err(format!(
                    "--outbound names {dependency}, which has no upstream: add --upstream {dependency}=URL"
                ));
            }
        }
        Ok(())
    }

    /// clap would quote a bad value in its error, and this one may hold a password.
    pub(crate) fn dedup_store(&self) -> Result<Option<StoreUrl>, String> {
        self.dedup_store.as_deref().map(str::parse).transpose()
    }

    pub(crate) fn configure(&self, agent: Builder) -> Builder {
        let mut agent = agent.state_dir(&self.state_dir);
        if self.dedup_store.is_some() {
            agent = agent.with_dedup_store();
        }
        if let Some(instance) = &self.instance {
            agent = agent.instance(instance);
        }
        for label in &self.label {
            agent = agent.label(label.name.as_str(), label.value.as_str());
        }
        if let Some(path) = &self.bootstrap {
            agent = agent.bootstrap_file(path);
        }
        if let Some(path) = &self.emergency {
            agent = agent.emergency_file(path);
        }
        agent
    }
}
