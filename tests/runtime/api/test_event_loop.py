import contextlib
import select
import selectors
import socket
import struct
import sys

from runtime.api.http import event_loop
from tests.support.pannier import wait_for


def test_more_sockets_than_select_takes(monkeypatch):
    def limited_select(*arguments):
        assert all(len(sockets) <= 4 for sockets in arguments[-4:-1])
        return select.select(*arguments[-4:])

    monkeypatch.setattr(event_loop, "_MOST_SELECTED", 4)
    monkeypatch.setattr(selectors.SelectSelector, "_select", limited_select)
    with contextlib.ExitStack() as stack, event_loop.UnlimitedSelector() as selector:
        pairs = [[*map(stack.enter_context, socket.socketpair())] for _ in range(9)]
        for number, (near, _) in enumerate(pairs):
            selector.register(near, selectors.EVENT_READ, number)
        assert selector.select(0) == []
        for number in (0, 5, 8):
            pairs[number][1].send(b"x")
        wait_for(lambda: len(selector.select()) == 3)
        assert [key.data for key, _ in selector.select()] == [0, 5, 8]


def test_a_crowd_that_hangs_up_at_once_does_not_close_the_port(server):
    address = ("127.0.0.1", server.http.base_url.port)
    linger = struct.pack("HH" if sys.platform == "win32" else "ii", 1, 0)
    with contextlib.ExitStack() as stack:
        for _ in range(600):
            client = stack.enter_context(socket.create_connection(address))
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        assert server.http.get("/health", headers={"Connection": "close"}).status_code == 200
    assert server.http.get("/health").status_code == 200
    assert "Traceback" not in server.log
