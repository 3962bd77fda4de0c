"""Prints what OpenFeature's own Python provider makes of a flag: evaluate.py URL FLAG."""

import sys

from openfeature import api
from openfeature.contrib.provider.ofrep import OFREPProvider
from openfeature.evaluation_context import EvaluationContext


def evaluate(url: str, flag: str) -> str:
    api.set_provider_and_wait(OFREPProvider(url, timeout=60))
    details = api.get_client().get_boolean_details(flag, True, EvaluationContext("ada"))
    if details.error_code is not None:
        return str(details.error_code.value)
    return f"{str(details.value).lower()} {details.variant} {details.reason}"


print(evaluate(sys.argv[1], sys.argv[2]))
