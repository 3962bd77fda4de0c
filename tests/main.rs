//! End-to-end tests: the real binary, a real database and real agents, in one test program to keep builds short.
//!
//! They run on SQLite, or on the PostgreSQL server that `FUSEBOX_TEST_POSTGRES` names. Those that need
//! another program, such as Chromium or a PostgreSQL of their own, are ignored unless asked for.
#![cfg(test)]

mod access;
mod agent_files;
mod alerts;
mod applying;
mod backups;
mod backwards;
mod bad_snapshots;
mod browser;
mod bulk;
mod capacity;
mod clocks;
mod command_line;
mod connections;
mod controls;
mod delivery;
mod egress;
mod expiry;
mod faults;
mod figures;
mod fuzzing;
mod handoff;
mod history;
mod limits;
mod migrations;
mod newer_agents;
mod newer_rows;
mod mesh;
mod notices;
mod open_feature;
mod overrides;
mod policies;
mod readiness;
mod receipts;
mod proxying;
mod queries;
mod rehearsal;
mod released;
mod replicas;
mod restart;
mod restored_access;
mod rig;
mod rollouts;
mod routes;
mod scale;
mod scrape_figures;
mod scraping;
mod serving;
mod sidecar;
mod sign_in;
mod single_sign_on;
mod sidecar_connections;
mod slos;
mod sockets;
mod status;
mod steps;
mod tokens;
mod upgrade;
