//! Notices: which changes make one, and the webhooks that they go to.
//!
//! A notice is queued in its change's own transaction, and sent from there, at least once and in order.

pub mod sender;
