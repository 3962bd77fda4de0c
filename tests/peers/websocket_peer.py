"""A WebSocket server and client, from the websockets package.

`websocket_peer.py` serves an echo, and prints its address.
`websocket_peer.py URL SECONDS` exchanges a message each second, and prints how many came back.
"""

import sys
import time

from websockets.sync.client import connect
from websockets.sync.server import ServerConnection, serve


def echo(connection: ServerConnection) -> None:
    for message in connection:
        connection.send(message)


def talk(url: str, seconds: int) -> int:
    answered = 0
    with connect(url, proxy=None, ping_interval=None) as connection:
        for number in range(seconds):
            message = f"message {number} " * (1 + number * 100)
            connection.send(message)
            answered += connection.recv() == message
            time.sleep(1)
    return answered


if len(sys.argv) > 1:
    print(talk(sys.argv[1], int(sys.argv[2])))
else:
    with serve(echo, "127.0.0.1", 0, ping_interval=None) as server:
        print(f"127.0.0.1:{server.socket.getsockname()[1]}", flush=True)
        server.serve_forever()
