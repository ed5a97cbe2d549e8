"""Who may call: the checks of `Host`, `Origin` and the API key."""

import hashlib
import hmac
import re
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.types import Scope

from service.errors import Forbidden, Unauthorized
from service.settings import Settings, is_loopback

OPEN = re.compile(r"/(healthz|readyz|docs|openapi\.json|static/[\w.-]+)?")
PREDICT = re.compile(r"/v1/models/([^/]+)/predict(/file)?")


@lru_cache(256)
def _host_and_port(authority: bytes) -> tuple[str, int | None]:
    try:
        parts = urlsplit(f"//{authority.decode()}")
        return "" if parts.username else parts.hostname or "", parts.port
    except ValueError:
        return "", None


class Guard:
    def __init__(self, settings: Settings) -> None:
        self.hosts = {_host_and_port(host.encode())[0] for host in settings.allowed_hosts}
        # A web page can aim a browser at any address that needs no key, under a name of its own.
        needs_names = settings.on_loopback or not settings.api_keys or self.hosts
        self.checks_names = needs_names and "*" not in self.hosts
        self.keys = [
            (
                hashlib.sha256(key.removesuffix(":predict").encode()).digest(),
                key.endswith(":predict"),
            )
            for key in settings.api_keys
        ]
        self._is_ours = lru_cache(256)(lambda name: name in self.hosts or is_loopback(name))

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        if self.checks_names:
            self._check_names(scope, headers.get(b"host", b"localhost"), headers.get(b"origin"))
        if self.keys and not OPEN.fullmatch(scope["path"]):
            self._check_key(scope, headers.get(b"authorization", b""))

    def _check_names(self, scope: Scope, host: bytes, origin: bytes | None) -> None:
        name, port = _host_and_port(host)
        if not self._is_ours(name) and name != scope["server"][0]:
            raise Forbidden(
                "This service does not go by that Host. List its names in PARTITA_ALLOWED_HOSTS."
            )
        if origin is not None:
            their_name, their_port = _host_and_port(origin.partition(b"://")[2])
            same = their_port == port and (their_name == name or is_loopback(their_name))
            if not same and their_name not in self.hosts:
                raise Forbidden(
                    "Pages from that Origin may not call this service. List its name in "
                    "PARTITA_ALLOWED_HOSTS."
                )

    def _check_key(self, scope: Scope, authorization: bytes) -> None:
        scheme, _, token = authorization.partition(b" ")
        digest = hashlib.sha256(token.strip()).digest()  # equal lengths, so time tells nothing
        matches = [
            only_predicts for key, only_predicts in self.keys if hmac.compare_digest(key, digest)
        ]
        if scheme.lower() != b"bearer" or not token.strip() or not matches:
            raise Unauthorized("Send a valid API key, as `Authorization: Bearer KEY`.")
        if all(matches) and not PREDICT.fullmatch(scope["path"]):
            raise Forbidden("This key may only predict.")
