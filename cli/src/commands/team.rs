//! `fusebox team` manages teams and their members.

use clap::Subcommand;
use fusebox_api::{Done, Grant, NewTeam, Team, Why};
use fusebox_shared::{Name, text::Reason};
use reqwest::Method;
use serde_json::json;

use super::grant::{self, Holder, Terms};
use crate::{Failure, Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// Create a team. A service joins it when its policy says "team: NAME"
    Create {
        /// The name of the team
        name: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// List the teams. An admin also sees their members
    List,
    /// Give a user or a group a role for a team's services, in place of any that they had
    ///
    /// If --env or FUSEBOX_ENV is set, the role is held only in that environment.
    Add {
        /// The name of the team
        team: Name,
        #[command(flatten)]
        terms: Terms,
    },
    /// Take away every role that a user or a group has for a team, in all environments
    Remove {
        /// The name of the team
        team: Name,
        #[command(flatten)]
        holder: Holder,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// Delete a team that has no services, tokens or destinations
    Delete {
        /// The name of the team
        name: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Create { name, reason } => {
                let team: Team = client.post("/teams", &NewTeam { name, reason }).await?;
                let text = format!(
                    "Created team {0}. To give it a service, add \"team: {0}\" to the service's policy.",
                    team.name
                );
                output::json_or_line(client.json, &team, &text)
            }
            Self::List => list(client).await,
            Self::Add { team, terms } => terms.grant(client, Some(team), None).await,
            Self::Remove {
                team,
                holder,
                reason,
            } => remove(client, &team.to_lowercase(), &holder, reason).await,
            Self::Delete { name, reason } => {
                let done: Done = client
                    .write(Method::DELETE, &format!("/teams/{name}"), &Why { reason })
                    .await?;
                output::json_or_line(client.json, &done, &format!("Deleted team {name}."))
            }
        }
    }
}

fn grants_of<'a>(grants: &'a [Grant], team: &'a Name) -> impl Iterator<Item = &'a Grant> {
    grants
        .iter()
        .filter(move |grant| grant.right.team.as_ref() == Some(team))
}

async fn list(client: &Client) -> Outcome {
    let teams: Vec<Team> = client.get_all("/teams").await?;
    let grants: Option<Vec<Grant>> = match client.get_all("/grants").await {
        Ok(grants) => Some(grants),
        Err(Failure::Refused(problem)) if problem.status == 403 => None,
        Err(failure) => return Err(failure),
    };
    let members = |team| {
        grants
            .as_ref()
            .map(|all| Vec::from_iter(grants_of(all, team)))
    };
    if client.json {
        let with_members = teams.iter().map(|team| {
            let mut described = json!(team);
            described["members"] = json!(members(&team.name));
            described
        });
        return output::json(&Vec::from_iter(with_members));
    }
    let rows = teams.iter().map(|team| {
        let members = match members(&team.name) {
            Some(members) if members.is_empty() => "none".into(),
            Some(members) => Vec::from_iter(members.into_iter().map(describe_member)).join(", "),
            None => "only an admin can see them".into(),
        };
        [team.name.to_string(), team.services.to_string(), members]
    });
    output::table(["TEAM", "SERVICES", "MEMBERS"], rows)
}

fn describe_member(grant: &Grant) -> String {
    let (holder, role) = (grant.holder_in_words(), grant.right.role);
    match &grant.right.environment {
        Some(environment) => format!("{holder} ({role} in {environment})"),
        None => format!("{holder} ({role})"),
    }
}

async fn remove(client: &Client, team: &Name, holder: &Holder, reason: Option<Reason>) -> Outcome {
    let teams: Vec<Team> = client.get_all("/teams").await?;
    let known: Vec<&str> = teams.iter().map(|team| team.name.as_str()).collect();
    if !known.contains(&team.as_str()) {
        return Err(Failure::unknown_name("team", team, "Fusebox", &known));
    }
    let (kind, name) = holder.kind_and_name();
    let grants: Vec<Grant> = client.get_all("/grants").await?;
    let (theirs, others): (Vec<_>, Vec<_>) = grants_of(&grants, team)
        .partition(|grant| grant.holder_kind == kind && grant.holder == name);
    if theirs.is_empty() {
        let members: Vec<&str> = others.iter().map(|grant| grant.holder.as_str()).collect();
        return Err(Failure::unknown_name(
            "member",
            &name,
            &format!("Team {team}"),
            &members,
        ));
    }
    for grant in &theirs {
        grant::remove(client, &grant.id, reason.clone()).await?;
    }
    output::json_or_line(
        client.json,
        &theirs,
        &format!("Removed {name} from team {team}."),
    )
}
