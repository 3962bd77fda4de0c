//! What the server, the sidecar and the command line need from the machine that they run on: a log, signals, a socket to
//! listen on, and a way out to other hosts.

pub mod clock;
pub mod egress;
pub mod logging;
pub mod secret;
pub mod signals;
pub mod socket;
