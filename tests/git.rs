//! Policies that live in a git repository, and the pipeline that applies them.

use std::{fs, path::PathBuf};

use fusebox_api::{Preview, VersionSummary};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::json;
use tokio::process::Command;

use crate::{
    rig::{CHECKOUT, Ran, SHOP, Server, checkout_agent, run, until},
    teams::{CHECKOUT_POLICY, SEARCH_POLICY, two_teams},
};

const SOURCE: &str = "--source git.example.com/acme/policies";
const POLICY: &str = "service: checkout\ndependencies: { db: { timeout: 1s } }\n";

struct Pipeline {
    server: Server,
    folder: PathBuf,
}

impl Pipeline {
    fn on(server: Server) -> Self {
        let folder = server.database.folder.path().join("policies");
        fs::create_dir(&folder).unwrap();
        Self { server, folder }
    }

    fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        let path = self.folder.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    async fn git(&self, arguments: &str) -> String {
        let mut command = Command::new("git");
        command
            .current_dir(&self.folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null");
        command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
        let ran = run(command.args(arguments.split(' '))).await;
        assert_eq!(ran.status, 0, "{ran:?}");
        ran.out.trim().into()
    }

    async fn commit(&self) {
        self.git("add --all").await;
        self.git("commit --message Change").await;
    }

    async fn diff(&self) -> Ran {
        self.server
            .cli(&format!("diff policies {SOURCE} --prune"))
            .await
    }

    async fn apply(&self, more: &str) -> Ran {
        self.server
            .cli(format!("apply policies {SOURCE} --prune --now --reason Merged {more}").trim())
            .await
    }

    /// Checks what the pull request would show, merges it, and checks that nothing differs then.
    async fn merge(&self, shown: &[&str]) {
        let diff = self.diff().await;
        let words = Vec::from_iter(diff.out.split_whitespace()).join(" ");
        assert!(
            diff.status == 1 && shown.iter().all(|part| words.contains(part)),
            "{diff:?}"
        );
        let applied = self
            .apply(&format!("--commit {}", self.git("rev-parse HEAD").await))
            .await;
        assert_eq!(applied.status, 0, "{applied:?}");
        self.assert_in_step().await;
    }

    async fn assert_in_step(&self) {
        let diff = self.diff().await;
        assert!(
            diff.status == 0 && diff.out.starts_with("Nothing differs"),
            "{diff:?}"
        );
    }

    async fn timeout(&self) -> String {
        let text = self.server.cli_ok("policy show checkout").await;
        text.split("timeout: ").nth(1).unwrap()[..2].into()
    }

    async fn services(&self) -> Vec<String> {
        let all: Vec<serde_json::Value> = self.server.admin.list("/envs/production/services").await;
        all.iter()
            .map(|service| service["name"].as_str().unwrap().into())
            .collect()
    }
}

#[tokio::test]
#[ignore = "needs git"]
async fn a_repository_adds_changes_reverts_meets_a_hand_edit_and_deletes() {
    let pipeline = Pipeline::on(Server::start().await);
    let server = &pipeline.server;
    pipeline.git("init").await;
    pipeline.write("README.md", "Not a policy.");
    pipeline.write("search.yml", "service: search\n");
    pipeline.write("shop/checkout.yaml", POLICY);
    pipeline.commit().await;
    pipeline
        .merge(&[
            "checkout would get its first policy",
            "2 services would change",
        ])
        .await;
    let versions: Vec<VersionSummary> = server.admin.list(&format!("{CHECKOUT}/versions")).await;
    assert_eq!(
        versions[0].provenance.clone().unwrap().commit,
        Some(pipeline.git("rev-parse HEAD").await)
    );

    pipeline.write("shop/checkout.yaml", POLICY.replace("1s", "2s"));
    pipeline.commit().await;
    pipeline
        .merge(&["dependencies.db.timeout 1s 2s", "and 1 service would not"])
        .await;

    pipeline.git("revert --no-edit HEAD").await;
    pipeline.merge(&["dependencies.db.timeout 2s 1s"]).await;

    // Someone fixes checkout by hand. The pipeline leaves it alone, and still applies the rest.
    server.admin.apply(&POLICY.replace("1s", "9s")).await.ok();
    assert!(
        server
            .admin
            .checkout()
            .await
            .summary
            .drift
            .unwrap()
            .contains("edited it by hand")
    );
    pipeline.write("search.yml", "service: search\nowner: ana\n");
    pipeline.commit().await;
    let diff = pipeline.diff().await;
    assert!(
        diff.status == 1 && diff.out.contains("checkout is left alone"),
        "{diff:?}"
    );
    let refused = pipeline.apply("").await;
    assert!(
        refused.status == 1
            && refused.err.contains("--overwrite")
            && refused
                .out
                .contains("search in production is now at version 2"),
        "{refused:?}"
    );
    assert_eq!(pipeline.timeout().await, "9s");

    // The repository catches up with the fix.
    server.admin.apply("service: handmade").await.ok();
    server.cli_ok("export policies --existing").await;
    server.cli_ok("service retire handmade").await;
    assert_eq!(pipeline.git("status --short").await, "M shop/checkout.yaml");
    pipeline.commit().await;
    pipeline.assert_in_step().await;
    assert_eq!(pipeline.apply("").await.status, 0);
    assert_eq!(server.admin.checkout().await.summary.drift, None);

    server.cli_ok("rollback checkout --reason Test").await;
    pipeline
        .apply("")
        .await
        .failed_with("rolled it back by hand");
    assert_eq!(pipeline.timeout().await, "1s");
    assert_eq!(pipeline.apply("--overwrite").await.status, 0);
    assert_eq!(pipeline.timeout().await, "9s");

    pipeline.git("rm shop/checkout.yaml").await;
    pipeline.commit().await;
    pipeline.merge(&["checkout would be retired"]).await;
    assert_eq!(pipeline.services().await, ["search"]);

    pipeline.git("revert --no-edit HEAD").await;
    pipeline
        .merge(&["checkout is retired, and would be restored"])
        .await;
    assert_eq!(pipeline.services().await, ["checkout", "search"]);
}

#[tokio::test]
async fn an_empty_folder_or_one_with_a_file_that_cannot_be_read_prunes_and_applies_nothing() {
    let pipeline = Pipeline::on(Server::start().await);
    pipeline.write("a.yaml", POLICY);
    pipeline.write("b.yaml", "service: search\n");
    assert_eq!(pipeline.apply("").await.status, 0);
    let audited = pipeline.server.admin.audit("").await;
    pipeline.write("a.yaml", POLICY.replace("1s", "2s"));

    for (content, words) in [
        (&b"service: \xff"[..], "not UTF-8"),
        (b"", "no policy in this file"),
        (b"# Gone.\n", "no policy in this file"),
        (b"service: [", "b.yaml"),
    ] {
        pipeline.write("b.yaml", content);
        pipeline.apply("").await.failed_with(words);
        assert_eq!(pipeline.diff().await.status, 2);
    }
    fs::remove_file(pipeline.folder.join("b.yaml")).unwrap();
    std::os::unix::fs::symlink("missing", pipeline.folder.join("b.yaml")).unwrap();
    pipeline.apply("").await.failed_with("b.yaml");
    fs::remove_file(pipeline.folder.join("b.yaml")).unwrap();
    fs::create_dir(pipeline.folder.join("submodule")).unwrap();
    pipeline.apply("").await.failed_with("submodule is empty");
    fs::remove_dir_all(&pipeline.folder).unwrap();
    fs::create_dir(&pipeline.folder).unwrap();
    pipeline.apply("").await.failed_with("has no .yaml");

    assert_eq!(pipeline.server.admin.audit("").await, audited);
}

#[tokio::test]
async fn a_folder_is_the_same_however_its_files_were_saved() {
    let pipeline = Pipeline::on(Server::with_shop().await);
    pipeline.server.cli_ok("export policies").await;
    pipeline.assert_in_step().await;

    let text = fs::read_to_string(pipeline.folder.join("checkout.yaml")).unwrap();
    fs::remove_file(pipeline.folder.join("checkout.yaml")).unwrap();
    pipeline.write(
        "shop/Checkout.YAML",
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
    );
    pipeline.write(".hidden.yaml", "not: a policy");

    pipeline.assert_in_step().await;
    assert!(
        pipeline
            .server
            .cli("lint policies")
            .await
            .out
            .contains("2 services")
    );
    assert!(
        pipeline
            .server
            .cli_ok("export policies")
            .await
            .contains("Wrote 0 files")
    );
}

#[tokio::test]
async fn prune_leaves_alone_what_is_in_use_what_was_fixed_by_hand_and_what_is_not_its_own() {
    let pipeline = Pipeline::on(Server::with_policy("").await);
    let server = &pipeline.server;
    server.admin.apply("service: handmade").await.ok();
    server.save("other.yaml", "service: theirs");
    server
        .cli_ok("apply other.yaml --reason Test --source another/repository")
        .await;
    pipeline.write("a.yaml", "service: kept");
    pipeline.write(
        "b.yaml",
        format!("{POLICY}---\nservice: fixed\n---\nservice: unused"),
    );
    assert_eq!(pipeline.apply("").await.status, 0);
    server.admin.apply("service: fixed\nowner: ana").await.ok();
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    pipeline.write("b.yaml", "service: theirs");
    let ran = pipeline.apply("").await;

    for words in [
        "1 live agent",
        "fixed is left alone",
        "another/repository manages it",
    ] {
        ran.failed_with(words);
    }
    assert_eq!(
        pipeline.services().await,
        ["checkout", "fixed", "handmade", "kept", "theirs"]
    );
}

#[tokio::test]
async fn a_rollback_by_a_gate_is_not_a_change_by_hand() {
    let pipeline = Pipeline::on(Server::start().await);
    let server = &pipeline.server;
    pipeline.write("a.yaml", POLICY);
    assert_eq!(pipeline.apply("").await.status, 0);
    let _agent = checkout_agent(&server.url, &server.admin.agent_token().await, "one")
        .start()
        .await
        .unwrap();
    server.admin.await_current_agents(1).await;

    // This agent has no store for keys, so it rejects the policy.
    pipeline.write(
        "a.yaml",
        format!("{POLICY}inbound: {{ idempotency: {{}} }}"),
    );
    server
        .cli_ok(&format!("apply policies {SOURCE} --reason Test"))
        .await;
    until(
        async || server.admin.checkout().await.summary,
        |summary| summary.rollout.is_none(),
    )
    .await;

    assert_eq!(server.admin.checkout().await.summary.drift, None);
    pipeline.write("a.yaml", POLICY.replace("1s", "2s"));
    assert_eq!(pipeline.apply("").await.status, 0);
}

#[tokio::test]
async fn a_viewer_may_diff_and_a_dry_run_checks_rights_and_lint_and_writes_nothing() {
    let server = two_teams().await;
    let viewer = server.admin.token(json!({ "role": "viewer" })).await;
    let editor = server
        .admin
        .token(json!({ "role": "editor", "teams": ["payments"] }))
        .await;
    server.save("own.yaml", CHECKOUT_POLICY.replace("60s", "50s"));
    server.save("other.yaml", SEARCH_POLICY.replace("60s", "50s"));
    server.save(
        "unsafe.yaml",
        CHECKOUT_POLICY.replace("timeout: 60s", "timeout: 60s, retry: {}"),
    );
    let audited = server.admin.audit("").await;
    let dry_run = async |file: &str| {
        server
            .cli_with(&editor, &format!("apply {file} --reason Test --dry-run"))
            .await
    };

    let ran = dry_run("own.yaml").await;
    assert!(
        ran.status == 0 && ran.out.contains("checkout would change"),
        "{ran:?}"
    );
    dry_run("other.yaml").await.failed_with("team discovery");
    dry_run("unsafe.yaml").await.failed_with("lint finds");
    let ran = server
        .cli_with(&viewer, "diff other.yaml unsafe.yaml --json")
        .await;
    let preview: Preview = serde_json::from_str(&ran.out).unwrap();
    assert_eq!((ran.status, preview.services.len()), (1, 2));
    assert!(preview.new_findings().any(|finding| finding.blocks()));

    assert_eq!(server.cli_with("made-up", "diff own.yaml").await.status, 2);
    assert_eq!(server.admin.audit("").await, audited);
}

#[tokio::test]
async fn the_markdown_has_the_fields_and_the_rehearsal_and_keeps_a_policys_text_as_text() {
    let server = Server::with_shop().await;
    let owner = "[x](http://example.com) | <b>@all</b>";
    server.save(
        "p.yaml",
        SHOP.replace("team-pricing", &format!("\"{owner}\"")),
    );

    let ran = server.cli("diff p.yaml --format markdown --rehearse").await;

    let events = Vec::from_iter(Parser::new_ext(&ran.out, Options::ENABLE_TABLES));
    let is_markup = |event: &Event| {
        matches!(
            event,
            Event::Start(Tag::Link { .. }) | Event::Html(_) | Event::InlineHtml(_)
        )
    };
    assert!(ran.status == 1 && !events.iter().any(is_markup), "{ran:?}");
    let text: String = events
        .iter()
        .filter_map(|event| {
            if let Event::Text(text) = event {
                Some(&**text)
            } else {
                None
            }
        })
        .collect();
    assert!(
        text.contains(&format!("ownerteam-pricing{owner}")) && text.contains("errors-50"),
        "{ran:?}"
    );
}

#[tokio::test]
async fn a_fix_by_hand_outlives_a_rename_a_prune_and_a_restore() {
    let pipeline = Pipeline::on(Server::start().await);
    let server = &pipeline.server;
    let renamed = |policy: &str| policy.replace("checkout", "basket");
    pipeline.write("a.yaml", POLICY);
    pipeline.write("b.yaml", "service: search");
    assert_eq!(pipeline.apply("").await.status, 0);

    let fixed = POLICY.replace("1s", "9s");
    server.admin.apply(&fixed).await.ok();
    server.cli_ok("service rename checkout basket").await;
    pipeline.write("a.yaml", renamed(POLICY));
    pipeline.apply("").await.failed_with("renamed it by hand");
    pipeline.write("a.yaml", renamed(&fixed));
    assert_eq!(pipeline.apply("").await.status, 0);
    pipeline.write("a.yaml", renamed(POLICY));
    assert_eq!(pipeline.apply("").await.status, 0);

    fs::remove_file(pipeline.folder.join("a.yaml")).unwrap();
    assert_eq!(pipeline.apply("").await.status, 0);
    server.cli_ok("service restore basket").await;
    pipeline.apply("").await.failed_with("restored it by hand");

    assert_eq!(pipeline.apply("--overwrite").await.status, 0);
    server.cli_ok("rollback basket --reason Test").await;
    pipeline.write("a.yaml", renamed(POLICY));
    pipeline
        .apply("")
        .await
        .failed_with("rolled it back by hand");
}

#[tokio::test]
async fn one_teams_fix_by_hand_does_not_stop_another_teams_pipeline() {
    let pipeline = Pipeline::on(two_teams().await);
    let server = &pipeline.server;
    pipeline.write("a.yaml", CHECKOUT_POLICY);
    pipeline.write("b.yaml", SEARCH_POLICY);
    let first = pipeline.apply("").await;
    assert!(first.err.contains("takes it over"), "{first:?}");
    server
        .admin
        .apply(&SEARCH_POLICY.replace("60s", "50s"))
        .await
        .ok();
    pipeline.write("a.yaml", CHECKOUT_POLICY.replace("60s", "40s"));
    let editor = server
        .admin
        .token(json!({ "role": "editor", "teams": ["payments"] }))
        .await;

    let ran = server
        .cli_with(
            &editor,
            &format!("apply policies {SOURCE} --now --reason Merged"),
        )
        .await;

    ran.failed_with("search is left alone");
    assert_eq!(pipeline.timeout().await, "40");
}
