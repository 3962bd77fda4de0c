//! A SQLite file that is deleted or replaced under a server, and who may read it.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fusebox_api::ChangeEvent;
use reqwest::Method;
use serde_json::json;

use crate::rig::{Database, SHOP, Server, checkout_agent, until};

fn path(server: &Server, name: &str) -> PathBuf {
    server.database.folder.path().join(name)
}

/// A running server with `new-orders` killed. Beside its file is `old.db`, a copy from before that.
async fn with_an_older_copy() -> Server {
    let mut server = Server::on(Database::on_sqlite(), &[]).await;
    server.admin.apply(SHOP).await.ok();
    server.stop().await;
    fs::copy(path(&server, "fusebox.db"), path(&server, "old.db")).unwrap();
    // Some changes are in the file itself, and the last is only in its log.
    server.start_again().await;
    for _ in 0..20 {
        server
            .admin
            .engage("recommendations", json!({ "reason": "x".repeat(400) }))
            .await;
    }
    server.stop().await;
    server.start_again().await;
    server.admin.engage("new-orders", json!({})).await;
    server
}

/// `words` are in the refusal of a write, in `/readyz`, and in what the dashboard is told.
async fn assert_refuses(server: &Server, words: &str) {
    let refusal = server.admin.try_engage("recommendations", json!({})).await;
    assert!(
        refusal.refused(503, "store_unavailable").contains(words),
        "{refusal:?}"
    );
    assert!(
        server
            .await_readiness(503)
            .await
            .refused(503, "store_unavailable")
            .contains(words)
    );
    let mut events = server
        .admin
        .request(Method::GET, "/api/v1/events")
        .send()
        .await
        .unwrap();
    let event = String::from_utf8(events.chunk().await.unwrap().unwrap().into()).unwrap();
    let data = event
        .lines()
        .find_map(|line| line.strip_prefix("data: "))
        .unwrap();
    let pulse: ChangeEvent = serde_json::from_str(data).unwrap();
    assert!(!pulse.store_available && pulse.trouble.unwrap().contains(words));
}

/// The server starts on the copy exactly as it was made.
async fn assert_starts_on_the_copy(server: &mut Server) {
    server.start_again().await;
    assert_eq!(server.admin.checkout().await.summary.revision.number, 1);
    assert!(
        server
            .admin
            .audit("action=override.engage")
            .await
            .is_empty()
    );
    server.admin.engage("new-orders", json!({})).await;
}

#[tokio::test]
async fn while_the_file_is_gone_writes_are_refused_and_agents_are_served() {
    let mut server = Server::on(Database::on_sqlite(), &[]).await;
    server.admin.apply(SHOP).await.ok();
    let token = server.admin.agent_token().await;
    server.admin.engage("new-orders", json!({})).await;

    fs::rename(path(&server, "fusebox.db"), path(&server, "away.db")).unwrap();

    assert_refuses(&server, "deleted or moved").await;
    let agent = checkout_agent(&server.url, &token, "one")
        .start()
        .await
        .unwrap();
    until(
        async || agent.switch("new-orders").allows(),
        |allows| !allows,
    )
    .await;

    fs::rename(path(&server, "away.db"), path(&server, "fusebox.db")).unwrap();
    server.await_readiness(200).await;
    server.admin.engage("recommendations", json!({})).await;
    server.kill().await;
    server.start_again().await;
    assert_eq!(server.admin.checkout().await.overrides().count(), 2);

    fs::remove_file(path(&server, "fusebox.db")).unwrap();
    assert_refuses(&server, "deleted or moved").await;
}

#[tokio::test]
async fn an_older_copy_that_is_moved_or_written_over_the_file_is_noticed_and_not_damaged() {
    let moved: fn(&Path, &Path) = |from, to| fs::rename(from, to).unwrap();
    let written: fn(&Path, &Path) = |from, to| _ = fs::copy(from, to).unwrap();
    for (replace, is_killed) in [
        (moved, false),
        (moved, true),
        (written, false),
        (written, true),
    ] {
        let mut server = with_an_older_copy().await;
        let copy = fs::read(path(&server, "old.db")).unwrap();

        replace(&path(&server, "old.db"), &path(&server, "fusebox.db"));

        assert_refuses(&server, "replaced").await;
        if is_killed {
            server.kill().await;
        } else {
            assert!(server.stop().await.success());
        }
        assert!(
            fs::read(path(&server, "fusebox.db")).unwrap() == copy,
            "the copy was written to"
        );
        assert_starts_on_the_copy(&mut server).await;
    }
}

