"""Runs the GitHub workflow's scripts in a real repository, against a real server."""

import json
import os
import re
import subprocess
import unittest
from contextlib import ExitStack

from processes import (
    ADMIN_TOKEN,
    BINARY,
    ROOT,
    as_admin,
    free_port,
    request,
    run,
    start,
    temporary_folder,
    until,
)

WORKFLOW = ROOT / "deploy/github/policies.yml"
# This stands in for GitHub's command line. It keeps the comment that it would have posted.
GH = '#!/bin/sh\ntest "$1 $2 $4" = "pr comment --body-file" && cp "$5" "$HOME/posted"\n'


class Workflow(unittest.TestCase):
    def setUp(self) -> None:
        cleanup = self.enterContext(ExitStack())
        self.home = temporary_folder(cleanup)
        address = f"127.0.0.1:{free_port()}"
        self.url = f"http://{address}"
        serve = [BINARY, "serve", "--listen", address]
        variables = {"FUSEBOX_ADMIN_TOKEN": ADMIN_TOKEN}
        self.server = start(
            cleanup, self.home / "log", *serve, cwd=self.home, env=variables
        )
        until("the server runs", lambda: request(self.url + "/startupz")[0] == 200)
        self.context = {
            "vars.FUSEBOX_URL": self.url,
            "github.server_url": "https://github.example.com",
            "github.repository": "acme/policies",
            "github.token": "unused",
            "github.event.pull_request.html_url": "unused",
        }
        for role in ["viewer", "editor"]:
            token = as_admin(self.url, "token", "create", "--role", role)
            self.context[f"secrets.FUSEBOX_{role.upper()}_TOKEN"] = token
        (self.home / "fusebox").symlink_to(BINARY)
        (self.home / "gh").write_text(GH)
        (self.home / "gh").chmod(0o700)
        self.variables = {
            "PATH": f"{self.home}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "RUNNER_TEMP": str(self.home),
        }
        self.repository = temporary_folder(cleanup)
        (self.repository / "policies").mkdir()
        self.git("init")

    def git(self, *arguments: str) -> str:
        author = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]
        return run("git", *author, *arguments, cwd=self.repository, env=self.variables)

    def commit(self, subject: str, **timeouts: str) -> None:
        """Makes the repository hold exactly these services."""
        for policy in self.repository.glob("policies/*"):
            policy.unlink()
        for service, timeout in timeouts.items():
            text = f"service: {service}\ndependencies: {{ db: {{ timeout: {timeout} }} }}\n"
            (self.repository / f"policies/{service}.yaml").write_text(text)
        self.git("add", ".")
        self.git("commit", "--message", subject)

    def check(self, job: str, status: int) -> None:
        workflow = json.loads(run("yq", "--output-format=json", ".", WORKFLOW))
        (step,) = (one for one in workflow["jobs"][job]["steps"] if "run" in one)
        self.assertNotIn("${{", step["run"])
        variables = {
            name: re.sub(r"\$\{\{ (\S+) }}", lambda use: self.context[use[1]], value)
            for name, value in (workflow["env"] | step["env"]).items()
        }
        # GitHub gives these options to `shell: bash`.
        bash = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        ended = subprocess.run(
            bash,
            cwd=self.repository,
            env=self.variables | variables,
            capture_output=True,
            check=False,
        )
        self.assertEqual(ended.returncode, status, ended)

    def comment(self, status: int = 0) -> str:
        (self.home / "posted").unlink(missing_ok=True)
        self.check("diff", status)
        return (self.home / "posted").read_text()

    def test_a_pull_request_gets_its_comment_and_a_merge_is_applied(self) -> None:
        run("actionlint", WORKFLOW)
        subject = '--now "$(touch ran)" `touch ran`'
        self.commit(subject + "!" * 2000, cart="300ms", search="1s")
        self.assertIn("### cart", self.comment())
        self.check("apply", 0)
        self.assertNotIn("### cart", self.comment())
        history = as_admin(self.url, "policy", "history", "cart", "--json")
        self.assertIn(json.dumps(subject)[1:-1], history)
        self.assertIn(self.git("rev-parse", "HEAD").strip(), history)

        self.commit("Wait less, and remove search", cart="250ms")
        self.assertRegex(self.comment(), r"(?s)\| 300ms \| 250ms \|.*### search")
        self.check("apply", 0)
        self.assertIn("search", as_admin(self.url, "service", "retired"))

        by_hand = self.home / "fix.yaml"
        by_hand.write_text("service: cart\ndependencies: { db: { timeout: 2s } }\n")
        as_admin(self.url, "apply", by_hand, "--reason=Fix", "--now")
        self.assertIn("Not now", self.comment())
        self.check("apply", 1)

        self.commit("Make a mistake", cart="soon")
        self.assertIn("could not be compared", self.comment(status=1))
        self.commit("Correct it", cart="2s")
        self.server.kill()
        self.assertIn("could not be compared", self.comment(status=1))
