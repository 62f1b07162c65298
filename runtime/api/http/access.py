"""Who may call: the password, and the guard against web pages that the user happens to visit."""

import ipaddress
import secrets
import socket
from urllib.parse import quote, urlsplit

from starlette.datastructures import Headers

from runtime.api.http.errors import Refusal
from runtime.api.http.listener import is_loopback
from runtime.api.http.logins import basic_login
from runtime.api.options import ServerOptions

_LONGEST_NAME = 253
# A request that has any of these has come through a proxy, whatever its address.
_FORWARDING_HEADERS = (
    *("forwarded", "via", "x-real-ip", "cf-connecting-ip", "cdn-loop", "true-client-ip"),
    *("x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-forwarded-server"),
)


class Access:
    def __init__(self, options: ServerOptions, is_tunnel: bool = False) -> None:
        self.is_tunnel, self._tunnel_host = is_tunnel, ""
        self._password = options.password.encode(errors="replace")
        self._admin = options.admin
        self._admin_password = options.admin.password.encode(errors="replace")
        self._allowed = {_host_of(name) for name in options.allowed_hosts}
        machine = socket.gethostname().lower()
        self._own_names = {
            "localhost",
            machine,
            f"{machine.partition('.')[0]}.local",
            # What a container calls the machine that it runs on.
            "host.docker.internal",
            "host.containers.internal",
            options.host.lower(),
        }

    @property
    def protected(self) -> bool:
        return bool(self._password)

    def admit_tunnel(self, host: str) -> None:
        self._tunnel_host = host

    def has_password(self, headers: Headers) -> bool:
        return (
            not self._password
            or _offers(headers, self._password)
            or _offers(headers, self._admin_password)
        )

    def require_admin(self, headers: Headers, address: str) -> None:
        if not self._admin.enabled:
            raise Refusal(403, "The admin routes are off.", "Start Pannier with --admin.")
        if self._admin_password:
            if not _offers(headers, self._admin_password):
                raise Refusal(401, "This route needs the admin password.", _how_to_send(headers))
            return
        # Through a reverse proxy everyone comes from this machine, but under another name.
        is_forwarded = self.is_tunnel or any(name in headers for name in _FORWARDING_HEADERS)
        if is_forwarded or not all(map(is_loopback, (address, _host_of(headers.get("host", ""))))):
            remedy = "Start Pannier with --adminpassword."
            raise Refusal(403, "Only this machine may use the admin routes.", remedy)
        self.require_password(headers)

    def require_password(self, headers: Headers) -> None:
        if self.has_password(headers):
            return
        if any(_keys_in(headers)):
            remedy = "Enter the one that Pannier was started with, as the client's API key."
            raise Refusal(401, "This server needs its password, and the one sent is wrong.", remedy)
        raise Refusal(401, "This server needs its password.", _how_to_send(headers))

    def require_known_site(self, headers: Headers) -> None:
        """A foreign Origin is another site's script; a foreign Host is DNS rebinding."""
        if "*" in self._allowed:
            return
        authority = headers.get("host", "localhost")
        host = _host_of(authority)
        is_tunnels = host and host == self._tunnel_host
        if host not in self._own_names | self._allowed and not (is_tunnels or _is_address(host)):
            raise _refuse(f"{host!r} is not a name of this machine.", host)
        if (origin := headers.get("origin")) is None:
            return
        site = _host_of(origin)
        same_origin = origin.partition("://")[2].lower() == authority.lower()
        # Browser extensions and desktop apps have origins that no web page can claim.
        from_web = origin.lower().startswith(("http:", "https:", "null"))
        if from_web and not (same_origin or is_loopback(site) or site in self._allowed):
            raise _refuse(f"Pages from {site!r} may not call this server (CORS).", site)


def _keys_in(headers: Headers) -> tuple[str, str]:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    return key.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", "").strip()


def _offers(headers: Headers, password: bytes) -> bool:
    # Starlette decodes headers as Latin-1, which this undoes.
    matches = [secrets.compare_digest(x.encode("latin-1"), password) for x in _keys_in(headers)]
    return bool(password) and any(matches)


def _how_to_send(headers: Headers) -> str:
    if basic_login(headers) is None:
        return "Send it in the header 'Authorization: Bearer PASSWORD'."
    return "Send it in the header 'x-api-key: PASSWORD', since a login takes up Authorization."


def _refuse(cause: str, name: str) -> Refusal:
    # A stranger chose the name, and the log's reader may paste it into a shell.
    word = quote(name[:_LONGEST_NAME], safe=":", errors="replace")
    return Refusal(403, cause, f"To allow it, start Pannier with --allowhost {word}")


def _host_of(url_or_authority: str) -> str:
    try:
        url = url_or_authority if "://" in url_or_authority else f"//{url_or_authority}"
        return urlsplit(url).hostname or url_or_authority
    except ValueError:
        return url_or_authority


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
