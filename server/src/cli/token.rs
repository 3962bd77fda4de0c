//! `fusebox token`.

use std::path::PathBuf;

use clap::Subcommand;
use fusebox_shared::{
    Name,
    api::{CreatedToken, NewToken, Role, Service, Token, Why},
    limits::MIB,
    text::Reason,
};
use reqwest::Method;

use super::{Client, Failure, Outcome, input, output};

#[derive(Subcommand)]
pub enum Command {
    /// Make a token, and print it alone on standard output
    Create {
        /// viewer, operator, editor, admin, agent or alerter; the last two are limited to --env
        #[arg(long)]
        role: Role,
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
}

impl Command {
    pub async fn run(self, client: &Client) -> Outcome {
        match self {
            Self::Create { role, service, name, again, reason } => {
                let environment = role.is_narrow().then(|| client.environment.clone());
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
                if client.json { output::json(&created) } else { output::line(&created.secret) }
            }
            Self::List => {
                let tokens: Vec<Token> = client.all("/tokens").await?;
                let rows = tokens.iter().map(|token| {
                    let state = if token.revoked_at.is_some() { "revoked" } else { "in force" };
                    [
                        token.name.to_string(),
                        token.id.clone(),
                        token.role.to_string(),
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
        }
    }
}
