//! Speaks OpenID Connect's code flow, with PKCE. The provider is asked nothing until someone signs in through it.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use clap::Args;
use fusebox_shared::{
    api::{Role, Turnaway},
    text::root_cause,
};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
    core::{CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata},
};
use reqwest::Url;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{access::users, scrape::fetch, secret};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(next_help_heading = "Single sign-on")]
pub struct Flags {
    /// The OpenID Connect issuer. The client's secret, if it has one, is read from FUSEBOX_OIDC_CLIENT_SECRET
    #[arg(long, value_name = "URL", env = "FUSEBOX_OIDC_ISSUER", value_parser = issuer, requires_all = ["oidc_client_id", "oidc_role"])]
    oidc_issuer: Option<IssuerUrl>,
    /// Fusebox's client id there
    #[arg(long, value_name = "ID", env = "FUSEBOX_OIDC_CLIENT_ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Give a group's members a role; the highest wins. Repeat it, or part several with semicolons
    #[arg(long, value_name = "GROUP=ROLE", env = "FUSEBOX_OIDC_ROLE", value_parser = mapping, value_delimiter = ';', requires = "oidc_issuer")]
    oidc_role: Vec<(String, Role)>,
    /// The claim that lists groups, or a JSON pointer to it
    #[arg(long, value_name = "NAME", env = "FUSEBOX_OIDC_GROUPS_CLAIM", default_value = "groups")]
    oidc_groups_claim: String,
    /// What to ask for besides openid
    #[arg(long, value_name = "SCOPES", env = "FUSEBOX_OIDC_SCOPES", default_value = "profile email")]
    oidc_scopes: String,
}

fn issuer(text: &str) -> Result<IssuerUrl, String> {
    fetch::parse_url(text).and_then(|_| IssuerUrl::new(text.trim().into()).map_err(|error| error.to_string()))
}

fn mapping(text: &str) -> Result<(String, Role), String> {
    let (group, role) = text.rsplit_once('=').ok_or("write GROUP=ROLE, such as sre=operator")?;
    Ok((group.trim().into(), users::for_a_person(role.trim().parse()?).map_err(|error| error.to_string())?))
}

pub struct Provider {
    issuer: IssuerUrl,
    client_id: ClientId,
    client_secret: Option<ClientSecret>,
    flags: Flags,
}

/// What the browser keeps while it is away, so that it may come back to any replica.
#[derive(Serialize, Deserialize)]
pub struct Errand {
    pub state: String,
    nonce: String,
    verifier: String,
    pub then: String,
}

pub struct Person {
    pub identity: String,
    /// What the provider calls them.
    pub called: String,
    pub role: Option<Role>,
}

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

impl Flags {
    pub fn provider(self) -> Option<Provider> {
        let client_secret = std::env::var("FUSEBOX_OIDC_CLIENT_SECRET").ok().map(|it| it.trim().to_owned());
        Some(Provider {
            issuer: self.oidc_issuer.clone()?,
            client_id: ClientId::new(self.oidc_client_id.clone()?),
            client_secret: client_secret.filter(|it| !it.is_empty()).map(ClientSecret::new),
            flags: self,
        })
    }
}

async fn send(request: HttpRequest) -> std::io::Result<HttpResponse> {
    let mut request = reqwest::Request::try_from(request).map_err(std::io::Error::other)?;
    *request.timeout_mut() = Some(PATIENCE);
    let client = fetch::client(request.url()).map_err(|(_, why)| std::io::Error::other(why))?;
    let answer = client.execute(request).await.map_err(std::io::Error::other)?;
    let mut response = HttpResponse::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    *response.body_mut() = answer.bytes().await.map_err(std::io::Error::other)?.into();
    Ok(response)
}

/// Logs the cause, which is not for the stranger in the browser.
fn because<E: std::error::Error + 'static>(turnaway: Turnaway) -> impl Fn(E) -> Turnaway {
    move |error| {
        tracing::warn!(%error, cause = root_cause(&error), "single sign-on failed");
        turnaway
    }
}

impl Provider {
    async fn client(&self, back: &str) -> Result<Client, Turnaway> {
        let found = CoreProviderMetadata::discover_async(self.issuer.clone(), &send)
            .await
            .map_err(because(Turnaway::Unreachable))?;
        let client =
            CoreClient::from_provider_metadata(found, self.client_id.clone(), self.client_secret.clone());
        Ok(client.set_redirect_uri(RedirectUrl::new(back.into()).map_err(because(Turnaway::Failed))?))
    }

    /// Where to send the browser, which is to come `back`, and `then` go on to a page.
    pub async fn begin(&self, back: &str, then: String) -> Result<(Url, Errand), Turnaway> {
        let (client, (challenge, verifier)) =
            (self.client(back).await?, PkceCodeChallenge::new_random_sha256());
        let scopes = self.flags.oidc_scopes.split([' ', ',']).filter(|it| !matches!(*it, "" | "openid"));
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(secret::generate()),
                || Nonce::new(secret::generate()),
            )
            .add_scopes(scopes.map(|it| Scope::new(it.into())))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url,
            Errand {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
                then,
            },
        ))
    }

    pub async fn finish(&self, back: &str, code: String, errand: &Errand) -> Result<Person, Turnaway> {
        let client = self.client(back).await?;
        let exchange =
            client.exchange_code(AuthorizationCode::new(code)).map_err(because(Turnaway::Failed))?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(errand.verifier.clone()));
        let tokens = exchange.request_async(&send).await.map_err(because(Turnaway::Failed))?;
        let token = tokens
            .id_token()
            .ok_or("the provider gave no ID token")
            .map_err(std::io::Error::other)
            .map_err(because(Turnaway::Failed))?;
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let claims =
            token.claims(&verifier, &Nonce::new(errand.nonce.clone())).map_err(because(Turnaway::Failed))?;
        if claims.authorized_party().map_or(claims.audiences().len() > 1, |party| *party != self.client_id) {
            return Err(because(Turnaway::Failed)(std::io::Error::other(
                "the ID token was issued to another client",
            )));
        }

        // The library has checked the token, but keeps only the standard claims of it.
        let payload =
            token.to_string().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let mut all = payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or(Value::Null);
        if self.groups(&all).is_none()
            && let Ok(asking) =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))
        {
            let more: UserInfoClaims<OtherClaims, CoreGenderClaim> =
                asking.request_async(&send).await.map_err(because(Turnaway::Failed))?;
            all = serde_json::json!(more);
        }
        let groups = self.groups(&all).unwrap_or_default();
        let roles = self
            .flags
            .oidc_role
            .iter()
            .filter(|(group, _)| groups.contains(&group.as_str()))
            .map(|(_, role)| *role);
        let called = ["preferred_username", "email"]
            .into_iter()
            .find_map(|claim| all[claim].as_str())
            .unwrap_or(claims.subject());
        let (identity, role) = (format!("{} {}", *self.issuer, **claims.subject()), roles.max());
        if role.is_none() {
            tracing::warn!(called, ?groups, "none of these groups has a role");
        }
        Ok(Person { identity, called: called.into(), role })
    }

    fn groups<'a>(&self, claims: &'a Value) -> Option<Vec<&'a str>> {
        let name = &self.flags.oidc_groups_claim;
        match if name.starts_with('/') { claims.pointer(name) } else { claims.get(name) }? {
            Value::Array(groups) => Some(groups.iter().filter_map(Value::as_str).collect()),
            one => Some(vec![one.as_str()?]),
        }
    }
}
