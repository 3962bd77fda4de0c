//! `fusebox import`: the policy to standard output, and what did not come through unchanged to standard error.

use std::path::PathBuf;

use clap::Subcommand;
use fusebox_authoring::{
    import,
    import::{Options, Release},
};
use fusebox_shared::Name;

use crate::{Failure, Outcome, input, output, refusal};

#[derive(Subcommand)]
pub enum Command {
    /// From Spring's application.yml or .properties
    Resilience4j {
        /// Later ones win; - is standard input
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
        /// The service that the policy is for
        #[arg(long, value_name = "NAME")]
        service: Name,
        /// Active profiles, in place of spring.profiles.active
        #[arg(long = "profile", value_name = "NAME", value_delimiter = ',')]
        profiles: Vec<String>,
        /// The version that reads the files, such as 1.7 or 2.2 [default: the newest]
        #[arg(long, value_name = "VERSION")]
        resilience4j_version: Option<Release>,
        /// A placeholder's value; the environment is not read
        #[arg(long, value_name = "NAME=VALUE", value_parser = input::pair)]
        set: Vec<(String, String)>,
    },
}

impl Command {
    pub fn run(self, as_json: bool) -> Outcome {
        let Self::Resilience4j { files, service, profiles, resilience4j_version: release, set } = self;
        let options = Options { service, profiles, release, values: set.into_iter().collect() };
        let imported = import::resilience4j(&input::files(&files)?, &options).map_err(|mistakes| {
            let lacks_value = mistakes.iter().any(|it| it.message.contains("placeholder"));
            let mut problem = refusal::invalid_policy(mistakes);
            problem.detail = "Nothing was imported.".into();
            problem.detail +=
                if lacks_value { " Give a placeholder its value with --set NAME=VALUE." } else { "" };
            Failure::Refused(problem)
        })?;
        imported.notes.iter().for_each(|note| output::note(note));
        if as_json { output::json(&imported) } else { output::file(&imported.policy) }
    }
}
