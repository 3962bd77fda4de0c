//! `fusebox breaker`, `retries` and `priority`: the overrides that are not on switches.

use clap::{Args, Subcommand};
use fusebox_shared::{
    Name,
    lever::{Lever, OverrideKind},
    priority::Priority,
};

use crate::{
    Outcome,
    client::Client,
    flip::{Amendment, Release, Target, Terms},
    wait::Wait,
};

#[derive(Args)]
pub struct OnDependency<T: Args> {
    service: Name,
    dependency: Name,
    #[command(flatten)]
    how: T,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Args)]
pub struct OnPriority<T: Args> {
    service: Name,
    /// From p0 to p3. The less important ones go with it
    priority: Priority,
    #[command(flatten)]
    how: T,
    #[command(flatten)]
    wait: Wait,
}

#[derive(Subcommand)]
pub enum Breaker {
    /// Refuse every call to a dependency
    Open(OnDependency<Terms>),
    /// Let calls through whatever the breaker has measured
    Close(OnDependency<Terms>),
    /// Change the time of an override
    #[command(visible_alias = "extend")]
    Change(OnDependency<Amendment>),
    /// End every override on the breaker
    Release(OnDependency<Release>),
}

#[derive(Subcommand)]
pub enum Retries {
    /// Stop a dependency's retries and hedges
    Stop(OnDependency<Terms>),
    /// Change the time of an override
    #[command(visible_alias = "extend")]
    Change(OnDependency<Amendment>),
    /// Let the policy retry again
    Release(OnDependency<Release>),
}

#[derive(Subcommand)]
pub enum Priorities {
    /// Refuse inbound requests from this priority down
    Shed(OnPriority<Terms>),
    /// Change the time of an override
    #[command(visible_alias = "extend")]
    Change(OnPriority<Amendment>),
    /// End every override that sheds from this priority
    Release(OnPriority<Release>),
}

impl<T: Args> OnDependency<T> {
    fn target(&self, lever: Lever) -> Target<'_> {
        Target { service: &self.service, control: lever.on(&self.dependency), wait: &self.wait }
    }
}

impl OnDependency<Terms> {
    async fn engage(&self, client: &Client, kind: OverrideKind) -> Outcome {
        self.target(kind.lever()).engage(client, kind, &self.how, None).await
    }
}

impl<T: Args> OnPriority<T> {
    fn target(&self) -> Target<'_> {
        Target {
            service: &self.service,
            control: Lever::Priority.on(&self.priority.name()),
            wait: &self.wait,
        }
    }
}

impl Breaker {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Open(on) => on.engage(client, OverrideKind::ForceOpen).await,
            Self::Close(on) => on.engage(client, OverrideKind::ForceClosed).await,
            Self::Change(on) => on.target(Lever::Breaker).change(client, &on.how, None).await,
            Self::Release(on) => on.target(Lever::Breaker).release(client, &on.how).await,
        }
    }
}

impl Retries {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Stop(on) => on.engage(client, OverrideKind::StopRetries).await,
            Self::Change(on) => on.target(Lever::Retries).change(client, &on.how, None).await,
            Self::Release(on) => on.target(Lever::Retries).release(client, &on.how).await,
        }
    }
}

impl Priorities {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Shed(on) => on.target().engage(client, OverrideKind::Shed, &on.how, None).await,
            Self::Change(on) => on.target().change(client, &on.how, None).await,
            Self::Release(on) => on.target().release(client, &on.how).await,
        }
    }
}
