//! Signing in and out, and creating the first admin.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::{
    extract::{ConnectInfo, State},
    http::{HeaderMap, HeaderName, header},
    response::AppendHeaders,
};
use axum_extra::extract::CookieJar;
use fusebox_api::{Action, Done, PasswordChange, Role, Session, Setup, SignIn, Source, SourceKind, User};
use fusebox_domain::{
    Error, ErrorKind, Result,
    access::{Account, SignedIn, user_source},
    audit::Deed,
    secret,
};
use fusebox_store as store;
use serde_json::json;

use super::users;
use crate::{
    app::App,
    auth::{
        caller::{Caller, SESSION_COOKIE, known_role},
        throttle::Client,
    },
    http::{Json, Writer},
    writer::change::Change,
};

/// Long, so that a phone is still signed in when the page comes at night.
const SESSION_LASTS: Duration = Duration::from_secs(30 * 86_400);

/// Shorter, because the provider does not tell when it removes someone.
const SINGLE_SIGN_ON_LASTS: Duration = Duration::from_secs(86_400);

/// Marks a browser that has signed in with a password, so that nobody else's guesses can lock it out.
const DEVICE_COOKIE: &str = "fusebox_device";
const DEVICE_LASTS: Duration = Duration::from_secs(365 * 86_400);

pub type SetCookie = [(HeaderName, String); 1];

/// The session's cookie, the device's cookie and the session.
type PasswordSession = (SetCookie, AppendHeaders<SetCookie>, Json<Session>);

