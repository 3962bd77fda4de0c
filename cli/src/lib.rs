//! The commands of `fusebox` that need only the server's public API, or no server at all. This
//! crate is internal to Fusebox. `docs/cli.md` describes the commands for their users.
//!
//! - `commands` has a module for each command, with its flags, its requests and its output.
//! - [`client`] sends requests to the server, and tries another replica if one fails.
//! - `wait` implements `--wait`, which follows a change until the agents have applied it.
//! - [`input`] reads the files that a command is given, and [`output`] prints its results.
//!
//! The `fusebox` binary parses the arguments. It also has the commands that need the server's own
//! code, such as `serve` and `backup`.

pub mod client;
mod commands;
mod failure;
pub mod input;
pub mod output;
mod wait;

pub use commands::{ClientCommand, import, lint, rehearse, run_client};
pub use failure::{Failure, Outcome};
