//! Asks an OpenID Connect identity provider who a person is, and which role their groups give them.

mod claims;
mod flags;
mod provider;

pub use self::{
    flags::Flags,
    provider::{AuthRequestState, Identity, Provider},
};
