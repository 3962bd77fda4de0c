//! Defines the flags that say whom an override is for, and which refusals it may pass. Several
//! commands share them.

use clap::Args;
use fusebox_shared::{
    audience::Keys,
    labels::{Label, Labels},
};

use crate::{Failure, Outcome};

#[derive(Args)]
pub struct WhereFlag {
    /// Only the instances that have this label, such as region=eu. If the flag is repeated, they
    /// must have every label
    #[arg(long = "where", value_name = "NAME=VALUE", value_delimiter = ',')]
    selector: Vec<Label>,
}

#[derive(Args)]
pub struct KeyFlag {
    /// Only the checks that are made with this key, such as a tenant's id. Repeat the flag for each
    /// key
    #[arg(long = "key", value_name = "KEY")]
    keys: Vec<String>,
}

#[derive(Args)]
pub struct WaiverFlags {
    /// Go ahead even if no live agent matches --where, or if a guard of the policy refuses. Passing
    /// a guard is recorded in the audit log
    #[arg(long)]
    pub force: bool,
    /// Act on a service of another team, in an emergency. Its owners are told, and it stays in
    /// their handoff until they acknowledge it
    #[arg(long)]
    pub break_glass: bool,
}

impl WhereFlag {
    pub fn selector(&self) -> Outcome<Labels> {
        Labels::new(self.selector.iter().cloned()).map_err(Failure::Usage)
    }
}

impl KeyFlag {
    pub fn keys(&self) -> Outcome<Keys> {
        self.keys.clone().try_into().map_err(Failure::Usage)
    }
}
