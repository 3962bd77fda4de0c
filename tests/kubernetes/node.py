"""Stands in for a kubelet and a container runtime, by running a pod's Fusebox container as a process.

The command, the variables, the volumes and the probes all come from the API server. Only three
things are translated: a mount path becomes a temporary folder, a pod's addresses become loopback
addresses of its own, and a service's DNS name becomes the address of a pod that it selects.
"""

import base64
import json
import os
import random
import re
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from cluster import Cluster
from processes import BINARY, Json, request, run, start, temporary_folder, until

IMAGE = "fusebox:" + run(BINARY, "--version").split()[1]
SERVICE_URL = re.compile(r"http://(?:([\w-]+)\.)?([\w-]+)\.([\w-]+)\.svc:(\d+)")


class Node:
    def __init__(self, cluster: Cluster, cleanup: ExitStack) -> None:
        self.cluster = cluster
        self.cleanup = cleanup
        self.folder = temporary_folder(cleanup)
        # This keeps two runs on one machine apart.
        self.network = f"127.{random.randrange(1, 255)}.{random.randrange(256)}"
        self.addresses: dict[tuple[str, ...], str] = {}

    def address(self, *owner: str) -> str:
        unused = f"{self.network}.{len(self.addresses) + 1}"
        return self.addresses.setdefault(owner, unused)

    def start(self, namespace: str, name: str) -> "Pod":
        """Waits until a controller has made the pod, and starts it."""
        resource = until(
            f"the pod {name} exists", lambda: self.cluster.get(namespace, "pod", name)
        )
        return Pod(self, resource)

    def resolve(self, url: re.Match[str]) -> str:
        host, name, namespace, port = url.groups()
        service = self.cluster.get(namespace, "service", name)["spec"]
        pods = self.cluster.all(namespace, "pods", service["selector"])
        if host:
            assert service["clusterIP"] == "None", f"{name} gives its pods no names"
            pods = [
                pod
                for pod in pods
                if (pod["spec"]["hostname"], pod["spec"]["subdomain"]) == (host, name)
            ]
        assert pods, f"{url[0]} leads to no pod"
        (target,) = (
            one["targetPort"] for one in service["ports"] if one["port"] == int(port)
        )
        address = self.address(namespace, pods[0]["metadata"]["name"])
        return f"http://{address}:{port_number(pods[0], target)}"

    def reach(self, urls: str) -> str:
        return SERVICE_URL.sub(self.resolve, urls)


def fusebox_container(pod: Json) -> Json:
    containers = pod["spec"].get("initContainers", []) + pod["spec"]["containers"]
    (container,) = (one for one in containers if one["image"] == IMAGE)
    return container


def port_number(pod: Json, port: str | int) -> int:
    if isinstance(port, int):
        return port
    ports = fusebox_container(pod)["ports"]
    return int({one["name"]: one["containerPort"] for one in ports}[port])


