//! End-to-end tests: the real binary, a real database and real agents, in one test program to keep builds short.
//!
//! They run on SQLite, or on the PostgreSQL server that `FUSEBOX_TEST_POSTGRES` names. Those that need
//! Chromium, Python, Node or promtool are ignored unless asked for.
#![cfg(test)]

mod access;
mod agent_files;
mod alerts;
mod bad_snapshots;
mod browser;
mod bulk;
mod command_line;
mod controls;
mod delivery;
mod figures;
mod handoff;
mod notices;
mod open_feature;
mod overrides;
mod policies;
mod restart;
mod rig;
mod rollouts;
mod routes;
mod scraping;
mod serving;
mod sidecar;
mod slos;
mod sockets;
mod steps;
