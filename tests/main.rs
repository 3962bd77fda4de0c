//! End-to-end tests: the real binary, a real database and real agents, in one test program to keep
//! builds short.
//!
//! They run on SQLite, or on the PostgreSQL server that `FUSEBOX_TEST_POSTGRES` names. Those that
//! need another program, such as Chromium or a PostgreSQL of their own, are ignored unless asked
//! for.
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
mod database_file;
mod delivery;
mod egress;
mod expiry;
mod failover;
mod faults;
mod figures;
mod fuzzing;
mod handoff;
mod history;
mod http2;
mod limits;
mod links;
mod logs;
mod mesh;
mod migrations;
mod newer_agents;
mod newer_rows;
mod notices;
mod open_feature;
mod overrides;
mod policies;
mod pooler;
mod proxying;
mod queries;
mod readiness;
mod receipts;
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
mod sidecar_connections;
mod sidecar_http2;
mod sign_in;
mod single_sign_on;
mod slos;
mod sockets;
mod stale;
mod starting;
mod status;
mod steps;
mod tokens;
mod tutorial;
mod upgrade;