/// By the address in the browser, which a proxy that ends TLS leaves in `Origin`.
fn is_secure(request: &HeaderMap) -> bool {
    request.get(header::ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"))
}

pub fn cookie(name: &str, value: &str, lasts: Duration, is_secure: bool) -> SetCookie {
    let (seconds, secure) = (lasts.as_secs(), if is_secure { "; Secure" } else { "" });
    [(
        header::SET_COOKIE,
        format!("{name}={value}; Path=/; Max-Age={seconds}; HttpOnly; SameSite=Lax{secure}"),
    )]
}

/// Only the server can compute this, because a password's hash has a random salt that never leaves the store.
fn device_proof(device: &str, password_hash: &str) -> String {
    hex::encode(secret::digest(&[b"device", password_hash.as_bytes(), device.as_bytes()]))
}

fn device_cookie(password_hash: &str, request: &HeaderMap) -> AppendHeaders<SetCookie> {
    let device = secret::id();
    let value = format!("{device}.{}", device_proof(&device, password_hash));
    AppendHeaders(cookie(DEVICE_COOKIE, &value, DEVICE_LASTS, is_secure(request)))
}

/// The browser, if it has signed in to this account since the password was set.
fn known_device(account: &Account, request: &HeaderMap) -> Option<Client> {
    let cookies = CookieJar::from_headers(request);
    let (device, proof) = cookies.get(DEVICE_COOKIE)?.value().split_once('.')?;
    // Hashes are compared, so that the time of the comparison tells nothing about the proof.
    let is_proved = secret::hash(proof) == secret::hash(&device_proof(device, &account.password_hash));
    (is_proved && account.identity.is_none()).then(|| Client::Known(device.into()))
}

/// What to ask of someone with this role. Only an admin is asked to review access.
fn access_review(app: &App, role: Role) -> Option<String> {
    if role == Role::Admin { app.registry.directory().review_request() } else { None }
}

/// Saves a new session for the user whom `admit` gives, in the change in which it is called.
pub async fn open<F>(
    app: &Arc<App>,
    source: Source,
    is_secure: bool,
    admit: impl FnOnce(Arc<App>, Change) -> F + Send + 'static,
) -> Result<(SetCookie, Json<Session>)>
where
    F: Future<Output = Result<(Change, User)>> + Send,
{
    let shared = app.clone();
    let signing_in = async move {
        let (mut change, user) = admit(shared.clone(), shared.writer.begin(source).await?).await?;
        let role = known_role(&user.name, &user.role)?;
        let (secret, now) = (secret::generate(), change.now);
        let lasts = if user.single_sign_on { SINGLE_SIGN_ON_LASTS } else { SESSION_LASTS };
        let signed_in = SignedIn { user: user.name.clone(), expires_at: now + lasts };
        store::access::add_session(change.access(), &secret::hash(&secret), &signed_in, now).await?;
        let (source, has_password) = (user_source(&user.name), !user.single_sign_on);
        let access_review = access_review(&shared, role);
        let session = change
            .commit(Session { source, role, has_password, demo: shared.demo, access_review })
            .await
            .map(Json)?;
        tracing::info!(user = user.name.as_str(), "signed in");
        Ok((cookie(SESSION_COOKIE, &secret, lasts, is_secure), session))
    };
    app.writer.run_detached(signing_in).await?
}

/// Creates the first admin and signs them in. Works once.
#[utoipa::path(post, path = "/api/v1/setup", responses((status = 200, body = Session)))]
pub async fn set_up(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    Json(setup): Json<Setup>,
) -> Result<PasswordSession> {
    let still_open = |app: &App| match app.registry.directory().has_local_users() {
        false => Ok(()),
        true => Err(Error::conflict("already_set_up", "The first admin already exists. Sign in instead.")),
    };
    still_open(&app)?;
    if secret::hash(setup.secret.trim()) != secret::hash(&app.auth.setup_secret) {
        return Err(Error::forbidden(
            "This link is not valid. Use the one that the server printed when it last started.",
        ));
    }
    let (name, password_hash) = (setup.name.to_lowercase(), app.auth.hash(setup.password).await?);
    let device = device_cookie(&password_hash, &headers);
    let (cookie, session) =
        open(&app, user_source(&name), is_secure(&headers), move |app, mut change| async move {
            still_open(&app)?;
            users::refuse_if_taken(&app, &name)?;
            let user = users::add(&mut change, name, Role::Admin, password_hash, None).await?;
            Ok((change, user))
        })
        .await?;
    Ok((cookie, device, session))
}

/// Signs in, setting the session cookie.
#[utoipa::path(post, path = "/api/v1/sign-in", responses((status = 200, body = Session)))]
pub async fn sign_in(
    State(app): State<Arc<App>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    headers: HeaderMap,
    Json(given): Json<SignIn>,
) -> Result<PasswordSession> {
    let name = given.name.trim().to_ascii_lowercase();
    if app.registry.directory().users.is_empty() {
        let detail = "There are no users yet. Open the setup link that the server printed when it started.";
        return Err(Error::conflict("not_set_up", detail));
    }
    let user_name = name.clone();
    let account = move |app: &App| {
        app.registry
            .directory()
            .users
            .get(user_name.as_str())
            .filter(|account| !account.user.disabled)
            .cloned()
    };
    let wrong =
        || Error::new(ErrorKind::Unauthenticated, "wrong_password", "The name or the password is wrong.");
    let checked = account(&app);
    let device = checked.as_ref().and_then(|account| known_device(account, &headers));
    let client = device.unwrap_or_else(|| Client::stranger(peer.ip(), &headers));
    let hash = checked.as_ref().map(|account| account.password_hash.clone());
    let right = app.auth.check_password(&name, &client, given.password, hash).await?;
    let Some(checked) = checked.filter(|_| right) else {
        tracing::warn!(address = %peer.ip(), "a sign-in failed");
        return Err(wrong());
    };
    let device = device_cookie(&checked.password_hash, &headers);
    let source = user_source(&checked.user.name);
    let (cookie, session) = open(&app, source, is_secure(&headers), move |app, change| async move {
        // The password may have been reset while it was being checked.
        let current = account(&app).filter(|account| account.password_hash == checked.password_hash);
        Ok((change, current.ok_or_else(wrong)?.user))
    })
    .await?;
    Ok((cookie, device, session))
}

/// Who the caller is.
#[utoipa::path(get, path = "/api/v1/session", responses((status = 200, body = Session)))]
pub async fn get_session(State(app): State<Arc<App>>, caller: Caller) -> Json<Session> {
    let has_password = caller.source.kind == SourceKind::User
        && users::find(&app, &caller.source.id).is_ok_and(|it| it.identity.is_none());
    let access_review = if caller.reaches(None) { access_review(&app, caller.role) } else { None };
    Json(Session { source: caller.source, role: caller.role, has_password, demo: app.demo, access_review })
}

/// Ends the caller's session.
#[utoipa::path(post, path = "/api/v1/sign-out", responses((status = 200, body = Done)))]
pub async fn sign_out(writer: Writer, headers: HeaderMap) -> Result<(SetCookie, Json<Done>)> {
    only_users(&writer.caller)?;
    let mut change = writer.begin().await?;
    store::access::end_session(change.access(), &secret::hash(writer.caller.credential.secret())).await?;
    Ok((
        cookie(SESSION_COOKIE, "", Duration::ZERO, is_secure(&headers)),
        change.commit(Done {}).await.map(Json)?,
    ))
}

/// Changes the caller's own password, and ends their other sessions.
#[utoipa::path(post, path = "/api/v1/session/password", responses((status = 200, body = Done)))]
pub async fn change_password(writer: Writer, Json(given): Json<PasswordChange>) -> Result<Json<Done>> {
    only_users(&writer.caller)?;
    let (app, name) = (&writer.app, writer.caller.source.id.as_str());
    let this_session = secret::hash(writer.caller.credential.secret());
    let client = Client::Known(this_session.clone());
    let checked_hash = users::find(app, name)?.password_hash;
    let wrong = || Error::invalid("current", "That is not your current password.");
    if !app.auth.check_password(name, &client, given.current, Some(checked_hash.clone())).await? {
        return Err(wrong());
    }
    let password_hash = app.auth.hash(given.password).await?;

    let mut change = writer.begin().await?;
    let current = Some(users::find(app, name)?).filter(|account| account.password_hash == checked_hash);
    let account = Account { password_hash, ..current.ok_or_else(wrong)? };
    store::access::save_account(change.access(), &account).await?;
    store::access::end_other_sessions(change.access(), &account.user.name, &this_session).await?;
    change.audit(Deed::new(Action::ChangeUser, (), json!({ "password": "changed" })).on(&account.user.name));
    change.commit(Done {}).await.map(Json)
}

fn only_users(caller: &Caller) -> Result<()> {
    match caller.source.kind {
        SourceKind::User => Ok(()),
        _ => Err(Error::conflict("not_a_user", "A token has no session and no password.")),
    }
}
