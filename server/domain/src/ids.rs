//! Gives services and agents typed identifiers, so that one kind of name cannot be passed for
//! another.

use crate::secret;
use fusebox_shared::{Name, labels::Label};
use serde::{Deserialize, Serialize};

/// Identifies one process. Two processes that share a name are two agents, so neither can
/// acknowledge a change for the other.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AgentId {
    pub name: Name,
    /// A random id that the process chooses when it starts.
    pub boot: Name,
}

/// Identifies a service. Its name is unique only within its environment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ServiceId {
    pub environment: Name,
    pub name: Name,
}

impl From<&AgentId> for fusebox_telemetry::Instance {
    fn from(AgentId { name, boot }: &AgentId) -> Self {
        Self {
            name: name.to_string(),
            boot: boot.to_string(),
        }
    }
}

impl ServiceId {
    /// Returns the id under which history keeps the figures of the instances that have `label`.
    pub fn of_group(&self, label: &Label) -> Self {
        let hash = secret::hash(&format!("{} {label}", self.name));
        Self {
            environment: self.environment.clone(),
            name: format!("label-{hash}")
                .parse()
                .expect("a hash is a short run of letters and digits"),
        }
    }
}
