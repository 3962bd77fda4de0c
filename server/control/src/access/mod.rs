//! Who may do what: users, sessions, tokens and roles.

pub mod oidc;
pub mod review;
pub mod sessions;
pub mod tokens;
pub mod users;
