"""Checks what needs no cluster: the chart's refusal of bad values, and the alerts."""

import re
import unittest
from pathlib import Path

from processes import CHART, run

RELAY = "relay.enabled=true,relay.tokenSecret.name=relay"
# Each of these has the values for `--set`, and words that the refusal must contain.
REFUSALS = {
    "server.replicas=2": "A SQLite database supports one server",
    "server.replicas=-1": "replicas",
    "server.replica=2": "replica",
    "server.database=mysql": "database",
    "server.database=postgres": "Set server.postgres.urlSecret.name",
    "server.postgres.urlSecret.name=database": "the server would use SQLite",
    "server.sqlite.storage.size=large": "size",
    "server.publicUrl=https://example.com/fusebox": "cannot have a path",
    "server.publicUrl=example.com": "must be like https://",
    "server.ingress.enabled=true": "Set server.publicUrl",
    "server.ingress.tlsSecret=a,server.publicUrl=http://a": "must begin with https://",
    "server.env[0].name=FUSEBOX_DATABASE": "Use server.database",
    "server.env[0].name=FUSEBOX_TLS_CERT": "End TLS at the ingress",
    "server.enabled=false": "There is nothing to install",
    "relay.enabled=true": "Set relay.tokenSecret.name",
    f"{RELAY},server.enabled=false": "set relay.serverUrl",
    f"{RELAY},server.enabled=false,server.ingress.enabled=true": "would lead nowhere",
    f"{RELAY},relay.serverUrl=fusebox:7420": "relay.serverUrl must be like",
    f"{RELAY},relay.env[0].name=FUSEBOX_TOKEN": "Use relay.tokenSecret",
    "monitoring.serviceMonitor.enabled=true": "/metrics needs a token",
    "monitoring.prometheusRule.enabled=true": "Set monitoring.serviceMonitor.enabled",
}


def render(release: str, *flags: str) -> str:
    return run("helm", "template", release, CHART, "--kube-version=1.29.0", *flags)


class Files(unittest.TestCase):
    def test_helm_finds_nothing_to_warn_of(self) -> None:
        run("helm", "lint", "--strict", CHART, "--set", RELAY)

    def test_bad_values_are_refused_with_the_reason(self) -> None:
        for values, words in REFUSALS.items():
            reason = f"(?s)failed:\n.*{re.escape(words)}"
            with self.subTest(values), self.assertRaisesRegex(AssertionError, reason):
                render("fusebox", "--set", values)

    def test_a_release_name_that_cannot_name_a_service_is_refused(self) -> None:
        self.assertIn("-fusebox-relay-headless", render("a" * 38, "--set", RELAY))
        for name in ["a" * 39, "1st", "eu.west"]:
            with self.assertRaisesRegex(AssertionError, "Choose a release name"):
                render(name)

    def test_each_alert_fires_when_it_should(self) -> None:
        cases = Path(__file__).with_name("alerts.yml")
        run("promtool", "test", "rules", cases)
        alerts = re.findall(r"alert: (\w+)", (CHART / "files/alerts.yml").read_text())
        tested = re.findall(r'alertname="(\w+)"', cases.read_text())
        self.assertEqual(set(alerts), set(tested))
