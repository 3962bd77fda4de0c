//! Defines the flags that say which server to use and how. Every command accepts them.

use clap::Args;

#[derive(Args)]
#[command(next_help_heading = "Options of client commands")]
pub struct Connection {
    /// The server's URL, or the URLs of several replicas with commas between them
    #[arg(
        long,
        global = true,
        env = "FUSEBOX_URL",
        default_value = "http://127.0.0.1:7420"
    )]
    pub url: String,
    /// The API token. Prefer the variable, because other users of this machine can see a command's
    /// flags
    #[arg(long, global = true, env = "FUSEBOX_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The environment to work in [default: production]
    #[arg(
        long,
        global = true,
        env = "FUSEBOX_ENV",
        default_value = "",
        hide_default_value = true
    )]
    env: String,
    /// Print JSON for a script to read, in place of text
    #[arg(long, global = true)]
    pub json: bool,
}

impl Connection {
    /// Returns the environment that the user named, or else the default one.
    pub fn environment(&self) -> &str {
        if self.is_environment_named() {
            self.env.trim()
        } else {
            "production"
        }
    }

    pub(super) fn is_environment_named(&self) -> bool {
        !self.env.trim().is_empty()
    }
}
