"""Calls test.Echo with grpcio.

`grpc_client.py ADDRESS` tries every kind of call, and fails if one goes wrong.
`grpc_client.py ADDRESS METHOD MESSAGE...` makes unary calls, and prints how each ended.
"""

import queue
import sys
import time
from collections.abc import Callable, Iterator

import grpc
from google.protobuf.wrappers_pb2 import StringValue
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

PATIENCE = 60
# This is longer than the policy's timeout, so that only a stream can outlast it.
PAUSE = 2.5

channel = grpc.insecure_channel(sys.argv[1])
write, read = StringValue.SerializeToString, StringValue.FromString
unary = channel.unary_unary("/test.Echo/Unary", write, read)
stream_in = channel.stream_unary("/test.Echo/StreamIn", write, read)
stream_out = channel.unary_stream("/test.Echo/StreamOut", write, read)
stream_both = channel.stream_stream("/test.Echo/StreamBoth", write, read)


def text(value: str) -> StringValue:
    return StringValue(value=value)


def error_of(call: Callable[[], object]) -> grpc.RpcError:
    try:
        call()
    except grpc.RpcError as error:
        return error
    raise AssertionError("The call succeeded.")


def trailers_of(error: grpc.RpcError) -> dict[str, str | bytes]:
    return dict(error.trailing_metadata())  # type: ignore[arg-type]


def await_event(event: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while unary(text(f"count:{event}")).value == "0":
        assert time.monotonic() < deadline, f"The server never saw: {event}"
        time.sleep(0.05)


def check_unary() -> None:
    metadata = (("x-note", "hello"), ("x-blob-bin", b"\x00\xff"))
    answer, call = unary.with_call(text("tea"), metadata=metadata)
    assert answer.value == "tea"
    for received in (call.initial_metadata(), call.trailing_metadata()):
        assert all(pair in received for pair in metadata), received

    large = "x" * 3_000_000
    assert stream_in(iter([text(large)])).value == large

    error = error_of(lambda: unary(text("missing")))
    assert error.code() == grpc.StatusCode.NOT_FOUND
    assert error.details() == "No such café: 100%."
    encoded = trailers_of(error)["grpc-status-details-bin"]
    assert isinstance(encoded, bytes)
    assert read(Status.FromString(encoded).details[0].value).value == "the detail"


def check_deadlines() -> None:
    assert 0 < int(unary(text("deadline"), timeout=1).value) <= 1020
    assert 1020 < int(unary(text("deadline"), timeout=PATIENCE).value) <= 2040
    for name, timeout in (("python-own", 1), ("python-policy", PATIENCE)):
        hanging = unary.future(text(f"hang:{name}"), timeout=timeout)
        assert hanging.code() == grpc.StatusCode.DEADLINE_EXCEEDED, hanging.details()
        await_event(f"ended {name}")


def check_streams() -> None:
    def slowly() -> Iterator[StringValue]:
        yield text("a")
        time.sleep(PAUSE)
        yield text("b")

    assert stream_in(slowly()).value == "ab"
    assert [letter.value for letter in stream_out(text("abc"))] == ["a", "b", "c"]
    broken = stream_out(text("a!"))
    assert next(broken).value == "a"
    assert error_of(lambda: next(broken)).code() == grpc.StatusCode.DATA_LOSS

    # Each message is sent only once the last has been answered.
    outbox: queue.Queue[StringValue | None] = queue.Queue()
    answers = stream_both(iter(outbox.get, None))
    for word in ("one", "two"):
        outbox.put(text(word))
        assert next(answers).value == word.upper()
        time.sleep(PAUSE if word == "one" else 0)
    outbox.put(None)
    assert list(answers) == []


def check_cancellation() -> None:
    endless = stream_out(text("p…"))
    assert next(endless).value == "p"
    await_event("ended p… began")
    endless.cancel()
    await_event("ended p…")


def call_each(method: str, messages: list[str]) -> None:
    call = channel.unary_unary(f"/test.Echo/{method}", write, read)
    for message in messages:
        try:
            print("OK", call(text(message), timeout=PATIENCE).value)
        except grpc.RpcError as error:
            cause = trailers_of(error).get("fusebox-rejected", "")
            print(error.code().name, cause or error.details())


if len(sys.argv) > 2:
    call_each(sys.argv[2], sys.argv[3:])
else:
    check_unary()
    check_deadlines()
    check_streams()
    check_cancellation()
    print("Every call passed.")
