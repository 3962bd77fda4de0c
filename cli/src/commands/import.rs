//! `fusebox import` converts another library's settings to a policy.
//!
//! The policy goes to standard output, so that it can be saved to a file. Notes about the settings
//! that could not be converted exactly go to standard error.

use std::path::PathBuf;

use clap::Subcommand;
use fusebox_authoring::import::{self, Options, Release};
use fusebox_shared::{Name, document::Diagnostic};

use crate::{
    failure::{Failure, Outcome},
    input, output,
};

#[derive(Subcommand)]
pub enum Command {
    /// Convert the Resilience4j settings in Spring's application.yml or application.properties
    Resilience4j {
        /// The files to read. A later file overrides an earlier one. Use - for standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The name of the service that the policy is for
        #[arg(long, value_name = "NAME")]
        service: Name,
        /// The Spring profiles that are active, with commas between them
        /// [default: spring.profiles.active]
        #[arg(long = "profile", value_name = "NAME", value_delimiter = ',')]
        profiles: Vec<String>,
        /// The version of Resilience4j that the service uses, such as 1.7 or 2.2
        /// [default: the newest]
        #[arg(long, value_name = "VERSION")]
        resilience4j_version: Option<Release>,
        /// Give a value to a placeholder in the files. Environment variables are not read
        #[arg(long, value_name = "NAME=VALUE", value_parser = input::key_value)]
        set: Vec<(String, String)>,
    },
}

impl Command {
    pub fn run(self, as_json: bool) -> Outcome {
        let Self::Resilience4j {
            files,
            service,
            profiles,
            resilience4j_version: release,
            set,
        } = self;
        let options = Options {
            service,
            profiles,
            release,
            values: set.into_iter().collect(),
        };
        let imported =
            import::resilience4j(&input::read_files(&files)?, &options).map_err(refusal)?;
        for note in &imported.notes {
            output::note(note);
        }
        if as_json {
            output::json(&imported)
        } else {
            output::file(&imported.policy)
        }
    }
}

fn refusal(mistakes: Vec<Diagnostic>) -> Failure {
    let mut detail = String::from("Nothing was imported.");
    if mistakes
        .iter()
        .any(|mistake| mistake.message.contains("placeholder"))
    {
        detail += " Give a placeholder its value with --set NAME=VALUE.";
    }
    Failure::invalid_policy(&detail, mistakes)
}
