"""Serves test.Echo with grpcio, and prints its address: grpc_server.py [CERTIFICATE KEY].

Every message is a StringValue. What a unary call does depends on its message.
"""

import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from google.protobuf.any_pb2 import Any as AnyMessage
from google.protobuf.wrappers_pb2 import StringValue
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

events: Counter[str] = Counter()


def wait_for_cancellation(context: grpc.ServicerContext, event: str) -> None:
    ended = threading.Event()
    if context.add_callback(ended.set):
        events[f"{event} began"] += 1
        ended.wait()
    events[event] += 1


def unary(request: StringValue, context: grpc.ServicerContext) -> StringValue:
    command, _, argument = request.value.partition(":")
    events[request.value[:40]] += 1
    if command == "count":
        return StringValue(value=str(events[argument]))
    if command == "deadline":
        return StringValue(value=str(round(context.time_remaining() * 1000)))
    if command == "hang":
        wait_for_cancellation(context, f"ended {argument}")
    if command == "flaky" and events[request.value[:40]] == 1:
        context.abort(grpc.StatusCode.UNAVAILABLE, "Try again.")
    if command == "unavailable":
        if argument == "late":
            context.send_initial_metadata((("x-begun", "yes"),))
            time.sleep(0.05)
        context.abort(grpc.StatusCode.UNAVAILABLE, "Down for now.")
    if command == "missing":
        detail = AnyMessage()
        detail.Pack(StringValue(value="the detail"))
        status = Status(code=5, message="No such café: 100%.", details=[detail])
        context.set_trailing_metadata(
            (("grpc-status-details-bin", status.SerializeToString()),)
        )
        context.abort(grpc.StatusCode.NOT_FOUND, status.message)
    own = tuple(
        (name, value)
        for name, value in context.invocation_metadata()
        if name in ("x-note", "x-blob-bin")
    )
    context.send_initial_metadata(own)
    context.set_trailing_metadata(own)
    return request


def join(requests: Iterator[StringValue], _: grpc.ServicerContext) -> StringValue:
    return StringValue(value="".join(request.value for request in requests))


def spell(request: StringValue, context: grpc.ServicerContext) -> Iterator[StringValue]:
    for letter in request.value:
        if letter == "!":
            context.abort(grpc.StatusCode.DATA_LOSS, "Lost the rest.")
        if letter == "…":
            wait_for_cancellation(context, f"ended {request.value}")
            return
        yield StringValue(value=letter)
        time.sleep(1)


def chat(
    requests: Iterator[StringValue], _: grpc.ServicerContext
) -> Iterator[StringValue]:
    for request in requests:
        yield StringValue(value=request.value.upper())


def main() -> None:
    read, write = StringValue.FromString, StringValue.SerializeToString
    methods: dict[str, grpc.RpcMethodHandler[StringValue, StringValue]] = {
        "Unary": grpc.unary_unary_rpc_method_handler(unary, read, write),
        "Charge": grpc.unary_unary_rpc_method_handler(unary, read, write),
        "StreamIn": grpc.stream_unary_rpc_method_handler(join, read, write),
        "StreamOut": grpc.unary_stream_rpc_method_handler(spell, read, write),
        "StreamBoth": grpc.stream_stream_rpc_method_handler(chat, read, write),
    }
    handler = grpc.method_handlers_generic_handler("test.Echo", methods)
    server = grpc.server(ThreadPoolExecutor(32), [handler])
    if len(sys.argv) > 1:
        certificate, key = (Path(name).read_bytes() for name in sys.argv[1:])
        credentials = grpc.ssl_server_credentials([(key, certificate)])
        port = server.add_secure_port("127.0.0.1:0", credentials)
    else:
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


main()
