//! `fusebox grant` gives users and groups a role for one service or one environment, and lists and
//! removes grants of every kind. `fusebox team add` makes a grant for a team in the same way.

use clap::{Args, Subcommand};
use fusebox_api::{Done, Grant, HolderKind, NewGrant, Role, Why};
use fusebox_shared::{Name, text::Reason};
use reqwest::Method;

use crate::{Outcome, client::Client, output};

#[derive(Subcommand)]
pub enum Command {
    /// Give a user or a group a role for one service, or for a whole environment
    ///
    /// If --env or FUSEBOX_ENV is set, the role is held only in that environment.
    Add {
        #[command(flatten)]
        terms: Terms,
        /// The service for which the role is held [default: every service]
        #[arg(long)]
        service: Option<Name>,
    },
    /// List every grant, including those that make someone a member of a team
    List,
    /// Take a grant away
    Remove {
        /// The id that `fusebox grant list` shows
        id: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
}

#[derive(Args)]
pub struct Holder {
    /// The name of the user
    #[arg(required_unless_present = "group")]
    user: Option<Name>,
    /// A group at the identity provider, in place of a user
    #[arg(long, conflicts_with = "user")]
    group: Option<String>,
}

#[derive(Args)]
pub struct Terms {
    #[command(flatten)]
    holder: Holder,
    /// What they may do. The roles are viewer, operator, editor and admin
    #[arg(long)]
    role: Role,
    /// Give the role in every environment, even if FUSEBOX_ENV is set
    #[arg(long)]
    all_envs: bool,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Add { terms, service } => terms.grant(client, None, service).await,
            Self::List => list(client).await,
            Self::Remove { id, reason } => {
                let done = remove(client, &id, reason).await?;
                output::json_or_line(client.json, &done, "Removed the grant.")
            }
        }
    }
}

impl Holder {
    pub fn kind_and_name(&self) -> (HolderKind, String) {
        match &self.user {
            Some(user) => (HolderKind::User, user.to_lowercase().to_string()),
            None => (
                HolderKind::Group,
                self.group.as_deref().unwrap_or_default().trim().into(),
            ),
        }
    }
}

impl Terms {
    pub(super) async fn grant(
        self,
        client: &Client,
        team: Option<Name>,
        service: Option<Name>,
    ) -> Outcome {
        let (holder_kind, holder) = self.holder.kind_and_name();
        let environment =
            (client.is_environment_named && !self.all_envs).then(|| client.environment.clone());
        let body = NewGrant {
            holder_kind,
            holder,
            role: self.role,
            team,
            service,
            environment,
            reason: self.reason,
        };
        let grant: Grant = client.post("/grants", &body).await?;
        let mut text = format!(
            "Gave {} {}.",
            grant.holder_in_words(),
            grant.right_in_words()
        );
        if holder_kind == HolderKind::Group {
            text += " Its members get it when they next sign in.";
        }
        output::json_or_line(client.json, &grant, &text)
    }
}

pub(super) async fn remove(client: &Client, id: &str, reason: Option<Reason>) -> Outcome<Done> {
    client
        .write(Method::DELETE, &format!("/grants/{id}"), &Why { reason })
        .await
}

async fn list(client: &Client) -> Outcome {
    let grants: Vec<Grant> = client.get_all("/grants").await?;
    if client.json {
        return output::json(&grants);
    }
    let rows = grants.iter().map(|grant| {
        [
            grant.holder_in_words(),
            grant.right.role.to_string(),
            grant.right.scope(),
            grant.id.clone(),
        ]
    });
    output::table(["HOLDER", "ROLE", "FOR", "ID"], rows)
}
