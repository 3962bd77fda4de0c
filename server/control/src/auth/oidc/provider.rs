//! Runs OpenID Connect's authorization code flow, with PKCE.
//!
//! The provider is not contacted until someone signs in through it, so the server starts and local
//! accounts work while it is down.

use std::{collections::BTreeSet, time::Duration};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use fusebox_api::{Role, SsoError};
use fusebox_domain::secret;
use fusebox_host::egress;
use fusebox_shared::text::root_cause;
use openidconnect::{
    AccessToken, AuthType, AuthorizationCode, ClientId, ClientSecret, CsrfToken, DiscoveryError,
    EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    Scope, TokenResponse,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreProviderMetadata,
        CoreTokenResponse,
    },
};
use reqwest::{Url, header::ACCEPT};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{claims, claims::Claims};

const PROVIDER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Provider {
    pub(super) issuer: IssuerUrl,
    pub(super) client_id: ClientId,
    pub(super) client_secret: Option<ClientSecret>,
    /// The scopes to ask for, in addition to `openid`.
    pub(super) scopes: Vec<String>,
    pub(super) groups_claim: String,
    pub(super) group_roles: Vec<(String, Role)>,
}

/// What is needed to finish a sign-in. The browser keeps it while it is at the provider, so that it
/// may come back to any replica.
#[derive(Serialize, Deserialize)]
pub struct AuthRequestState {
    pub state: String,
    nonce: String,
    verifier: String,
    /// The path of the page to open afterwards.
    pub then: String,
}

/// A person whom the provider has confirmed.
pub struct Identity {
    /// The issuer and the subject, which together never change.
    pub id: String,
    /// The provider's name for the person.
    pub name: String,
    pub role: Role,
    /// Those of their groups that hold a grant.
    pub groups: BTreeSet<String>,
}

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

async fn send(request: HttpRequest) -> std::io::Result<HttpResponse> {
    let mut request = reqwest::Request::try_from(request).map_err(std::io::Error::other)?;
    *request.timeout_mut() = Some(PROVIDER_TIMEOUT);
    let client = egress::client(request.url()).map_err(std::io::Error::other)?;
    let answer = client
        .execute(request)
        .await
        .map_err(std::io::Error::other)?;
    let mut response = HttpResponse::default();
    *response.status_mut() = answer.status();
    *response.headers_mut() = answer.headers().clone();
    *response.body_mut() = answer.bytes().await.map_err(std::io::Error::other)?.into();
    Ok(response)
}

/// Sends the request for tokens, and keeps only the tokens of a successful answer. Providers write
/// its other fields in ways that the library refuses, such as `expires_in` as a string, and Fusebox
/// uses none of them.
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

/// Reads UserInfo as plain JSON, so that an odd form of a claim which Fusebox does not use cannot
/// fail a sign-in.
async fn user_info(url: &Url, token: &AccessToken, subject: &str) -> Result<Value, SsoError> {
    let fetched = async {
        let request = egress::client(url)?
            .get(url.clone())
            .timeout(PROVIDER_TIMEOUT);
        let request = request
            .bearer_auth(token.secret())
            .header(ACCEPT, "application/json");
        request
            .send()
            .await?
            .error_for_status()?
            .json::<Value>()
            .await
    };
    let info = fetched.await.map_err(log_as(SsoError::Failed))?;
    if claims::text(&info["sub"]).as_deref() != Some(subject) {
        return Err(failed("UserInfo is about another person than the ID token"));
    }
    Ok(info)
}

fn failed(cause: &str) -> SsoError {
    tracing::warn!(cause, "single sign-on failed");
    SsoError::Failed
}

/// Returns a function that logs an error and replaces it with `sso_error`. The cause must not reach
/// the browser, whose user has not signed in.
fn log_as<E: std::error::Error + 'static>(sso_error: SsoError) -> impl Fn(E) -> SsoError {
    move |error| {
        tracing::warn!(%error, cause = root_cause(&error), "single sign-on failed");
        sso_error
    }
}

impl Provider {
    async fn discover(&self) -> Result<CoreProviderMetadata, SsoError> {
        let mut metadata = CoreProviderMetadata::discover_async(self.issuer.clone(), &send).await;
        // Some issuers end with a slash and some do not, and it is easy to type the other form.
        if matches!(metadata, Err(DiscoveryError::Validation(_))) {
            let typed = self.issuer.as_str();
            let other = typed
                .strip_suffix('/')
                .map_or_else(|| format!("{typed}/"), str::to_owned);
            let other = IssuerUrl::new(other).map_err(log_as(SsoError::Failed))?;
            metadata = CoreProviderMetadata::discover_async(other, &send).await;
        }
        metadata.map_err(log_as(SsoError::Unreachable))
    }

    fn client(
        &self,
        metadata: CoreProviderMetadata,
        callback_url: &str,
    ) -> Result<Client, SsoError> {
        let client = CoreClient::from_provider_metadata(
            metadata,
            self.client_id.clone(),
            self.client_secret.clone(),
        );
        Ok(client.set_redirect_uri(
            RedirectUrl::new(callback_url.into()).map_err(log_as(SsoError::Failed))?,
        ))
    }

