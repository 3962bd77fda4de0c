//! Finds out who is calling, from a token, a session, a password or an identity provider.
//!
//! Nothing here knows how a credential arrived. What a caller may do is decided by
//! [`fusebox_domain::access::permissions`].

mod caller;
pub mod device;
mod gate;
pub mod oidc;
mod throttle;

pub use self::{
    caller::{Caller, Credential, unauthenticated},
    gate::Gate,
    throttle::Client,
};
