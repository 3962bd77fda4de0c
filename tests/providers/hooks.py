"""Keeps the server from ever being given an address other than the test's own."""

import os
from typing import Any

import schemathesis


@schemathesis.hook
def before_call(
    _context: schemathesis.HookContext, case: Any, _kwargs: dict[str, Any]
) -> None:
    if isinstance(case.body, dict) and isinstance(case.body.get("url"), str):
        case.body["url"] = os.environ["SINK"]
