//! Gives each inbound request a priority from its path, as the `--priority` flags say.

use std::{cmp::Reverse, str::FromStr};

use fusebox_agent::Priority;
use fusebox_shared::{policy::RequestPath, priority::Priority as PolicyPriority};

/// One `--priority PATH=PRIORITY` flag.
#[derive(Clone)]
pub struct PathPriority {
    /// The path, with no slash at its end.
    path: String,
    priority: Priority,
}

impl FromStr for PathPriority {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text
            .rsplit_once('=')
            .filter(|(path, _)| path.starts_with('/'));
        let (path, priority) = parts.ok_or("write it like /search=p3")?;
        let priority = match priority.parse::<PolicyPriority>()? {
            PolicyPriority::P0 => Priority::P0,
            PolicyPriority::P1 => Priority::P1,
            PolicyPriority::P2 => Priority::P2,
            PolicyPriority::P3 => Priority::P3,
        };
        Ok(Self {
            path: path.trim().trim_end_matches('/').into(),
            priority,
        })
    }
}

/// All of the flags, with the longest path first.
pub struct Priorities(Vec<PathPriority>);

impl Priorities {
    pub fn new(flags: &[PathPriority]) -> Self {
        let mut flags = flags.to_vec();
        flags.sort_by_key(|flag| Reverse(flag.path.len()));
        Self(flags)
    }

    /// Returns the priority of the longest path that equals or contains this one, or else P0.
    pub fn of(&self, path: &str) -> Priority {
        if self.0.is_empty() {
            return Priority::P0;
        }
        // A caller must not get a higher priority by spelling the path differently.
        let path = RequestPath::normalized(path).to_string();
        for flag in &self.0 {
            if let Some(rest) = path.strip_prefix(&flag.path)
                && (rest.is_empty() || rest.starts_with('/'))
            {
                return flag.priority;
            }
        }
        Priority::P0
    }
}
