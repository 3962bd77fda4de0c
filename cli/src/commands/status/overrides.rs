//! Prints the overrides that are engaged, for `fusebox status`.
//!
//! Someone who asks for the status during an incident may have the wrong environment in mind. So
//! the status also lists the overrides in the other environments that their token may read.

use fusebox_api::{ActiveOverride, Environment, OverridePage};
use fusebox_host::clock::now;
use fusebox_shared::{Name, text::truncate};

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    output::{self, MAX_CELL_CHARS},
};

#[derive(Default)]
pub struct Overrides {
    pub active: Vec<ActiveOverride>,
    /// A sentence about each override of a kind that only a newer server knows.
    pub unknown: Vec<String>,
}

impl Overrides {
    /// Fetches the overrides in every other environment, for one service or for all. If some cannot
    /// be read, this prints a warning, and the command goes on without them.
    pub async fn fetch_elsewhere(client: &Client, service: Option<&Name>) -> Self {
        let mut overrides = Self::default();
        let environments = client
            .get_all::<Environment>("/envs")
            .await
            .unwrap_or_else(|failure| {
                warn_of_unreadable("other environments", &failure);
                Vec::new()
            });
        for Environment { name, .. } in environments {
            if name != client.environment
                && let Err(failure) = overrides.add_from(client, &name, service).await
            {
                warn_of_unreadable(&name, &failure);
            }
        }
        overrides
    }

    async fn add_from(
        &mut self,
        client: &Client,
        environment: &Name,
        service: Option<&Name>,
    ) -> Outcome {
        let path = format!("/envs/{environment}/overrides");
        let first_page: OverridePage = client.get(&path).await?;
        let all = if first_page.next.is_none() {
            first_page.items
        } else {
            client.get_all(&path).await?
        };
        let is_wanted = |name: &Name| service.is_none_or(|service| service == name);
        for active in all {
            if is_wanted(&active.engaged.service) {
                self.active.push(active);
            }
        }
        for unknown in first_page.unknown {
            if is_wanted(&unknown.service) {
                self.unknown.push(unknown.sentence);
            }
        }
        Ok(())
    }

    fn is_empty(&self) -> bool {
        self.active.is_empty() && self.unknown.is_empty()
    }

    /// Prints the overrides of the current environment. `scope` says what was looked at, as in "in
    /// production". It says that nothing is engaged only if that is certain.
    pub fn print(&self, client: &Client, scope: &str, is_in_conflict: bool) -> Outcome {
        if !self.is_empty() {
            self.print_table(|_| String::new())?;
        } else if client.has_stale_answer() {
            output::line(&format!(
                "This server knows of no override {scope}, but it may have missed one."
            ))?;
        } else if client.has_left_out_items() {
            output::line(&format!(
                "This command line can show no override {scope}, but it has left some items out."
            ))?;
        } else if is_in_conflict {
            output::line("The store has no override, but agents in conflict may hold some.")?;
        } else {
            output::line(&format!("Nothing is engaged {scope}."))?;
        }
        output::blank_line()
    }

    /// Prints the overrides of other environments, if there are any.
    pub fn print_elsewhere(&self) -> Outcome {
        if self.is_empty() {
            return Ok(());
        }
        output::line("Engaged in other environments:")?;
        self.print_table(|environment| format!("{environment} / "))?;
        output::blank_line()
    }

    /// Begins each row with the prefix that `prefix_for` gives for its environment.
    fn print_table(&self, prefix_for: impl Fn(&Name) -> String) -> Outcome {
        if !self.active.is_empty() {
            let rows = self.active.iter().map(
                |ActiveOverride {
                     engaged,
                     applied,
                     agents,
                     ..
                 }| {
                    [
                        format!(
                            "{}{} / {}",
                            prefix_for(&engaged.environment),
                            engaged.service,
                            engaged.control()
                        ),
                        format!(
                            "{}{}",
                            engaged.position(),
                            engaged.audience.with_keys_named()
                        ),
                        format!("{applied} of {agents}"),
                        engaged.time_left(now()),
                        engaged.source.name.clone(),
                        truncate(&engaged.reason, MAX_CELL_CHARS),
                    ]
                },
            );
            output::table(
                ["OVERRIDE", "STATE", "APPLIED", "TIME", "OWNER", "REASON"],
                rows,
            )?;
        }
        for sentence in &self.unknown {
            output::line(sentence)?;
        }
        Ok(())
    }
}

fn warn_of_unreadable(environment: &str, failure: &Failure) {
    // A token may be limited to some environments, and that deserves no warning.
    let is_forbidden = matches!(failure, Failure::Refused(problem) if problem.status == 403);
    if !is_forbidden {
        output::note(&format!(
            "fusebox: the overrides in {environment} could not be read"
        ));
    }
}
