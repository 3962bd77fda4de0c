//! Defines how an override's labels and keys are stored in `override_scopes.scope`. The keys are those
//! of the agent protocol, so a scope that this release cannot read can still be sent to agents.

use fusebox_api::Override;
use fusebox_shared::{
    audience::{Audience, Keys},
    control::OverrideKind,
    labels::Labels,
};
use serde::{Deserialize, Serialize};

use super::OwnRecord;

/// A field that a later release adds would narrow the override, so it must not be ignored.
#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ScopeRecord {
    scoped_kind: OverrideKind,
    #[serde(rename = "where")]
    selector: Labels,
    keys: Keys,
}

impl OwnRecord for ScopeRecord {}

impl ScopeRecord {
    pub fn of(active: &Override) -> Self {
        let Audience { selector, keys } = active.audience.clone();
        Self {
            scoped_kind: active.kind,
            selector,
            keys,
        }
    }

    pub fn into_parts(self) -> (OverrideKind, Audience) {
        let Self {
            scoped_kind,
            selector,
            keys,
        } = self;
        (scoped_kind, Audience { selector, keys })
    }
}