    /// Returns where to send the browser. It will come back to `callback_url`, and go on to the
    /// page `then`.
    pub async fn begin(
        &self,
        callback_url: &str,
        then: String,
    ) -> Result<(Url, AuthRequestState), SsoError> {
        let client = self.client(self.discover().await?, callback_url)?;
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state, nonce) = client
            .authorize_url(
                CoreAuthenticationFlow::AuthorizationCode,
                || CsrfToken::new(secret::generate()),
                || Nonce::new(secret::generate()),
            )
            .add_scopes(self.scopes.iter().cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        Ok((
            url,
            AuthRequestState {
                state: state.into_secret(),
                nonce: nonce.secret().clone(),
                verifier: verifier.into_secret(),
                then,
            },
        ))
    }

    /// Returns the ways to send the client's secret, in the order to try them. A provider lists the
    /// ways that it knows, but may accept only the one that this client was registered with.
    fn auth_types(&self, metadata: &CoreProviderMetadata) -> Vec<AuthType> {
        let is_post_only = metadata
            .token_endpoint_auth_methods_supported()
            .is_some_and(|methods| {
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
        pending: &AuthRequestState,
    ) -> Result<CoreTokenResponse, SsoError> {
        let mut refusals = Vec::new();
        for auth_type in auth_types {
            let client = client.clone().set_auth_type(auth_type);
            let request = client
                .exchange_code(AuthorizationCode::new(code.into()))
                .map_err(log_as(SsoError::Failed))?
                .set_pkce_verifier(PkceCodeVerifier::new(pending.verifier.clone()));
            match request.request_async(&send_for_tokens).await {
                Ok(tokens) => return Ok(tokens),
                Err(RequestTokenError::Request(error)) => {
                    return Err(log_as(SsoError::Unreachable)(error));
                }
                Err(error) => refusals.push(root_cause(&error)),
            }
        }
        Err(failed(
            &refusals.join("; with the secret in the request's body: "),
        ))
    }

    /// Exchanges the code that the browser brought back, and finds the person's name and role.
    /// A member of one of the `granted_groups` is at least a viewer.
    pub async fn finish(
        &self,
        callback_url: &str,
        code: &str,
        pending: &AuthRequestState,
        mut granted_groups: BTreeSet<String>,
    ) -> Result<Identity, SsoError> {
        let metadata = self.discover().await?;
        let auth_types = self.auth_types(&metadata);
        let user_info_url = metadata
            .userinfo_endpoint()
            .map(|endpoint| endpoint.url().clone());
        let client = self.client(metadata, callback_url)?;
        let tokens = Self::exchange(&client, auth_types, code, pending).await?;
        let (subject, id_claims) = self.verify(&client, &tokens, pending)?;

        let mut claims = Claims {
            groups_claim: &self.groups_claim,
            sources: vec![id_claims],
        };
        let is_needed = claims.needs_user_info();
        if let Some(url) = user_info_url.filter(|_| is_needed || claims.name().is_none()) {
            match user_info(&url, tokens.access_token(), &subject).await {
                Ok(info) => claims.sources.push(info),
                Err(why) if is_needed => return Err(why),
                // UserInfo was needed only for a name, and the subject can serve as one.
                Err(_) => {}
            }
        }
        let called = claims.name().unwrap_or(&subject);
        granted_groups.retain(|group| claims.role(&[(group.clone(), Role::Viewer)]).is_ok());
        let mut group_roles = self.group_roles.clone();
        group_roles.extend(
            granted_groups
                .iter()
                .map(|group| (group.clone(), Role::Viewer)),
        );
        let role = claims.role(&group_roles).inspect_err(|why| {
            tracing::warn!(called, groups = ?claims.groups(), why = why.as_str(), "single sign-on gave no role");
        })?;
        Ok(Identity {
            id: format!("{} {subject}", *self.issuer),
            name: called.into(),
            role,
            groups: granted_groups,
        })
    }

    /// Checks the ID token, and returns its subject and all its claims.
    fn verify(
        &self,
        client: &Client,
        tokens: &CoreTokenResponse,
        pending: &AuthRequestState,
    ) -> Result<(String, Value), SsoError> {
        let token = tokens
            .id_token()
            .ok_or_else(|| failed("the provider gave no ID token"))?;
        let verifier = client
            .id_token_verifier()
            .set_other_audience_verifier_fn(|_| true);
        let claims = token
            .claims(&verifier, &Nonce::new(pending.nonce.clone()))
            .map_err(log_as(SsoError::Failed))?;
        if claims
            .authorized_party()
            .map_or(claims.audiences().len() > 1, |party| {
                *party != self.client_id
            })
        {
            return Err(failed("the ID token was issued to another client"));
        }

        // The library has checked the token, but keeps only the standard claims of it.
        let payload = token
            .to_string()
            .split('.')
            .nth(1)
            .and_then(|part| BASE64_URL_SAFE_NO_PAD.decode(part).ok());
        let all = payload
            .and_then(|json| serde_json::from_slice(&json).ok())
            .unwrap_or(Value::Null);
        Ok((claims.subject().as_str().into(), all))
    }
}
