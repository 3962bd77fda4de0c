//! Describes where a service's policy comes from, and how a service is retired or renamed.

use fusebox_shared::{
    Name,
    text::{Reason, truncate},
    wire,
};

wire! {
    /// The repository and the commit that a version of a policy was applied from.
    pub struct Provenance {
        pub repository: String,
        pub commit: Option<String>,
    }

    pub struct RetiredService {
        pub name: Name,
        pub team: Option<Name>,
        /// Says who retired it.
        pub sentence: String,
        pub at: fusebox_shared::Time,
    }

    /// A request to give a service's policy to a new name, and to retire the old one.
    #[serde(deny_unknown_fields)]
    pub struct Rename {
        pub to: Name,
        pub reason: Option<Reason>,
    }

    /// The result of retiring, restoring or renaming a service.
    pub struct LifecycleResult {
        /// What was done, with anything that is left to do.
        pub outcome: String,
    }
}

impl Provenance {
    /// Names the origin, as in "github.com/acme/policies at 3f9c1a7e5b20".
    pub fn in_words(&self) -> String {
        const SHORT_HASH: usize = 12;
        match self.commit.as_deref() {
            Some(hash) if hash.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
                format!(
                    "{} at {}",
                    self.repository,
                    hash.get(..SHORT_HASH).unwrap_or(hash)
                )
            }
            Some(commit) => format!("{} at {}", self.repository, truncate(commit, 40)),
            None => self.repository.clone(),
        }
    }
}
