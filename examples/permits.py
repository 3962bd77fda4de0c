"""Guards a PostgreSQL query with permits from a Fusebox sidecar.

Usage: permits.py SIDECAR_URL DATABASE_URL QUERY
"""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from urllib.error import HTTPError
from urllib.request import urlopen

import psycopg

SIDECAR, DATABASE, QUERY = sys.argv[1:]


class Rejected(Exception):
    """The policy has refused the call. The message names the cause, such as `breaker`."""


def post(path: str, body: object) -> Any:
    with urlopen(f"{SIDECAR}/permits/{path}", json.dumps(body).encode()) as response:
        return json.load(response)


@contextmanager
def permit(dependency: str, failures: type[Exception]) -> Iterator[int]:
    """Yields the milliseconds that the call may take. Only `failures` count against the dependency."""
    try:
        granted = post(dependency, {})
    except HTTPError as error:
        raise Rejected(error.headers["Fusebox-Rejected"]) from None
    outcome = "success"
    try:
        yield granted["timeout_ms"]
    except failures:
        outcome = "failure"
        raise
    finally:
        # A permit whose time has run out has already been counted as a timeout, and gets 404.
        with suppress(HTTPError):
            post(f"{dependency}/{granted['id']}", {"outcome": outcome})


try:
    # A lost connection or a cancelled statement is an OperationalError. A mistake in a query is not.
    with permit("db", psycopg.OperationalError) as timeout_ms:
        options = f"-c statement_timeout={timeout_ms}"
        with psycopg.connect(DATABASE, options=options) as connection:
            print(connection.execute(QUERY.encode()).fetchall())
except Rejected as cause:
    print(f"The query was not sent: {cause}")
except psycopg.Error as error:
    print(f"The query failed: {type(error).__name__}")
