//! `fusebox breaker` and `fusebox retries` override how a service calls one of its dependencies, or
//! how every caller of one service calls it.

use clap::{Args, Subcommand};
use fusebox_api::CallersOf;
use fusebox_shared::{
    Name,
    audience::Keys,
    control::{ControlKind, OverrideKind},
};

use super::{ChangeFlags, EngageFlags, ReleaseFlags, ServiceControl, callers};
use crate::{Failure, client::Client, failure::Outcome, wait::Wait};

#[derive(Subcommand)]
pub enum Breaker {
    /// Force the breaker open, so that every call to the dependency is refused
    Open(WideArgs<EngageFlags>),
    /// Force the breaker closed, so that calls go through even if they are failing
    Close(DependencyArgs<EngageFlags>),
    /// Change how long the breaker stays forced
    #[command(visible_alias = "extend")]
    Change(DependencyArgs<ChangeFlags>),
    /// End every override on the breaker, so that it follows the policy again
    Release(WideArgs<ReleaseFlags>),
}

#[derive(Subcommand)]
pub enum Retries {
    /// Stop retrying and hedging calls to a dependency
    Stop(WideArgs<EngageFlags>),
    /// Change how long retries and hedges stay stopped
    #[command(visible_alias = "extend")]
    Change(DependencyArgs<ChangeFlags>),
    /// Retry and hedge again, as the policy says
    Release(WideArgs<ReleaseFlags>),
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

/// The arguments of a command that can also act on every caller of a service.
#[derive(Args)]
pub struct WideArgs<Flags: Args> {
    /// The name of the service that makes the calls
    #[arg(required_unless_present = "callers_of")]
    service: Option<Name>,
    /// The name of the dependency that it calls, or of one route, as in payments.charge
    #[arg(required_unless_present = "callers_of")]
    dependency: Option<Name>,
    /// Act on every service that calls this service or database, as one change
    #[arg(long, value_name = "SERVICE", conflicts_with_all = ["service", "dependency"])]
    callers_of: Option<Name>,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    wait: Wait,
}

/// What a command with [`WideArgs`] acts on.
enum Target<'a> {
    One(ServiceControl<'a>),
    Callers(CallersOf),
}

impl<Flags: Args> WideArgs<Flags> {
    fn target<'a>(&'a self, client: &'a Client, kind: OverrideKind) -> Outcome<Target<'a>> {
        match (&self.callers_of, &self.service, &self.dependency) {
            (Some(service), ..) => Ok(Target::Callers(CallersOf {
                service: service.clone(),
                kind,
            })),
            (None, Some(service), Some(dependency)) => {
                let control = kind.control_kind().on(dependency);
                Ok(Target::One(ServiceControl {
                    client,
                    service,
                    control,
                    wait: &self.wait,
                }))
            }
            _ => Err(Failure::Usage(
                "name a service and its dependency, or use --callers-of".into(),
            )),
        }
    }
}

impl WideArgs<EngageFlags> {
    async fn engage(&self, client: &Client, kind: OverrideKind) -> Outcome {
        let body = self.flags.request()?;
        match self.target(client, kind)? {
            Target::One(control) => control.engage(kind, body).await,
            Target::Callers(wanted) => callers::engage(client, &wanted, &body, &self.wait).await,
        }
    }
}

impl WideArgs<ReleaseFlags> {
    /// `kind` is the kind of override that `--callers-of` engages on this control.
    async fn release(&self, client: &Client, kind: OverrideKind) -> Outcome {
        match self.target(client, kind)? {
            Target::One(control) => control.release(&self.flags, Keys::default()).await,
            Target::Callers(wanted) => {
                callers::release(client, &wanted, &self.flags, &self.wait).await
            }
        }
    }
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
            .engage(kind, self.flags.request()?)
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
            Self::Release(args) => args.release(client, OverrideKind::ForceOpen).await,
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
            Self::Release(args) => args.release(client, OverrideKind::StopRetries).await,
        }
    }
}
