//! Single sign-on. A person is known by their issuer and subject, never by their name, so nobody becomes another user
//! by being called the same.

use std::{sync::Arc, time::Duration};

use axum::{
    extract::State,
    http::HeaderMap,
    response::{AppendHeaders, IntoResponse, Redirect, Response},
};
use axum_extra::extract::CookieJar;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use fusebox_api::{Action, SignInWays, Turnaway, User};
use fusebox_domain::{
    Error, Result,
    access::{Account, Directory, people},
    audit::{Deed, fusebox},
    secret,
};
use fusebox_shared::Name;
use fusebox_store as store;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{sessions, sessions::SetCookie};
use crate::{
    app::App,
    auth::oidc::provider::{Errand, Person, Provider},
    http::{Json, Query},
    writer::change::Change,
};

const COOKIE: &str = "fusebox_sign_in";
const ERRAND_LASTS: Duration = Duration::from_secs(600);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Start {
    /// The path of the page to open afterwards.
    then: Option<String>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Return {
    code: Option<String>,
    state: Option<String>,
    error: Option<String>,
}

fn provider(app: &App) -> Result<(&Provider, String)> {
    let none = || Error::not_found("no_single_sign_on", "This server has no single sign-on.");
    Ok((app.auth.provider.as_ref().ok_or_else(none)?, format!("{}/api/v1/oidc/callback", app.url)))
}

/// Anything but a plain path of this site becomes its first page.
fn own_path(path: &str) -> &str {
    let is_plain = path.len() < 1000 && path.bytes().all(|it| it.is_ascii_graphic() && !b"\\#".contains(&it));
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

fn turned_away(then: &str, why: Turnaway) -> Redirect {
    Redirect::to(&format!("{}#{why}", own_path(then)))
}

/// The ways to sign in here.
#[utoipa::path(get, path = "/api/v1/sign-in/ways", responses((status = 200, body = SignInWays)))]
pub async fn get_sign_in_ways(State(app): State<Arc<App>>) -> Json<SignInWays> {
    Json(SignInWays { single_sign_on: app.auth.provider.is_some() })
}

/// Sends a browser to the identity provider.
#[utoipa::path(get, path = "/api/v1/oidc/start", params(Start), responses((status = 303, description = "To the provider, or back to the page")))]
pub async fn start_single_sign_on(
    State(app): State<Arc<App>>,
    Query(Start { then }): Query<Start>,
) -> Result<Response> {
    let ((provider, back), then) = (provider(&app)?, own_path(then.as_deref().unwrap_or_default()));
    Ok(match provider.begin(&back, then.into()).await {
        Ok((url, errand)) => {
            let kept = BASE64_URL_SAFE_NO_PAD.encode(serde_json::to_vec(&errand).map_err(Error::internal)?);
            (
                sessions::cookie(COOKIE, &kept, ERRAND_LASTS, app.url.starts_with("https:")),
                Redirect::to(url.as_str()),
            )
                .into_response()
        }
        Err(why) => turned_away(then, why).into_response(),
    })
}

/// Where the identity provider sends the browser back.
#[utoipa::path(get, path = "/api/v1/oidc/callback", params(Return), responses((status = 303, description = "To the page")))]
pub async fn finish_single_sign_on(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Query(given): Query<Return>,
) -> Result<Response> {
    let (provider, back) = provider(&app)?;
    let kept = CookieJar::from_headers(&headers)
        .get(COOKIE)
        .and_then(|it| BASE64_URL_SAFE_NO_PAD.decode(it.value()).ok());
    let errand = kept.and_then(|json| serde_json::from_slice::<Errand>(&json).ok());
    let Some(errand) = errand.filter(|it| given.state.as_ref().is_none_or(|state| *state == it.state)) else {
        return Ok(turned_away("/", Turnaway::Expired).into_response());
    };
    let person = match given.code.filter(|_| given.state.is_some()) {
        Some(code) => provider.finish(&back, code, &errand).await,
        None => {
            tracing::warn!(error = given.error, "the identity provider refused");
            Err(Turnaway::Failed)
        }
    };
    let admitted = match person {
        Ok(person) => admit(&app, person).await?,
        Err(why) => Err(why),
    };
    let [done] = sessions::cookie(COOKIE, "", Duration::ZERO, false);
    Ok(match admitted {
        Ok([session]) => {
            (AppendHeaders([done, session]), Redirect::to(own_path(&errand.then))).into_response()
        }
        Err(why) => ([done], turned_away(&errand.then, why)).into_response(),
    })
}

fn known(directory: &Directory, person: &Person) -> Option<User> {
    directory
        .users
        .values()
        .find(|it| it.identity.as_ref() == Some(&person.identity))
        .map(|it| it.user.clone())
}

/// What the provider calls them, up to any `@`. If that is taken, a mark of their identity is added.
fn free_name(directory: &Directory, person: &Person) -> Result<Name> {
    let called = person.called.split('@').next().unwrap_or_default().to_ascii_lowercase();
    let plain = String::from_iter(
        called.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || "._".contains(c) { c } else { '-' }),
    );
    let marked = format!("{plain}-{}", &secret::hash(&person.identity)[..8]);
    let free = [plain, marked]
        .into_iter()
        .filter_map(|it| it.parse().ok())
        .find(|name: &Name| !directory.users.contains_key(name) && !people::is_built_in(name));
    free.ok_or_else(|| Error::conflict("name_taken", "A local user has the name that you would get."))
}

async fn admit(app: &Arc<App>, person: Person) -> Result<std::result::Result<SetCookie, Turnaway>> {
    if known(&app.registry.directory(), &person).is_some_and(|user| user.disabled) {
        return Ok(Err(Turnaway::Disabled));
    }
    let enrol = move |app: Arc<App>, mut change: Change| async move {
        let before = known(&app.registry.directory(), &person);
        let role = person.role.into();
        let user = match before.clone() {
            Some(user) => User { role, ..user },
            None => User {
                name: free_name(&app.registry.directory(), &person)?,
                role,
                disabled: false,
                single_sign_on: true,
                created_at: change.now,
            },
        };
        if before.as_ref() != Some(&user) {
            let account =
                Account { user: user.clone(), password_hash: String::new(), identity: Some(person.identity) };
            store::access::save_account(change.access(), &account).await?;
            let deed = Deed::new(
                if before.is_some() { Action::ChangeUser } else { Action::CreateUser },
                before,
                &user,
            );
            change.audit(Deed {
                reason: Some("By their groups at the identity provider".into()),
                ..deed.on(&user.name)
            });
        }
        Ok((change, user))
    };
    Ok(Ok(sessions::open(app, fusebox(), app.url.starts_with("https:"), enrol).await?.0))
}

#[test]
fn a_sign_in_never_leads_to_another_site() {
    for path in [
        "//elsewhere.example",
        "https://elsewhere.example",
        "/\\elsewhere.example",
        "/\t/elsewhere.example",
        "",
    ] {
        assert_eq!(own_path(path), "/");
    }
    assert_eq!(own_path("/envs/production?receipt=3"), "/envs/production?receipt=3");
}
