//! Single sign-on.

mod claims;
pub mod provider;
