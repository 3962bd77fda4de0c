//! This module tracks who is signed in, and what their role allows.

use fusebox_api::{Session, Source};
use leptos::{prelude::*, task::spawn_local};

use super::{
    api::{self, ApiError},
    preferences,
};

#[derive(Clone, PartialEq)]
pub enum AuthState {
    Unknown,
    Unreachable(ApiError),
    SignedOut,
    SignedIn(Session),
}

#[derive(Clone, Copy)]
pub struct SessionContext(pub RwSignal<AuthState>);

impl SessionContext {
    pub fn provide() -> Self {
        let auth = Self(RwSignal::new(AuthState::Unknown));
        provide_context(auth);
        auth.refresh();
        // All tabs share one session. When a user signs out or in through one tab, the other tabs
        // must stop showing the previous user's work.
        Effect::new(move || {
            if auth
                .0
                .with(|state| matches!(state, AuthState::SignedIn(_) | AuthState::SignedOut))
            {
                preferences::set_signed_in_identity(&auth.identity());
            }
        });
        let listener = window_event_listener_untyped("storage", move |_| {
            if preferences::signed_in_identity() != untrack(|| auth.identity()) {
                auth.refresh();
            }
        });
        on_cleanup(move || listener.remove());
        auth
    }

    pub fn from_context() -> Self {
        expect_context()
    }

    /// Asks the server who is signed in. If the server cannot answer, the user stays signed in.
    pub fn refresh(self) {
        spawn_local(async move {
            match api::get("/session".into()).await {
                Ok(session) => self.0.set(AuthState::SignedIn(session)),
                Err(failure) if failure.is_final() => self.0.set(AuthState::SignedOut),
                Err(_) if untrack(|| self.session()).is_some() => {}
                Err(failure) => self.0.set(AuthState::Unreachable(failure)),
            }
        });
    }

    /// Shows the sign-in form if `failure` says that the session has ended.
    pub fn sign_out_if_expired(self, failure: &ApiError) {
        if failure.code() == "unauthenticated" {
            self.0.set(AuthState::SignedOut);
        }
    }

    pub fn session(self) -> Option<Session> {
        match self.0.get() {
            AuthState::SignedIn(session) => Some(session),
            _ => None,
        }
    }

    /// Returns a string that is different for each user. It is empty while nobody is signed in.
    pub fn identity(self) -> String {
        self.session()
            .map(|session| format!("{}/{}", session.source.kind, session.source.id))
            .unwrap_or_default()
    }

    pub fn is(self, source: &Source) -> bool {
        self.session()
            .is_some_and(|session| session.source == *source)
    }
}
