//! `fusebox token` creates, lists and revokes API tokens, and reviews access after a restore.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use fusebox_api::{CreatedToken, Done, NewToken, Role, Service, Session, Token, Why};
use fusebox_shared::{
    Name,
    text::{Reason, as_sentence},
};
use serde_json::json;

use crate::{
    client::Client,
    failure::{Failure, Outcome},
    input, output,
};

#[derive(Subcommand)]
pub enum Command {
    /// Create a token, and print only that token on standard output
    ///
    /// If --env or FUSEBOX_ENV is set, the token works only in that environment. Otherwise it works
    /// in every environment, except that an agent or alerter token works only in production.
    Create(Create),
    /// List every token, including those that are revoked
    List,
    /// Revoke a token, and disconnect anything that is using it
    Revoke {
        /// The name or the id of the token
        name: Name,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// Show the users and tokens that may have regained access when the database was restored
    Review {
        /// Finish the review, and confirm that the remaining users and tokens should keep their
        /// access
        #[arg(long)]
        done: bool,
        /// The reason for the change, which is recorded in the audit log
        #[arg(long, value_name = "TEXT", requires = "done")]
        reason: Option<Reason>,
    },
}

#[derive(Args)]
pub struct Create {
    /// What the token may do. The roles are viewer, operator, editor, admin, agent and alerter
    #[arg(long)]
    role: Role,
    /// Make the token work in every environment, even if FUSEBOX_ENV is set
    #[arg(long)]
    all_envs: bool,
    /// Give the token its role only for this service
    #[arg(long)]
    service: Option<Name>,
    /// Give the token its role only for this team's services. Repeat the flag for each team
    #[arg(long = "team", value_name = "TEAM")]
    teams: Vec<Name>,
    /// The name of the token, which appears as the author of the changes that it makes. A token
    /// that has a user's name counts as that person, and so can break glass
    #[arg(long)]
    name: Option<Name>,
    /// Register the existing token in this file, in place of a new one. Use this if a restore lost
    /// a token that is still in use. Use - for standard input
    #[arg(long, value_name = "FILE")]
    again: Option<PathBuf>,
    /// The reason for the change, which is recorded in the audit log
    #[arg(long, value_name = "TEXT")]
    reason: Option<Reason>,
}

impl Command {
    pub(crate) async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Create(create) => create.run(client).await,
            Self::List => list(client).await,
            Self::Revoke { name, reason } => {
                let token: Token = client
                    .post(&format!("/tokens/{name}/revoke"), &Why { reason })
                    .await?;
                output::json_or_line(client.json, &token, &format!("Revoked {}.", token.name))
            }
            Self::Review { done: true, reason } => {
                let done: Done = client.post("/access-review", &Why { reason }).await?;
                output::json_or_line(client.json, &done, "The review is finished.")
            }
            Self::Review { done: false, .. } => show_review(client).await,
        }
    }
}

impl Create {
    async fn run(self, client: &Client) -> Outcome {
        let Self {
            role,
            all_envs,
            service,
            teams,
            name,
            again,
            reason,
        } = self;
        let is_for_one_environment =
            !all_envs && (role.is_token_only() || client.is_environment_named);
        let environment = is_for_one_environment.then(|| client.environment.clone());
        if let Some(service) = &service {
            warn_if_unknown(client, service).await;
        }
        let secret = input::secret(again.as_deref())?;
        let body = NewToken {
            name,
            role,
            environment,
            service,
            teams,
            secret,
            reason,
        };
        let created: CreatedToken = client.post("/tokens", &body).await?;
        if !client.json && !role.is_token_only() {
            output::note(&format!(
                "The token {} is for {}.",
                created.token.name,
                created.token.scope()
            ));
        }
        output::json_or_line(client.json, &created, &created.secret)
    }
}

/// A token may be made for a service that does not exist yet, but its name could also be misspelt.
async fn warn_if_unknown(client: &Client, service: &Name) {
    if let Err(Failure::Refused(problem)) = client
        .get::<Service>(&client.service_path(service, ""))
        .await
        && problem.code == "unknown_service"
    {
        output::note(&format!(
            "Warning: {} The service will be added when its first agent connects.",
            as_sentence(&problem.detail)
        ));
    }
}

async fn list(client: &Client) -> Outcome {
    let tokens: Vec<Token> = client.get_all("/tokens").await?;
    if client.json {
        return output::json(&tokens);
    }
    let rows = tokens.iter().map(|token| {
        let state = if token.revoked_at.is_some() {
            "revoked"
        } else {
            "in force"
        };
        [
            token.name.to_string(),
            token.id.clone(),
            token.role.as_str().into(),
            token.scope(),
            state.into(),
        ]
    });
    output::table(["NAME", "ID", "ROLE", "FOR", "STATE"], rows)
}

async fn show_review(client: &Client) -> Outcome {
    let session: Session = client.get("/session").await?;
    let text = match &session.access_review {
        Some(request) => format!("{} Then run fusebox token review --done.", as_sentence(request)),
        None => {
            "Nothing awaits your review. Only an admin of every environment is asked to review access.".into()
        }
    };
    output::json_or_line(
        client.json,
        &json!({ "access_review": session.access_review }),
        &text,
    )
}