class Pod:
    def __init__(self, node: Node, resource: Json) -> None:
        self.node, self.cluster, self.resource = node, node.cluster, resource
        self.name: str = resource["metadata"]["name"]
        self.namespace: str = resource["metadata"]["namespace"]
        self.container = fusebox_container(resource)
        self.address = node.address(self.namespace, self.name)
        self.loopback = node.address(self.namespace, self.name, "loopback")
        self.folder = Path(tempfile.mkdtemp(dir=node.folder))
        self.mounts: dict[str, Path] = {}
        self.sync_volumes()
        variables = self.read_variables()
        self.variables = {
            name: self.translate(value) for name, value in variables.items()
        }
        assert "command" not in self.container, "The image's entry point is fusebox."
        arguments = [
            self.translate(re.sub(r"\$\((\w+)\)", lambda use: variables[use[1]], text))
            for text in self.container["args"]
        ]
        self.options: Json = {
            "env": self.variables | {"PATH": os.defpath},
            "cwd": self.translate("/var/lib/fusebox"),
        }
        self.log = self.folder / "log"
        self.process = start(node.cleanup, self.log, BINARY, *arguments, **self.options)

    def read_data(self, kind: str, name: str, is_optional: bool) -> dict[str, str]:
        found = self.cluster.get(self.namespace, kind, name)
        assert found or is_optional, f"{self.name} needs the {kind} {name}"
        data: dict[str, str] = found.get("data", {}) if found else {}
        if kind == "secret":
            return {key: base64.b64decode(text).decode() for key, text in data.items()}
        return data

    def read_variables(self) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in self.container.get("envFrom", []):
            ((field, reference),) = source.items()
            kind = field.removesuffix("Ref")
            variables |= self.read_data(kind, reference["name"], False)
        for variable in self.container["env"]:
            match variable:
                case {"value": value}:
                    pass
                case {"valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}:
                    value = self.name
                case {"valueFrom": {"secretKeyRef": {"name": name, "key": key}}}:
                    value = self.read_data("secret", name, False)[key]
                case _:
                    raise AssertionError(f"This test cannot resolve {variable}.")
            variables[variable["name"]] = value
        return variables

    def sync_volumes(self) -> None:
        """Mounts the volumes, or brings those that come from a ConfigMap up to date."""
        volumes = {one["name"]: one for one in self.resource["spec"]["volumes"]}
        for mount in self.container["volumeMounts"]:
            assert "subPath" not in mount, "A kubelet never updates a subPath."
            folder = self.folder / mount["name"]
            match volumes[mount["name"]]:
                case {"persistentVolumeClaim": {"claimName": name}}:
                    claim = self.cluster.get(self.namespace, "pvc", name)
                    assert "deletionTimestamp" not in claim["metadata"]
                    folder = self.node.folder / claim["metadata"]["uid"]
                case {"configMap": {"name": name} as source}:
                    is_optional = source.get("optional", False)
                    project(folder, self.read_data("configMap", name, is_optional))
                case {"emptyDir": _}:
                    pass
                case {"projected": _}:
                    continue  # This is the service account's token, which Fusebox does not read.
                case volume:
                    raise AssertionError(f"This test cannot mount {volume}.")
            folder.mkdir(exist_ok=True)
            self.mounts[mount["mountPath"]] = folder

    def translate(self, text: str) -> str:
        def mounted(path: re.Match[str]) -> str:
            for mount, folder in self.mounts.items():
                if Path(path[2]).is_relative_to(mount):
                    return path[1] + str(folder / Path(path[2]).relative_to(mount))
            raise AssertionError(f"{path[2]} is on no volume of {self.name}.")

        text = re.sub(r"(^|=|sqlite://)(/\S+)", mounted, text)
        text = text.replace("=0.0.0.0:", f"={self.address}:")
        text = re.sub(r"(?<==)127\.0\.0\.1|(?<=tcp/)127\.0\.0\.1", self.loopback, text)
        return self.node.reach(text)

    def url(self, port: str | int = "http") -> str:
        return f"http://{self.address}:{port_number(self.resource, port)}"

    def execute(self, *arguments: str) -> str:
        """Runs fusebox in the container, as `kubectl exec` would."""
        return run(BINARY, *arguments, **self.options)

    def passes(self, probe: str) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        match self.container[probe]:
            case {"httpGet": {"path": path, "port": port, "scheme": "HTTP"}}:
                return 200 <= request(self.url(port) + path)[0] < 400
            case {"exec": {"command": command}}:
                words = [self.translate(word) for word in command]
                ended = subprocess.run(
                    words, capture_output=True, check=False, **self.options
                )
                return bool(ended.returncode == 0)
            case unknown:
                raise AssertionError(f"This test cannot run the probe {unknown}.")

    def probes(self) -> dict[str, bool]:
        names = [name for name in self.container if name.endswith("Probe")]
        return {name.removesuffix("Probe"): self.passes(name) for name in names}

    def await_ready(self) -> "Pod":
        until(f"{self.name} passes its probes", lambda: all(self.probes().values()))
        # A time in the past saves the test from waiting for minReadySeconds.
        since = "2020-01-01T00:00:00Z"
        ready = {"type": "Ready", "status": "True", "lastTransitionTime": since}
        patch = json.dumps({"status": {"phase": "Running", "conditions": [ready]}})
        arguments = ["pod", self.name, "--subresource=status", "--patch", patch]
        self.cluster.kubectl(self.namespace, "patch", *arguments)
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def delete(self) -> None:
        self.kill()
        self.cluster.kubectl(self.namespace, "delete", "pod", self.name, "--wait=false")

    def evict(self) -> None:
        """Asks what a drain would ask, and changes nothing. It fails if a budget forbids it."""
        path = f"/api/v1/namespaces/{self.namespace}/pods/{self.name}/eviction"
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": self.name},
            "deleteOptions": {"dryRun": ["All"]},
        }
        arguments = ["create", "--raw", path, "--filename=-"]
        self.cluster.kubectl(self.namespace, *arguments, stdin=json.dumps(eviction))


def project(folder: Path, files: dict[str, str]) -> None:
    """Replaces a volume's files as a kubelet does, by swapping a link to the folder that has them."""
    folder.mkdir(exist_ok=True)
    version = Path(tempfile.mkdtemp(prefix="..", dir=folder))
    for name, text in files.items():
        (version / name).write_text(text)
    (folder / "..next").symlink_to(version.name)
    (folder / "..next").replace(folder / "..data")
    linked = {path.name for path in folder.glob("[!.]*")}
    for name in files.keys() - linked:
        (folder / name).symlink_to(f"..data/{name}")
    for name in linked - files.keys():
        (folder / name).unlink()
