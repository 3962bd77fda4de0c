//! `fusebox engage` engages a brownout or a kill switch, and `fusebox change` changes that
//! override.

use clap::Args;
use fusebox_api as api;
use fusebox_shared::{
    Name,
    control::{ControlKind, OverrideKind},
    switch::Percent,
};

use super::{ChangeFlags, EngageFlags, ServiceControl};
use crate::{client::Client, commands::audience::KeyFlag, failure::Outcome, wait::Wait};

#[derive(Args)]
pub struct SwitchArgs {
    /// The name of the service
    service: Name,
    /// The name of the brownout or kill switch
    switch: Name,
}

impl SwitchArgs {
    pub(super) fn control<'a>(&'a self, client: &'a Client, wait: &'a Wait) -> ServiceControl<'a> {
        ServiceControl {
            client,
            service: &self.service,
            control: ControlKind::Switch.on(&self.switch),
            wait,
        }
    }
}

#[derive(Args)]
pub struct Engage {
    #[command(flatten)]
    switch: SwitchArgs,
    #[command(flatten)]
    flags: EngageFlags,
    #[command(flatten)]
    keys: KeyFlag,
    /// The percentage of traffic that a brownout degrades [default: 100]
    #[arg(long)]
    percent: Option<Percent>,
    #[command(flatten)]
    wait: Wait,
}

impl Engage {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        let body = api::Engage {
            percent: self.percent,
            keys: self.keys.keys()?,
            ..self.flags.request()?
        };
        // Brownouts and kill switches share one route, and the policy decides which this switch is.
        self.switch
            .control(client, &self.wait)
            .engage(OverrideKind::Brownout, body)
            .await
    }
}

#[derive(Args)]
pub struct Change {
    #[command(flatten)]
    switch: SwitchArgs,
    #[command(flatten)]
    flags: ChangeFlags,
    /// The percentage of traffic that a brownout degrades from now on
    #[arg(long)]
    percent: Option<Percent>,
    #[command(flatten)]
    wait: Wait,
}

impl Change {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        self.switch
            .control(client, &self.wait)
            .change(&self.flags, self.percent)
            .await
    }
}
