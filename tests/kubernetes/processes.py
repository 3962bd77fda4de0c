"""Starts the programs that these tests need, waits for them, and calls them over HTTP."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "deploy/helm/fusebox"
BINARY = os.environ["FUSEBOX_BINARY"]
ADMIN_TOKEN = "an-admin-token-of-32-characters-or-more"

Json = Any
Value = TypeVar("Value")


def run(*command: str | Path, **options: Any) -> str:
    """Returns the command's output. If it fails, the error has everything that it printed."""
    ended = subprocess.run(
        command, capture_output=True, text=True, timeout=60, check=False, **options
    )
    if ended.returncode != 0:
        raise AssertionError(f"{command} failed:\n{ended.stdout}{ended.stderr}")
    return str(ended.stdout)


def until(what: str, check: Callable[[], Value | None]) -> Value:
    deadline = time.monotonic() + 60
    while not (result := check()):
        if time.monotonic() > deadline:
            raise AssertionError(f"Within a minute, it was never true that {what}.")
        time.sleep(0.2)
    return result


def request(url: str, token: str = "", body: str | None = None) -> tuple[int, str]:
    """Returns the status and the body. The status is 0 if there was no answer."""
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=10)
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    headers["Content-Type"] = "application/json"
    try:
        connection.request("POST" if body else "GET", parts.path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    except (OSError, HTTPException) as error:
        return 0, str(error)
    finally:
        connection.close()


def as_admin(url: str, *arguments: str | Path) -> str:
    variables = {"FUSEBOX_URL": url, "FUSEBOX_TOKEN": ADMIN_TOKEN}
    return run(BINARY, *arguments, env=variables).strip()


def free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


def temporary_folder(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory()))


def start(
    cleanup: ExitStack, log: Path, *command: str, **options: Any
) -> subprocess.Popen[bytes]:
    with log.open("ab") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, **options)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process


class Postgres:
    def __init__(self, cleanup: ExitStack) -> None:
        folder = temporary_folder(cleanup)
        options: dict[str, Any] = {"cwd": folder}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            shutil.chown(folder, "nobody")
            options |= {"user": "nobody", "group": pwd.getpwnam("nobody").pw_gid}
        initdb = "initdb -D data -U fusebox -A trust -E UTF8 --no-locale --no-sync"
        run(*initdb.split(), **options)
        port = free_port()
        postgres = f"postgres -D data -h 127.0.0.1 -p {port} -k {folder} -F"
        self.process = start(cleanup, folder / "log", *postgres.split(), **options)
        cleanup.callback(self.stop)
        self.url = f"postgres://fusebox@127.0.0.1:{port}/postgres"

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()
