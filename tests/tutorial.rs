//! Runs `docs/tutorial.md` against the real binary, so that the tutorial cannot go out of date.
//!
//! Every `sh` block of the page is run, in order and in one shell, and must succeed. If a `text`
//! block follows it, the commands must print that text. There, `…` stands for any text.

use std::{collections::BTreeSet, fs, path::Path, process::Stdio, time::Duration};

use pulldown_cmark::{CodeBlockKind, Event, Parser, Tag};
use tokio::{process::Command, time::timeout};

use crate::rig::unused_port;

const TUTORIAL: &str = include_str!("../docs/tutorial.md");
/// The ports that the tutorial uses. The test replaces each with a free one.
const PORTS: [&str; 4] = ["7420", "7421", "7480", "7481"];
/// This is far longer than the commands need. It only turns a hang into a failure.
const RUN_TIMEOUT: Duration = Duration::from_secs(180);

struct Step {
    commands: String,
    expected_output: Option<String>,
}

/// Ends the shell's process group, since a failed step leaves its background jobs running.
struct ProcessGroup(u32);

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        let kill = format!("kill -KILL -{} 2>/dev/null", self.0);
        let _ = std::process::Command::new("sh")
            .args(["-c", &kill])
            .status();
    }
}

fn with_free_ports(markdown: &str) -> String {
    let mut free_ports = BTreeSet::new();
    while free_ports.len() < PORTS.len() {
        let port = unused_port().to_string();
        // A new port must not contain an old one, or it would be replaced in its turn.
        if PORTS.iter().all(|old| !port.contains(old)) {
            free_ports.insert(port);
        }
    }
    let mut markdown = markdown.to_owned();
    for (old, new) in PORTS.iter().zip(free_ports) {
        markdown = markdown.replace(old, &new);
    }
    markdown
}

fn steps(markdown: &str) -> Vec<Step> {
    let mut steps: Vec<Step> = Vec::new();
    let mut events = Parser::new(markdown);
    while let Some(event) = events.next() {
        let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event else {
            continue;
        };
        let mut block = String::new();
        while let Some(Event::Text(text)) = events.next() {
            block.push_str(&text);
        }
        match language.as_ref() {
            "sh" => steps.push(Step {
                commands: block,
                expected_output: None,
            }),
            "text" => {
                let earlier = steps.last_mut().unwrap().expected_output.replace(block);
                assert_eq!(earlier, None, "two outputs follow one block of commands");
            }
            other => panic!("the tutorial has a block of {other:?}, which nothing checks"),
        }
    }
    steps
}

/// Compares two texts, ignoring the amount of white space. `…` in `expected` matches any text.
fn output_matches(expected: &str, actual: &str) -> bool {
    let collapse = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = collapse(expected);
    let actual = collapse(actual);

    let mut pieces = expected.split('…');
    let Some(mut rest) = actual.strip_prefix(pieces.next().unwrap()) else {
        return false;
    };
    let Some(last) = pieces.next_back() else {
        return rest.is_empty();
    };
    for piece in pieces {
        let Some((_, after)) = rest.split_once(piece) else {
            return false;
        };
        rest = after;
    }
    rest.ends_with(last)
}

/// Runs the steps until one fails, and returns whether all succeeded. Step N prints to `N.out`.
async fn run_steps(steps: &[Step], folder: &Path) -> bool {
    let mut script = String::from("set -euo pipefail\noutputs=$PWD\n");
    for (index, step) in steps.iter().enumerate() {
        script += &format!("{{\n{}}} >\"$outputs/{index}.out\" 2>&1\n", step.commands);
    }
    let binary_folder = Path::new(env!("CARGO_BIN_EXE_fusebox")).parent().unwrap();
    let path = format!(
        "{}:{}",
        binary_folder.display(),
        std::env::var("PATH").unwrap()
    );
    let mut shell = Command::new("bash")
        .args(["-c", &script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", path)
        .stdin(Stdio::null())
        .process_group(0)
        .spawn()
        .unwrap();
    let _group = ProcessGroup(shell.id().unwrap());
    timeout(RUN_TIMEOUT, shell.wait())
        .await
        .is_ok_and(|status| status.unwrap().success())
}

#[tokio::test]
#[ignore = "needs Bash, curl and Python"]
async fn every_command_of_the_tutorial_prints_what_the_page_shows() {
    let steps = steps(&with_free_ports(TUTORIAL));
    assert!(
        steps
            .iter()
            .any(|step| step.commands.contains("fusebox engage"))
    );
    let folder = tempfile::tempdir().unwrap();

    let succeeded = run_steps(&steps, folder.path()).await;

    let mut transcript = String::new();
    for (index, step) in steps.iter().enumerate() {
        let Ok(output) = fs::read_to_string(folder.path().join(format!("{index}.out"))) else {
            break;
        };
        transcript += &format!("{}{output}\n", step.commands);
        if let Some(expected) = &step.expected_output {
            assert!(
                output_matches(expected, &output),
                "{transcript}\nThe tutorial shows:\n{expected}"
            );
        }
    }
    assert!(
        succeeded,
        "{transcript}\nThe last of these steps failed or did not finish."
    );
}

#[test]
fn only_an_ellipsis_lets_the_output_differ() {
    assert!(output_matches(
        "Applied in … ms.\n…\nDone.",
        "Applied in 12 ms.\nA\nB\n  Done.\n"
    ));
    assert!(!output_matches("Applied.", "Applied. But it failed."));
    assert!(!output_matches("Applied …", "Not Applied at all"));
    assert!(!output_matches("A … B … C", "A x C"));
    assert!(!output_matches("A … B", "A x B y"));
}
