//! Reads the settings for single sign-on from the command line and the environment.

use clap::Args;
use fusebox_api::Role;
use fusebox_domain::access::permissions::require_user_role;
use fusebox_host::egress;
use openidconnect::{ClientId, ClientSecret, IssuerUrl};

use super::Provider;

#[derive(Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct Flags {
    /// The OpenID Connect issuer. The client's secret, if it has one, is read from
    /// FUSEBOX_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "URL", env = "FUSEBOX_OIDC_ISSUER", value_parser = parse_issuer)]
    #[arg(requires_all = ["oidc_client_id", "oidc_role"])]
    oidc_issuer: Option<IssuerUrl>,
    /// The client id that the identity provider gave to Fusebox
    #[arg(
        long,
        value_name = "ID",
        env = "FUSEBOX_OIDC_CLIENT_ID",
        requires = "oidc_issuer"
    )]
    oidc_client_id: Option<String>,
    /// Give a role to the members of a group. A person gets the highest role of their groups.
    /// Repeat the flag, or put semicolons between several
    #[arg(long, value_name = "GROUP=ROLE", env = "FUSEBOX_OIDC_ROLE", value_parser = parse_group_role)]
    #[arg(value_delimiter = ';', requires = "oidc_issuer")]
    oidc_role: Vec<(String, Role)>,
    /// The name of the claim that lists a person's groups, or a JSON pointer to it
    #[arg(
        long,
        value_name = "NAME",
        env = "FUSEBOX_OIDC_GROUPS_CLAIM",
        default_value = "groups"
    )]
    oidc_groups_claim: String,
    /// The scopes to ask for, in addition to openid
    #[arg(
        long,
        value_name = "SCOPES",
        env = "FUSEBOX_OIDC_SCOPES",
        default_value = "profile email"
    )]
    oidc_scopes: String,
}

impl Flags {
    /// Returns the identity provider, or `None` if single sign-on is not configured.
    pub fn provider(self) -> Option<Provider> {
        let secret = std::env::var("FUSEBOX_OIDC_CLIENT_SECRET").unwrap_or_default();
        let secret = secret.trim();
        let scopes = self
            .oidc_scopes
            .split([' ', ','])
            .filter(|scope| !matches!(*scope, "" | "openid"));
        Some(Provider {
            issuer: self.oidc_issuer?,
            client_id: ClientId::new(self.oidc_client_id?),
            client_secret: (!secret.is_empty()).then(|| ClientSecret::new(secret.into())),
            scopes: scopes.map(String::from).collect(),
            groups_claim: self.oidc_groups_claim,
            group_roles: self.oidc_role,
        })
    }
}

fn parse_issuer(text: &str) -> Result<IssuerUrl, String> {
    egress::parse_url(text)?;
    IssuerUrl::new(text.trim().into()).map_err(|error| error.to_string())
}

fn parse_group_role(text: &str) -> Result<(String, Role), String> {
    let (group, role) = text
        .rsplit_once('=')
        .ok_or("write GROUP=ROLE, such as sre=operator")?;
    let role = require_user_role(role.trim().parse()?).map_err(|error| error.to_string())?;
    Ok((group.trim().into(), role))
}