#[tokio::test]
async fn the_log_of_a_killed_server_is_not_applied_to_a_copy_that_has_taken_the_place_of_its_file()
{
    for is_moved in [true, false] {
        let mut server = with_an_older_copy().await;
        server.kill().await;

        if is_moved {
            fs::rename(path(&server, "old.db"), path(&server, "fusebox.db")).unwrap();
        } else {
            fs::copy(path(&server, "old.db"), path(&server, "fusebox.db")).unwrap();
        }

        assert_starts_on_the_copy(&mut server).await;
        assert!(path(&server, "fusebox.db-wal.orphaned").exists());
    }
}

#[tokio::test]
async fn nor_is_it_applied_to_a_recent_copy_whose_pages_are_in_another_order() {
    let mut server = with_an_older_copy().await;
    let statement = format!("VACUUM INTO '{}'", path(&server, "packed.db").display());
    server.database.execute(statement).await;
    server.admin.release("new-orders").await;
    server.kill().await;

    fs::copy(path(&server, "packed.db"), path(&server, "fusebox.db")).unwrap();
    server.start_again().await;

    assert_eq!(server.database.text("PRAGMA integrity_check").await, "ok");
    assert_eq!(server.admin.switch("new-orders").await.overrides.len(), 1);
}

#[tokio::test]
async fn a_log_is_kept_if_its_file_was_only_touched_or_if_it_was_put_back_with_its_file() {
    let mut server = with_an_older_copy().await;
    server.kill().await;
    let pair = ["fusebox.db", "fusebox.db-wal"].map(|name| path(&server, name));
    let copies = pair.each_ref().map(|file| fs::read(file).unwrap());

    fs::write(&pair[0], &copies[0]).unwrap();
    server.start_again().await;
    assert_eq!(server.admin.switch("new-orders").await.overrides.len(), 1);

    server.admin.release("new-orders").await;
    server.stop().await;
    server.start_again().await;
    server.admin.engage("recommendations", json!({})).await;
    server.kill().await;
    for (file, copy) in pair.iter().zip(&copies) {
        fs::write(file, copy).unwrap();
    }
    server.start_again().await;
    assert_eq!(server.admin.switch("new-orders").await.overrides.len(), 1);
}

#[tokio::test]
async fn the_folder_of_a_killed_server_can_be_copied_elsewhere_with_its_log() {
    let mut server = with_an_older_copy().await;
    server.kill().await;
    let elsewhere = Database::on_sqlite();

    for entry in fs::read_dir(server.database.folder.path())
        .unwrap()
        .map(Result::unwrap)
    {
        fs::copy(
            entry.path(),
            elsewhere.folder.path().join(entry.file_name()),
        )
        .unwrap();
    }

    assert_eq!(
        Server::on(elsewhere, &[])
            .await
            .admin
            .switch("new-orders")
            .await
            .overrides
            .len(),
        1
    );
}

#[tokio::test]
async fn a_deleted_log_loses_no_change_that_was_saved() {
    let mut server = with_an_older_copy().await;

    fs::remove_file(path(&server, "fusebox.db-wal")).unwrap();

    assert_refuses(&server, "-wal").await;
    server.kill().await;
    server.start_again().await;
    assert_eq!(server.admin.switch("new-orders").await.overrides.len(), 1);
}

#[tokio::test]
async fn what_other_programs_rightly_do_to_the_file_is_not_taken_for_a_replacement() {
    let server = with_an_older_copy().await;

    for statement in [
        "PRAGMA wal_checkpoint(PASSIVE)",
        "VACUUM",
        "PRAGMA wal_checkpoint(TRUNCATE)",
    ] {
        server.database.execute(statement).await;
        server.admin.engage("recommendations", json!({})).await;
    }
    for command in ["backup copy.gz", "reset-admin ana"] {
        assert_eq!(server.cli(command).await.status, 0);
        server.admin.engage("recommendations", json!({})).await;
    }
}

#[tokio::test]
async fn only_their_owner_can_read_the_files_even_those_of_an_earlier_release() {
    let mut server = Server::on(Database::on_sqlite(), &[]).await;
    let endings = [
        "",
        "-wal",
        "-shm",
        ".lock",
        ".history",
        ".history-wal",
        ".history-shm",
    ];
    let files = endings.map(|ending| path(&server, &format!("fusebox.db{ending}")));
    let modes = async || {
        files.each_ref().map(|file| {
            file.metadata()
                .ok()
                .map(|metadata| metadata.permissions().mode() & 0o777)
        })
    };
    server.admin.apply(SHOP).await.ok();
    assert_eq!(
        until(&modes, |modes| modes.iter().all(Option::is_some)).await,
        [Some(0o600); 7]
    );

    server.kill().await;
    for file in &files {
        fs::set_permissions(file, PermissionsExt::from_mode(0o644)).unwrap();
    }
    server.start_again().await;

    until(&modes, |modes| *modes == [Some(0o600); 7]).await;
}
