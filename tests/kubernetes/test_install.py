"""Installs the chart in a real API server, and runs the pods that Kubernetes makes from it."""

import json
import re
import unittest
from contextlib import ExitStack

from cluster import Cluster
from node import Node, Pod
from processes import ADMIN_TOKEN, ROOT, Json, Postgres, as_admin, request, run, until

ALL_PASS = {"startup": True, "liveness": True, "readiness": True}
ONLY_ALIVE = ALL_PASS | {"readiness": False}
SERVER = {"adminTokenSecret": {"name": "admin"}}
MONITORING = {
    "serviceMonitor": {"enabled": True, "tokenSecret": {"name": "metrics"}},
    "prometheusRule": {"enabled": True},
    "labels": {"release": "prometheus"},
}


def variant(sidecar: Pod, switch: str) -> str:
    url = f"http://{sidecar.loopback}:7421/ofrep/v1/evaluate/flags/{switch}"
    status, body = request(url, body='{"context": {"targetingKey": "ada"}}')
    assert status == 200, body
    return str(json.loads(body)["variant"])


def apply_shop(url: str) -> None:
    as_admin(url, "apply", ROOT / "examples/shop.yaml", "--reason=Test")


class Install(unittest.TestCase):
    cluster: Cluster

    @classmethod
    def setUpClass(cls) -> None:
        cls.cluster = Cluster(cls.enterClassContext(ExitStack()))

    def setUp(self) -> None:
        self.cleanup = self.enterContext(ExitStack())
        self.node = Node(self.cluster, self.cleanup)

    def add_namespace(self, name: str) -> None:
        self.cluster.add_namespace(name)
        self.cluster.add_secret(name, "admin", token=ADMIN_TOKEN)

    def add_token(self, server: Pod, namespace: str, secret: str, *flags: str) -> None:
        token = as_admin(server.url(), "token", "create", *flags)
        self.cluster.add_secret(namespace, secret, token=token)

    def scrape(self, pod: Pod, name: str) -> str:
        """Scrapes the pod as the ServiceMonitor of that name says to."""
        monitor = self.cluster.get(pod.namespace, "servicemonitor", name)
        self.assertEqual(monitor["metadata"]["labels"]["release"], "prometheus")
        selector = monitor["spec"]["selector"]["matchLabels"]
        (service,) = self.cluster.all(pod.namespace, "services", selector)
        self.assertEqual(
            service["metadata"]["labels"][monitor["spec"]["jobLabel"]], name
        )
        (endpoint,) = monitor["spec"]["endpoints"]
        ports = {one["name"]: one["port"] for one in service["spec"]["ports"]}
        host = f"{pod.name}.{service['metadata']['name']}.{pod.namespace}.svc"
        url = self.node.reach(f"http://{host}:{ports[endpoint['port']]}")
        token = ""
        if secret := endpoint.get("authorization", {}).get("credentials"):
            token = pod.read_data("secret", secret["name"], False)[secret["key"]]
        status, text = request(url + endpoint["path"], token)
        self.assertEqual(status, 200, text)
        return text

    def check_alerts(self, pod: Pod, name: str) -> None:
        """The alerts must be valid, select this job, and use only series that the pod exports."""
        rules = self.cluster.get(pod.namespace, "prometheusrule", name)["spec"]
        (pod.folder / "rules.json").write_text(json.dumps(rules))
        run("promtool", "check", "rules", pod.folder / "rules.json")
        (group,) = rules["groups"]
        expressions = " ".join(rule["expr"] for rule in group["rules"])
        self.assertEqual(
            set(re.findall(r"\{(.*?)\}", expressions)),
            {f'job="{name}", namespace="{pod.namespace}"'},
        )
        used = set(re.findall(r"fusebox_\w+", expressions))
        exported = set(re.findall(r"(?m)^fusebox_\w+", self.scrape(pod, name)))
        self.assertTrue(used)
        self.assertEqual(used - exported, set())

    def check_budget(self, name: str, first: Pod, second: Pod) -> Pod:
        """A drain may take one of two ready pods, but not the last. Returns the second's successor."""

        def await_healthy(pods: int) -> None:
            def healthy() -> Json:
                budget = self.cluster.get(first.namespace, "pdb", name)
                return budget["status"]["currentHealthy"]

            until(f"{name} has {pods} healthy pods", lambda: healthy() == pods)

        await_healthy(2)
        first.evict()
        second.delete()
        await_healthy(1)
        with self.assertRaisesRegex(AssertionError, "disruption budget"):
            first.evict()
        return self.node.start(second.namespace, second.name)

    def test_with_no_values_the_notes_lead_to_a_first_admin(self) -> None:
        self.cluster.add_namespace("plain")
        notes = self.cluster.install("plain", {}, release="shop")
        ((name, command),) = re.findall(r"exec (\S+) -- fusebox (.*)", notes)
        server = self.node.start("plain", name).await_ready()

        password = server.execute(*command.split()).strip()
        (url,) = re.findall(r"FUSEBOX_URL=(\S+)", notes)
        login = json.dumps({"name": "admin", "password": password})
        sign_in = self.node.reach(url) + "/api/v1/sign-in"
        # The command writes to the database, which the server polls.
        until("the password works", lambda: request(sign_in, body=login)[0] == 200)
        server.evict()  # A single replica must not block a drain.

    def test_sqlite_keeps_its_data_when_the_pod_and_the_release_go(self) -> None:
        self.add_namespace("sqlite")
        self.cluster.add_secret("sqlite", "settings", FUSEBOX_LOG="debug")
        server_values = SERVER | {
            "publicUrl": "https://fusebox.example.com/",
            "ingress": {"enabled": True, "tlsSecret": "certificate"},
            "envFrom": [{"secretRef": {"name": "settings"}}],
        }
        self.cluster.install("sqlite", {"server": server_values})
        server = self.node.start("sqlite", "fusebox-0").await_ready()
        self.assertIn("https://fusebox.example.com/setup", server.log.read_text())
        self.assertEqual(server.variables["FUSEBOX_LOG"], "debug")

        (rule,) = self.cluster.get("sqlite", "ingress", "fusebox")["spec"]["rules"]
        self.assertEqual(rule["host"], "fusebox.example.com")
        backend = rule["http"]["paths"][0]["backend"]["service"]
        service = self.cluster.get("sqlite", "service", backend["name"])
        ports = {one["name"]: one["port"] for one in service["spec"]["ports"]}
        port = ports[backend["port"]["name"]]
        url = self.node.reach(f"http://{backend['name']}.sqlite.svc:{port}")
        apply_shop(url)

        # The garbage collector is not running, so the test removes the pod itself.
        self.cluster.helm("sqlite", "uninstall", "fusebox")
        server.delete()
        self.cluster.install("sqlite", {"server": server_values})
        self.node.start("sqlite", "fusebox-0").await_ready()
        self.assertIn("team-payments", as_admin(url, "snapshot", "checkout"))

    def test_postgres_replicas_share_data_and_stay_ready_without_it(self) -> None:
        postgres = Postgres(self.cleanup)
        self.add_namespace("postgres")
        self.cluster.add_secret("postgres", "database", uri=postgres.url)
        server_values = SERVER | {
            "database": "postgres",
            "replicas": 2,
            "postgres": {"urlSecret": {"name": "database", "key": "uri"}},
        }
        values = {"server": server_values, "monitoring": MONITORING}
        self.cluster.install("postgres", values, release="eu")
        first = self.node.start("postgres", "eu-fusebox-0").await_ready()
        second = self.node.start("postgres", "eu-fusebox-1").await_ready()

        apply_shop(first.url())
        self.assertIn("team-payments", as_admin(second.url(), "snapshot", "checkout"))
        self.assertEqual(self.cluster.all("postgres", "pvc"), [])
        self.add_token(first, "postgres", "metrics", "--role=viewer")
        self.check_alerts(first, "eu-fusebox")

        postgres.stop()
        until(
            "Prometheus can see that the database is down",
            lambda: "\nfusebox_store_available 0" in self.scrape(first, "eu-fusebox"),
        )
        self.assertEqual(first.probes(), ALL_PASS)
        newcomer = self.check_budget("eu-fusebox", first, second)
        until(
            "a server with no database is alive", lambda: newcomer.probes()["startup"]
        )
        self.assertEqual(newcomer.probes(), ONLY_ALIVE)

    def test_a_kill_switch_reaches_the_example_through_the_relay(self) -> None:
        self.add_namespace("fusebox")
        self.cluster.install("fusebox", {"server": SERVER})
        server = self.node.start("fusebox", "fusebox-0").await_ready()
        apply_shop(server.url())
        self.add_token(server, "fusebox", "relay", "--role=agent")
        relay_values = {"enabled": True, "tokenSecret": {"name": "relay"}}
        values = {"server": SERVER, "relay": relay_values, "monitoring": MONITORING}
        notes = self.cluster.install("fusebox", values)

        self.cluster.add_namespace("shop")
        self.add_token(
            server, "shop", "checkout-fusebox", "--role=agent", "--service=checkout"
        )
        example = ROOT / "deploy/kubernetes/sidecar.yaml"
        self.cluster.kubectl("shop", "apply", f"--filename={example}")
        until("checkout has pods", lambda: len(self.cluster.all("shop", "pods")) == 3)
        names = [pod["metadata"]["name"] for pod in self.cluster.all("shop", "pods")]
        sidecar = self.node.start("shop", names[0])
        self.assertEqual(sidecar.container["restartPolicy"], "Always")
        self.assertIn(f"={sidecar.read_variables()['FUSEBOX_URL']}\n", notes)
        live = f"http://{sidecar.loopback}:7421/livez"
        until("the sidecar runs", lambda: request(live)[0] == 200)
        self.assertEqual(sidecar.probes(), {"startup": False, "readiness": False})

        first, second = (
            self.node.start("fusebox", f"fusebox-relay-{index}").await_ready()
            for index in range(2)
        )
        self.assertNotEqual(
            *(pod.mounts["/var/lib/fusebox"] for pod in [first, second])
        )
        self.check_alerts(first, "fusebox-relay")
        sidecar.await_ready()
        self.assertEqual(variant(sidecar, "new-orders"), "normal")
        until(
            "the server knows the sidecar and its relay",
            lambda: re.search(
                rf"{sidecar.name}.*via fusebox-relay-\d",
                as_admin(server.url(), "status", "checkout"),
            ),
        )
        engage = ["engage", "checkout", "new-orders", "--for=1h", "--reason=Test"]
        as_admin(server.url(), *engage, "--wait")
        snapshot = json.loads(as_admin(server.url(), "snapshot", "checkout"))
        self.assertEqual(variant(sidecar, "new-orders"), "killed")
        # The receipt speaks only for the relay that the sidecar chose.
        caches = [
            relay.mounts["/var/lib/fusebox"] / "relay@production.cache"
            for relay in [first, second]
        ]
        until(
            "both relays have saved the kill switch",
            lambda: all(
                snapshot["revision"]["id"] in one.read_text() for one in caches
            ),
        )

        # With the server dead and both relays replaced, a new pod still gets the kill switch.
        server.kill()
        second = self.check_budget("fusebox-relay", first, second).await_ready()
        first.delete()
        first = self.node.start("fusebox", first.name).await_ready()
        newcomer = self.node.start("shop", names[1]).await_ready()
        self.assertEqual(variant(newcomer, "new-orders"), "killed")

        ((key, name),) = re.findall(r"the key (\S+) of the ConfigMap (\S+)\.", notes)
        emergency = "switches: { recommendations: degraded }\n...\n"
        literal = f"--from-literal={key}={emergency}"
        for arguments, expected in [
            (["create", "configmap", name, literal], "degraded"),
            (["delete", "configmap", name], "normal"),
        ]:
            self.cluster.kubectl("fusebox", *arguments)
            first.sync_volumes()
            second.sync_volumes()
            self.await_variant(newcomer, "recommendations", expected)

    def await_variant(self, sidecar: Pod, switch: str, expected: str) -> None:
        until(f"{switch} is {expected}", lambda: variant(sidecar, switch) == expected)

    def test_a_relay_alone_is_ready_only_once_it_has_reached_its_server(self) -> None:
        self.add_namespace("centre")
        self.cluster.install("centre", {"server": SERVER})
        server = self.node.start("centre", "fusebox-0").await_ready()
        self.cluster.add_namespace("edge")
        request(server.url() + "/api/v1/envs", ADMIN_TOKEN, '{"name": "staging"}')
        self.add_token(server, "edge", "relay", "--role=agent", "--env=staging")
        server.kill()
        relay_values = {
            "enabled": True,
            "replicas": 1,
            "environment": "staging",
            "serverUrl": "http://fusebox.centre.svc:7420",
            "tokenSecret": {"name": "relay"},
        }
        values = {"server": {"enabled": False}, "relay": relay_values}
        self.cluster.install("edge", values)
        self.assertEqual(len(self.cluster.all("edge", "statefulsets")), 1)

        relay = self.node.start("edge", "fusebox-relay-0")
        until("a relay with no cache is alive", lambda: relay.probes()["startup"])
        self.assertEqual(relay.probes(), ONLY_ALIVE)
        self.node.start("centre", "fusebox-0")
        relay.await_ready()

    def test_the_values_for_placing_a_pod_reach_it(self) -> None:
        self.cluster.add_namespace("placed")
        self.cluster.kubectl("placed", "create", "priorityclass", "high", "--value=9")
        toleration = {"key": "dedicated", "operator": "Exists"}
        variable = {"name": "SSL_CERT_FILE", "value": "/etc/authority/ca.crt"}
        mount = {"name": "authority", "mountPath": "/etc/authority"}
        common = {
            "env": [variable],
            "envFrom": [{"secretRef": {"name": "settings"}}],
            "volumes": [{"name": "authority", "configMap": {"name": "authority"}}],
            "volumeMounts": [mount],
            "resources": {"limits": {"memory": "1Gi"}},
            "podAnnotations": {"owner": "platform"},
            "nodeSelector": {"pool": "system"},
            "tolerations": [toleration],
            "priorityClassName": "high",
        }
        storage = {"storage": {"size": "3Gi", "className": "fast"}}
        relay = {"enabled": True, "tokenSecret": {"name": "relay"}}
        image = {"repository": "a/b", "tag": "c", "pullPolicy": "Never"}
        values = {
            "image": image | {"pullSecrets": ["registry"]},
            "podSecurityContext": {"runAsUser": None},
            "server": common | {"sqlite": storage},
            "relay": common | relay | storage,
        }
        self.cluster.install("placed", values)
        until("there are pods", lambda: len(self.cluster.all("placed", "pods")) == 3)

        for pod in self.cluster.all("placed", "pods"):
            spec, (container,) = pod["spec"], pod["spec"]["containers"]
            self.assertEqual(pod["metadata"]["annotations"], common["podAnnotations"])
            self.assertEqual(spec["nodeSelector"], common["nodeSelector"])
            self.assertEqual(spec["imagePullSecrets"], [{"name": "registry"}])
            self.assertEqual(spec["priority"], 9)
            self.assertIn(toleration, spec["tolerations"])
            self.assertNotIn("runAsUser", spec["securityContext"])
            self.assertEqual(container["image"], "a/b:c")
            self.assertEqual(container["imagePullPolicy"], "Never")
            self.assertEqual(container["resources"]["limits"], {"memory": "1Gi"})
            self.assertEqual(container["envFrom"], common["envFrom"])
            self.assertIn(variable, container["env"])
            self.assertIn(mount, container["volumeMounts"])
        claims = [claim["spec"] for claim in self.cluster.all("placed", "pvc")]
        self.assertEqual(
            [(one["storageClassName"], one["resources"]["requests"]) for one in claims],
            [("fast", {"storage": "3Gi"})] * 3,
        )
