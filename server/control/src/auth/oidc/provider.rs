//! Speaks OpenID Connect's code flow, with PKCE. The provider is asked nothing until someone signs in through it.

use std::time::Duration;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use clap::Args;
use fusebox_api::{Role, Turnaway};
use fusebox_domain::secret;
use fusebox_host::egress;
use fusebox_shared::text::root_cause;
use openidconnect::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DiscoveryError,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError, Scope,
    TokenResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata, CoreTokenResponse,
    },
};
use reqwest::{Url, header::ACCEPT};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{claims, claims::Claims};
use crate::access::users;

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
    fusebox_host::egress::parse_url(text)
        .and_then(|_| IssuerUrl::new(text.trim().into()).map_err(|error| error.to_string()))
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
    pub role: Role,
}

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
    let client = egress::client(request.url()).map_err(std::io::Error::other)?;
    let answer = client.execute(request).await.map_err(std::io::Error::other)?;
    let mut response = HttpResponse::default();
    (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
    *response.body_mut() = answer.bytes().await.map_err(std::io::Error::other)?.into();
    Ok(response)
}

/// Sends the request for tokens, and keeps only the tokens of a good answer. Providers spell its other fields in ways
/// that the library refuses, such as `expires_in` as a string, and Fusebox uses none of them.
async fn send_for_tokens(request: HttpRequest) -> std::io::Result<HttpResponse> {
    let mut response = send(request).await?;
    if response.status().is_success()
        && let Ok(mut fields) = serde_json::from_slice::<Map<String, Value>>(response.body())
    {
        fields.retain(|name, _| name == "access_token" || name == "id_token");
        fields.insert("token_type".into(), "Bearer".into());
        *response.body_mut() = serde_json::to_vec(&fields)?;
    }
    Ok(response)
}

/// Reads UserInfo as plain JSON, so that an odd spelling of a claim which Fusebox does not use cannot fail a sign-in.
async fn user_info(url: &Url, token: &AccessToken, subject: &str) -> Result<Value, Turnaway> {
    let fetched = async {
        let request = egress::client(url)?.get(url.clone()).timeout(PATIENCE);
        let request = request.bearer_auth(token.secret()).header(ACCEPT, "application/json");
        request.send().await?.error_for_status()?.json::<Value>().await
    };
    let info = fetched.await.map_err(because(Turnaway::Failed))?;
    if claims::text(&info["sub"]).as_deref() != Some(subject) {
        return Err(failed("UserInfo is about another person than the ID token"));
    }
    Ok(info)
}

fn failed(cause: &str) -> Turnaway {
    tracing::warn!(cause, "single sign-on failed");
    Turnaway::Failed
}

/// Logs the cause, which is not for the stranger in the browser.
fn because<E: std::error::Error + 'static>(turnaway: Turnaway) -> impl Fn(E) -> Turnaway {
    move |error| {
        tracing::warn!(%error, cause = root_cause(&error), "single sign-on failed");
        turnaway
    }
}

impl Provider {
    async fn discover(&self) -> Result<CoreProviderMetadata, Turnaway> {
        let mut found = CoreProviderMetadata::discover_async(self.issuer.clone(), &send).await;
        // Some issuers end with a slash and some do not, and it is easy to type the other form.
        if matches!(found, Err(DiscoveryError::Validation(_))) {
            let typed = self.issuer.as_str();
            let other = typed.strip_suffix('/').map_or_else(|| format!("{typed}/"), str::to_owned);
            let other = IssuerUrl::new(other).map_err(because(Turnaway::Failed))?;
            found = CoreProviderMetadata::discover_async(other, &send).await;
        }
        found.map_err(because(Turnaway::Unreachable))
    }

    fn client(&self, found: CoreProviderMetadata, back: &str) -> Result<Client, Turnaway> {
        let client =
            CoreClient::from_provider_metadata(found, self.client_id.clone(), self.client_secret.clone());
        Ok(client.set_redirect_uri(RedirectUrl::new(back.into()).map_err(because(Turnaway::Failed))?))
    }

