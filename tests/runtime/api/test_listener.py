import errno
import socket

import pytest

from runtime.api.listener import listen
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
