import errno
import socket
from types import SimpleNamespace

import psutil
import pytest

from runtime.api.http.listener import _is_shared, listen
from runtime.errors import UsageError


def test_replies_are_not_held_back_for_acknowledgements():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


@pytest.mark.parametrize(("port", "words"), [(80, "above 1023"), (5001, "is reserved")])
def test_a_forbidden_port(monkeypatch, port, words):
    def refuse(*_, **__):
        raise PermissionError(errno.EACCES, "Permission denied")

    monkeypatch.setattr(socket, "create_server", refuse)
    with pytest.raises(UsageError, match=words):
        listen("127.0.0.1", port)


@pytest.mark.parametrize(
    ("ours", "table", "is_shared"),
    [
        ("127.0.0.1", ["127.0.0.1", "0.0.0.0"], True),
        ("0.0.0.0", ["0.0.0.0", "127.0.0.1"], True),
        ("::", ["::", "0.0.0.0", "127.0.0.1"], True),
        ("::", ["::", "0.0.0.0"], False),
        ("127.0.0.1", ["127.0.0.1", "127.0.0.2", "::"], False),
    ],
)
def test_a_port_that_windows_would_share_counts_as_taken(monkeypatch, ours, table, is_shared):
    def family(host):
        return socket.AF_INET6 if ":" in host else socket.AF_INET

    def row(host, port):
        address = SimpleNamespace(ip=host, port=port)
        return SimpleNamespace(status=psutil.CONN_LISTEN, family=family(host), laddr=address)

    rows = [row("0.0.0.0", 80), *(row(host, 5001) for host in table)]
    monkeypatch.setattr(psutil, "net_connections", lambda _: rows)
    listener = SimpleNamespace(getsockname=lambda: (ours, 5001), family=family(ours))
    assert _is_shared(listener) == is_shared