    /// Where to send the browser, which is to come `back`, and `then` go on to a page.
    pub async fn begin(&self, back: &str, then: String) -> Result<(Url, Errand), Turnaway> {
        let client = self.client(self.discover().await?, back)?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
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

    /// The ways to send the client's secret, in the order to try them. A provider lists the ways that it knows, but
    /// may take only the one that this client was registered with.
    fn auth_types(&self, found: &CoreProviderMetadata) -> Vec<AuthType> {
        let is_post_only = found.token_endpoint_auth_methods_supported().is_some_and(|methods| {
            methods.contains(&CoreClientAuthMethod::ClientSecretPost)
                && !methods.contains(&CoreClientAuthMethod::ClientSecretBasic)
        });
        if is_post_only || self.client_secret.is_none() {
            vec![AuthType::RequestBody]
        } else {
            vec![AuthType::BasicAuth, AuthType::RequestBody]
        }
    }

    async fn exchange(
        client: &Client,
        auth_types: Vec<AuthType>,
        code: &str,
        errand: &Errand,
    ) -> Result<CoreTokenResponse, Turnaway> {
        let mut refusals = Vec::new();
        for auth_type in auth_types {
            let client = client.clone().set_auth_type(auth_type);
            let request = client
                .exchange_code(AuthorizationCode::new(code.into()))
                .map_err(because(Turnaway::Failed))?
                .set_pkce_verifier(PkceCodeVerifier::new(errand.verifier.clone()));
            match request.request_async(&send_for_tokens).await {
                Ok(tokens) => return Ok(tokens),
                Err(RequestTokenError::Request(error)) => return Err(because(Turnaway::Unreachable)(error)),
                Err(error) => refusals.push(root_cause(&error)),
            }
        }
        Err(failed(&refusals.join("; with the secret in the request's body: ")))
    }

    pub async fn finish(&self, back: &str, code: String, errand: &Errand) -> Result<Person, Turnaway> {
        let found = self.discover().await?;
        let auth_types = self.auth_types(&found);
        let user_info_url = found.userinfo_endpoint().map(|endpoint| endpoint.url().clone());
        let client = self.client(found, back)?;
        let tokens = Self::exchange(&client, auth_types, &code, errand).await?;
        let (subject, id_claims) = self.verify(&client, &tokens, errand)?;

        let mut claims = Claims { groups_claim: &self.flags.oidc_groups_claim, sources: vec![id_claims] };
        let is_needed = claims.needs_user_info();
        if let Some(url) = user_info_url.filter(|_| is_needed || claims.name().is_none()) {
            match user_info(&url, tokens.access_token(), &subject).await {
                Ok(info) => claims.sources.push(info),
                Err(why) if is_needed => return Err(why),
                // It was asked only for a name, and the subject can serve as one.
                Err(_) => {}
            }
        }
        let called = claims.name().unwrap_or(&subject);
        let role = claims.role(&self.flags.oidc_role).inspect_err(|why| {
            tracing::warn!(called, groups = ?claims.groups(), why = why.as_str(), "single sign-on gave no role");
        })?;
        Ok(Person { identity: format!("{} {subject}", *self.issuer), called: called.into(), role })
    }

    /// Checks the ID token, and gives its subject and all its claims.
    fn verify(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        errand: &Errand,
    ) -> Result<(String, Value), Turnaway> {
        let token = tokens.id_token().ok_or_else(|| failed("the provider gave no ID token"))?;
        let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
        let claims =
            token.claims(&verifier, &Nonce::new(errand.nonce.clone())).map_err(because(Turnaway::Failed))?;
        if claims.authorized_party().map_or(claims.audiences().len() > 1, |party| *party != self.client_id) {
            return Err(failed("the ID token was issued to another client"));
        }

        // The library has checked the token, but keeps only the standard claims of it.
        let payload =
            token.to_string().split('.').nth(1).and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let all = payload.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or(Value::Null);
        Ok((claims.subject().as_str().into(), all))
    }
}
