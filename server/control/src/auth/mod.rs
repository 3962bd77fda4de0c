//! Finds out who is calling, from a token, a session, a password or an identity provider.
//!
//! Nothing here knows how a credential arrived. What a caller may do is decided by
//! [`fusebox_domain::access::permissions`].

mod authenticator;
mod caller;
pub mod device;
pub mod oidc;
mod throttle;

pub use self::{
    authenticator::Authenticator,
    caller::{Caller, Credential, unauthenticated},
    throttle::Client,
};
