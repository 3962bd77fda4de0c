//! Who may do what: users, sessions, tokens and roles.

mod caller;
mod gate;
pub mod oidc;
pub mod reset;
pub mod review;
pub mod sessions;
mod throttle;
pub mod tokens;
pub mod users;

pub use self::{
    caller::{Caller, SESSION_COOKIE, authorise},
    gate::Gate,
};
