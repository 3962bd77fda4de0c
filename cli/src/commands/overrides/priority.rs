//! `fusebox priority` makes a service refuse its less important inbound requests.

use clap::{Args, Subcommand};
use fusebox_shared::{
    Name,
    audience::Keys,
    control::{ControlKind, OverrideKind},
    priority::Priority,
};

use super::{ChangeFlags, EngageFlags, ReleaseFlags, ServiceControl};
use crate::{client::Client, failure::Outcome, wait::Wait};

#[derive(Subcommand)]
pub enum Command {
    /// Refuse inbound requests of this priority, and of every less important one
    Shed(PriorityArgs<EngageFlags>),
    /// Change how long requests are refused
    #[command(visible_alias = "extend")]
    Change(PriorityArgs<ChangeFlags>),
    /// End every override that was made with this priority
    Release(PriorityArgs<ReleaseFlags>),
}

#[derive(Args)]
pub struct PriorityArgs<Flags: Args> {
    /// The name of the service
    service: Name,
    /// A priority from p0, the most important, to p3. Shedding p2 also sheds p3
    priority: Priority,
    #[command(flatten)]
    flags: Flags,
    #[command(flatten)]
    wait: Wait,
}

impl<Flags: Args> PriorityArgs<Flags> {
    fn control<'a>(&'a self, client: &'a Client) -> ServiceControl<'a> {
        let control = ControlKind::Priority.on(&self.priority.name());
        ServiceControl {
            client,
            service: &self.service,
            control,
            wait: &self.wait,
        }
    }
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Shed(args) => {
                args.control(client)
                    .engage(OverrideKind::Shed, args.flags.request()?)
                    .await
            }
            Self::Change(args) => args.control(client).change(&args.flags, None).await,
            Self::Release(args) => {
                args.control(client)
                    .release(&args.flags, Keys::default())
                    .await
            }
        }
    }
}
