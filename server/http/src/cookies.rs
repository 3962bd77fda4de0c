//! Reads and sets the server's cookies, all of which have the same protective attributes.

use std::time::Duration;

use axum::{
    http::{HeaderMap, HeaderName, header},
    response::AppendHeaders,
};
use axum_extra::extract::cookie::{Cookie, CookieJar, SameSite};
use fusebox_control::commands::sessions::NewSession;

/// Holds the secret of a session.
pub const SESSION: &str = "fusebox_session";
/// Holds a device token: see [`fusebox_control::auth::device`].
pub const DEVICE: &str = "fusebox_device";
/// Holds the state of a single sign-on while the browser is at the identity provider.
pub const SINGLE_SIGN_ON: &str = "fusebox_sign_in";

/// The part of a response that sets cookies.
pub type SetCookies = AppendHeaders<Vec<(HeaderName, String)>>;

pub fn read(headers: &HeaderMap, name: &str) -> Option<String> {
    CookieJar::from_headers(headers)
        .get(name)
        .map(|cookie| cookie.value().into())
}

/// Builds a cookie that scripts cannot read. If `is_secure`, it is sent only over HTTPS.
pub fn build(
    name: &'static str,
    value: String,
    lifetime: Duration,
    is_secure: bool,
) -> Cookie<'static> {
    Cookie::build((name, value))
        .path("/")
        .max_age(lifetime.try_into().unwrap_or_default())
        .http_only(true)
        .same_site(SameSite::Lax)
        .secure(is_secure)
        .build()
}

/// Builds the cookie that makes a browser delete the one called `name`.
pub fn removal(name: &'static str, is_secure: bool) -> Cookie<'static> {
    build(name, String::new(), Duration::ZERO, is_secure)
}

pub fn for_session(session: &NewSession, is_secure: bool) -> Cookie<'static> {
    build(
        SESSION,
        session.caller.credential.secret().into(),
        session.lifetime,
        is_secure,
    )
}

/// Sets the cookies in the given order, which a `CookieJar` would not keep.
pub fn set(cookies: impl IntoIterator<Item = Cookie<'static>>) -> SetCookies {
    AppendHeaders(
        cookies
            .into_iter()
            .map(|cookie| (header::SET_COOKIE, cookie.to_string()))
            .collect(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_is_hidden_from_scripts_and_other_sites() {
        let cookie = build(SESSION, "abc".into(), Duration::from_secs(60), true);

        assert_eq!(
            cookie.to_string(),
            "fusebox_session=abc; HttpOnly; SameSite=Lax; Secure; Path=/; Max-Age=60"
        );
        assert_eq!(
            removal(SESSION, false).to_string(),
            "fusebox_session=; HttpOnly; SameSite=Lax; Path=/; Max-Age=0"
        );
    }
}
