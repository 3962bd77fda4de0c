"""Runs Kubernetes's real control plane on loopback: etcd, the API server and the controllers."""

import json
import os
import secrets
import subprocess
from contextlib import ExitStack

from processes import CHART, Json, free_port, run, start, temporary_folder, until


class Cluster:
    def __init__(self, cleanup: ExitStack) -> None:
        self.folder = folder = temporary_folder(cleanup)
        # Nothing here may reach a cluster of the person who runs the tests.
        self.variables = {
            "PATH": os.environ["PATH"],
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }

        def launch(command: str) -> None:
            words = command.split()
            log = folder / f"{words[0]}.log"
            start(cleanup, log, *words, cwd=folder, env=self.variables)

        etcd, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        launch(
            f"""etcd --data-dir=etcd --listen-peer-urls={peers}
            --listen-client-urls={etcd} --advertise-client-urls={etcd}"""
        )
        port, token = free_port(), secrets.token_hex()
        (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", folder / "accounts.key", "2048")
        launch(
            f"""kube-apiserver --etcd-servers={etcd} --cert-dir=certificates
            --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port}
            --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
            --token-auth-file=tokens.csv --authorization-mode=RBAC
            --service-account-issuer=test --service-account-key-file=accounts.key
            --service-account-signing-key-file=accounts.key"""
        )
        server = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority": "certificates/apiserver.crt",
        }
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [
                {"name": "test", "context": {"cluster": "test", "user": "test"}}
            ],
            "current-context": "test",
        }
        (folder / "kubeconfig").touch(mode=0o600)
        (folder / "kubeconfig").write_text(json.dumps(config))
        until("the API server is ready", self.is_ready)
        launch(
            """kube-controller-manager --kubeconfig=kubeconfig --secure-port=0 --leader-elect=false
            --controllers=statefulset,deployment,replicaset,disruption,serviceaccount"""
        )
        for kind in ["ServiceMonitor", "PrometheusRule"]:
            self.apply("default", open_definition(kind))
        self.kubectl("default", "wait", "--for=condition=Established", "crd", "--all")

    def is_ready(self) -> bool:
        command = ["kubectl", "get", "--raw", "/readyz"]
        probe = subprocess.run(
            command, env=self.variables, capture_output=True, check=False
        )
        return probe.returncode == 0

    def kubectl(self, namespace: str, *arguments: str, stdin: str = "") -> str:
        command = ["kubectl", "--namespace", namespace, *arguments]
        return run(*command, env=self.variables, input=stdin)

    def helm(self, namespace: str, *arguments: str, stdin: str = "") -> str:
        command = ["helm", "--namespace", namespace, *arguments]
        return run(*command, env=self.variables, input=stdin)

    def install(self, namespace: str, values: Json, release: str = "fusebox") -> str:
        """Installs or upgrades the chart, and returns its notes."""
        arguments = ["upgrade", "--install", release, str(CHART), "--values", "-"]
        return self.helm(namespace, *arguments, stdin=json.dumps(values))

    def apply(self, namespace: str, resource: Json) -> None:
        self.kubectl(namespace, "apply", "--filename=-", stdin=json.dumps(resource))

    def get(self, namespace: str, kind: str, name: str) -> Json:
        """Returns None if there is no such object."""
        found = self.kubectl(
            namespace, "get", kind, name, "--ignore-not-found", "-ojson"
        )
        return json.loads(found or "null")

    def all(self, namespace: str, kind: str, labels: Json = None) -> list[Json]:
        selector = ",".join(f"{key}={value}" for key, value in (labels or {}).items())
        found = self.kubectl(namespace, "get", kind, f"--selector={selector}", "-ojson")
        return list(json.loads(found)["items"])

    def add_namespace(self, name: str) -> None:
        """The namespace admits only pods that meet the strictest Pod Security Standard."""
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        metadata = {"name": name, "labels": labels}
        self.apply(
            name, {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}
        )

    def add_secret(self, namespace: str, name: str, **data: str) -> None:
        literals = [f"--from-literal={key}={value}" for key, value in data.items()]
        self.kubectl(namespace, "create", "secret", "generic", name, *literals)


def open_definition(kind: str) -> Json:
    """Stands in for one of the Prometheus Operator's definitions. It allows any field."""
    group, plural = "monitoring.coreos.com", f"{kind.lower()}s"
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1", "served": True, "storage": True}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        },
    }
