//! `fusebox export` writes the live policies into a folder, so that a repository can start from them
//! or catch up with a fix that was made by hand.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    slice,
};

use fusebox_api::CurrentPolicy;
use fusebox_shared::{Name, policy::same_text, text::count};
use serde_json::{Value, json};

use crate::{Failure, Outcome, client::Client, input, output};

/// A policy that the folder already has.
struct Existing {
    path: PathBuf,
    text: String,
    /// Whether its file holds other policies too.
    is_shared: bool,
}

fn existing_in(folder: &Path) -> Outcome<BTreeMap<Name, Existing>> {
    let mut all = BTreeMap::new();
    for path in input::policy_files_in(folder)? {
        let documents = input::read_policies(slice::from_ref(&path))?;
        let is_shared = documents.len() > 1;
        for document in documents {
            all.insert(
                document.policy.service,
                Existing {
                    path: path.clone(),
                    text: document.text,
                    is_shared,
                },
            );
        }
    }
    Ok(all)
}

fn is_json_file(path: &Path) -> bool {
    path.extension()
        .is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// A service that the folder already has stays in its file. No other file is replaced or removed.
pub async fn run(client: &Client, folder: &Path, only_existing: bool) -> Outcome {
    let mut live: Vec<CurrentPolicy> = client
        .get_all(&client.environment_path("/policies"))
        .await?;
    let unwritable =
        |path: &Path, error| Failure::Failed(format!("cannot write {}: {error}", path.display()));
    fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
    let existing = existing_in(folder)?;
    live.retain(|current| !only_existing || existing.contains_key(&current.service));

    let mut writes = Vec::new();
    for current in &live {
        // Applying the stable text would cancel a rollout, so the candidate is the one to keep.
        let Some(latest) = current.latest() else {
            continue;
        };
        let service = &current.service;
        let refusal = |path: &Path, why| {
            Failure::Failed(format!(
                "nothing was written, because {service} belongs in {}, {why}",
                path.display()
            ))
        };
        let path = match existing.get(service) {
            Some(found) if same_text(&found.text, &latest.text) => continue,
            Some(found) if found.is_shared => {
                return Err(refusal(
                    &found.path,
                    "which holds other policies too: give it a file of its own, or export to a new folder",
                ));
            }
            Some(found)
                if is_json_file(&found.path)
                    && serde_json::from_str::<Value>(&latest.text).is_err() =>
            {
                return Err(refusal(
                    &found.path,
                    "and its live text is YAML: rename that file to end in .yaml",
                ));
            }
            Some(found) => found.path.clone(),
            // A file whose name begins with a dot would be hidden.
            None => folder.join(format!(
                "{}{service}.yaml",
                if service.starts_with('.') { "_" } else { "" }
            )),
        };
        if !existing.contains_key(service) && path.exists() {
            return Err(refusal(
                &path,
                "which holds another service's policy: rename that file",
            ));
        }
        writes.push((path, &latest.text));
    }

    for (path, text) in &writes {
        fs::write(path, text).map_err(|error| unwritable(path, error))?;
    }
    let unchanged = live.len() - writes.len();
    let written: Vec<_> = writes
        .iter()
        .map(|(path, _)| path.display().to_string())
        .collect();
    let text = format!(
        "Wrote {} to {}. It already had the live text of {}.",
        count(written.len() as u64, "file"),
        folder.display(),
        count(unchanged as u64, "service")
    );
    output::json_or_line(
        client.json,
        &json!({ "written": written, "unchanged": unchanged }),
        &text,
    )
}
