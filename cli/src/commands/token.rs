//! `fusebox token`.

use std::path::PathBuf;

use clap::Subcommand;
use fusebox_api::{CreatedToken, Done, NewToken, Role, Service, Session, Token, Why};
use fusebox_shared::{Name, limits::MIB, text::Reason};
use reqwest::Method;

use crate::{Failure, Outcome, client::Client, input, output};

#[derive(Subcommand)]
pub enum Command {
    /// Make a token, and print it alone on standard output
    ///
    /// If --env or FUSEBOX_ENV is set, the token works only in that environment. Otherwise it works in every
    /// environment, except that an agent's or an alerter's works only in production.
    Create {
        /// viewer, operator, editor, admin, agent or alerter
        #[arg(long)]
        role: Role,
        /// Make it work in every environment, although FUSEBOX_ENV is set
        #[arg(long)]
        all_envs: bool,
        /// Limit an agent token to one service
        #[arg(long)]
        service: Option<Name>,
        /// Shown as the owner of what the token does
        #[arg(long)]
        name: Option<Name>,
        /// Register again the token in this file, which the store has lost; - is standard input
        #[arg(long, value_name = "FILE")]
        again: Option<PathBuf>,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// List tokens
    List,
    /// Revoke a token, and end its streams
    Revoke {
        /// The token's name or id
        name: Name,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT")]
        reason: Option<Reason>,
    },
    /// Show the users and tokens that an earlier copy of the database may have brought back
    Review {
        /// Confirm that those which are left should keep their access
        #[arg(long)]
        done: bool,
        /// Why, for the audit log
        #[arg(long, value_name = "TEXT", requires = "done")]
        reason: Option<Reason>,
    },
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Create { role, all_envs, service, name, again, reason } => {
                let is_limited = !all_envs && (role.is_narrow() || client.is_environment_named);
                let environment = is_limited.then(|| client.environment.clone());
                if let Some(service) = &service
                    && let Err(Failure::Refused(problem)) =
                        client.get::<Service>(&client.in_service(service, "")).await
                    && problem.code == "unknown_service"
                {
                    output::note(&format!("Warning: {} Its first agent will add it.", problem.detail));
                }
                let secret = again.map(|file| input::text(&file, MIB)).transpose()?;
                let new = NewToken { name, role, environment, service, secret, reason };
                let created: CreatedToken = client.write(Method::POST, "/tokens", &new).await?;
                if !client.json && !role.is_narrow() {
                    let token = &created.token;
                    output::note(&format!("The token {} is for {}.", token.name, token.scope()));
                }
                output::either(client, &created, &created.secret)
            }
            Self::List => {
                let tokens: Vec<Token> = client.all("/tokens").await?;
                let rows = tokens.iter().map(|token| {
                    let state = if token.revoked_at.is_some() { "revoked" } else { "in force" };
                    [
                        token.name.to_string(),
                        token.id.clone(),
                        token.role.as_str().into(),
                        token.scope(),
                        state.into(),
                    ]
                });
                if client.json {
                    output::json(&tokens)
                } else {
                    output::table(["NAME", "ID", "ROLE", "FOR", "STATE"], rows)
                }
            }
            Self::Revoke { name, reason } => {
                let token: Token =
                    client.write(Method::POST, &format!("/tokens/{name}/revoke"), &Why { reason }).await?;
                if client.json {
                    output::json(&token)
                } else {
                    output::line(&format!("Revoked {}.", token.name))
                }
            }
            Self::Review { done: true, reason } => {
                let done: Done = client.write(Method::POST, "/access-review", &Why { reason }).await?;
                output::either(client, &done, "Nothing awaits review now.")
            }
            Self::Review { done: false, .. } => {
                let session: Session = client.get("/session").await?;
                let words = match &session.access_review {
                    Some(request) => format!("{request} Then run fusebox token review --done."),
                    None => "Nothing awaits your review. Only an admin of every environment is asked.".into(),
                };
                output::either(client, &serde_json::json!({ "access_review": session.access_review }), &words)
            }
        }
    }
}
