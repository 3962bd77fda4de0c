//! Gives the server, the sidecar and the command line what they all need from the machine that they
//! run on: the time, a log, signals, a socket to listen on, and an HTTP client for other hosts.
//! This crate is internal to Fusebox.

pub mod clock;
pub mod egress;
pub mod logging;
pub mod metrics;
pub mod signals;
pub mod socket;
pub mod tls;
