//! `fusebox breaker` and `fusebox retries` override how a service calls one of its dependencies.

use clap::{Args, Subcommand};
use fusebox_shared::{
    Name,
    control::{ControlKind, OverrideKind},
};

use super::{ChangeFlags, EngageFlags, ReleaseFlags, ServiceControl};
use crate::{client::Client, failure::Outcome, wait::Wait};

#[derive(Subcommand)]
pub enum Breaker {
    /// Force the breaker open, so that every call to the dependency is refused
    Open(DependencyArgs<EngageFlags>),
    /// Force the breaker closed, so that calls go through even if they are failing
    Close(DependencyArgs<EngageFlags>),
    /// Change how long the breaker stays forced
    #[command(visible_alias = "extend")]
    Change(DependencyArgs<ChangeFlags>),
    /// End every override on the breaker, so that it follows the policy again
    Release(DependencyArgs<ReleaseFlags>),
}

#[derive(Subcommand)]
pub enum Retries {
    /// Stop retrying and hedging calls to a dependency
    Stop(DependencyArgs<EngageFlags>),
    /// Change how long retries and hedges stay stopped
    #[command(visible_alias = "extend")]
    Change(DependencyArgs<ChangeFlags>),
    /// Retry and hedge again, as the policy says
    Release(DependencyArgs<ReleaseFlags>),
}

#[derive(Args)]
pub struct DependencyArgs<Flags: Args> {
    /// The name of the service that makes the calls
    service: Name,
    /// The name of the dependency that it calls, or of one route, as in payments.charge
    dependency: Name,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    wait: Wait,
}

impl<Flags: Args> DependencyArgs<Flags> {
    fn control<'a>(&'a self, client: &'a Client, kind: ControlKind) -> ServiceControl<'a> {
        ServiceControl {
            client,
            service: &self.service,
            control: kind.on(&self.dependency),
            wait: &self.wait,
        }
    }
}

impl DependencyArgs<EngageFlags> {
    async fn engage(&self, client: &Client, kind: OverrideKind) -> Outcome {
        self.control(client, kind.control_kind())
            .engage(kind, &self.flags, None)
            .await
    }
}

impl Breaker {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Open(args) => args.engage(client, OverrideKind::ForceOpen).await,
            Self::Close(args) => args.engage(client, OverrideKind::ForceClosed).await,
            Self::Change(args) => {
                args.control(client, ControlKind::Breaker)
                    .change(&args.flags, None)
                    .await
            }
            Self::Release(args) => {
                args.control(client, ControlKind::Breaker)
                    .release(&args.flags)
                    .await
            }
        }
    }
}

impl Retries {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Stop(args) => args.engage(client, OverrideKind::StopRetries).await,
            Self::Change(args) => {
                args.control(client, ControlKind::Retries)
                    .change(&args.flags, None)
                    .await
            }
            Self::Release(args) => {
                args.control(client, ControlKind::Retries)
                    .release(&args.flags)
                    .await
            }
        }
    }
}
