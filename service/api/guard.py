"""Who may call: the checks of `Host`, `Origin` and the API key."""

import hashlib
import hmac
import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from starlette.types import Scope

from service.errors import Forbidden, Unauthorized
from service.settings import Settings, is_loopback

# The paths that need no key, and those that a key for predicts may call.
OPEN = re.compile(r"/(healthz|readyz|docs|openapi\.json|(static|pages)/[\w.-]+)?")
PREDICT = re.compile(r"/v1/models/([^/]+)/predict(/file)?")
REMEMBERED_BYTES = 2**10  # of a request's headers, which anyone may make a megabyte long


class Authority(NamedTuple):
    name: str  # empty if it is malformed
    port: int | None


class Key(NamedTuple):
    digest: bytes  # all digests are equally long, so the time to compare them tells nothing
    only_predicts: bool


def _authority(text: bytes) -> Authority:
    try:
        parts = urlsplit(f"//{text.decode()}")
        name = "" if parts.username else parts.hostname
        return Authority(name or "", parts.port)
    except ValueError:
        return Authority("", None)


def _key(setting: str) -> Key:
    secret = setting.removesuffix(":predict")
    return Key(hashlib.blake2s(secret.encode()).digest(), only_predicts=secret != setting)


class Guard:
    def __init__(self, settings: Settings) -> None:
        self.hosts = {_authority(host.encode()).name for host in settings.allowed_hosts}
        # A web page can aim a browser at any address that needs no key, under a name of its own.
        needs_names = settings.on_loopback or not settings.api_keys or self.hosts
        self.checks_names = needs_names and "*" not in self.hosts
        self.keys = [_key(setting) for setting in settings.api_keys]
        self._check = lru_cache(256)(self._check_afresh)  # a refusal raises, and so is not kept

    def check(self, scope: Scope, headers: dict[bytes, bytes]) -> None:
        """Passes are remembered by a keyed hash, so a look-up's time tells nothing of a key."""
        host = headers.get(b"host", b"localhost")
        origin = headers.get(b"origin")
        authorization = headers.get(b"authorization", b"")
        is_short = len(host) + len(origin or b"") + len(authorization) <= REMEMBERED_BYTES
        check = self._check if is_short else self._check_afresh
        check(scope["path"], scope["server"][0], host, origin, authorization)

    def _check_afresh(
        self, path: str, own_address: str, host: bytes, origin: bytes | None, authorization: bytes
    ) -> None:
        if self.checks_names:
            self._check_host(_authority(host), own_address)
            if origin is not None:
                self._check_origin(origin, _authority(host))
        if self.keys and not OPEN.fullmatch(path):
            self._check_key(authorization, path)

    def _check_host(self, host: Authority, own_address: str) -> None:
        if host.name not in (*self.hosts, own_address) and not is_loopback(host.name):
            raise Forbidden(
                "This service does not go by that Host. List its names in PARTITA_ALLOWED_HOSTS."
            )

    def _check_origin(self, header: bytes, host: Authority) -> None:
        _scheme, _, rest = header.partition(b"://")
        origin = _authority(rest)
        same_machine = origin.name == host.name or is_loopback(origin.name)
        is_own_page = same_machine and origin.port == host.port
        if not is_own_page and origin.name not in self.hosts:
            raise Forbidden(
                "Pages from that Origin may not call this service. List its name in "
                "PARTITA_ALLOWED_HOSTS."
            )

    def _check_key(self, authorization: bytes, path: str) -> None:
        scheme, _, token = authorization.partition(b" ")
        token = token.strip()
        digest = hashlib.blake2s(token).digest()
        matches = [key for key in self.keys if hmac.compare_digest(key.digest, digest)]
        if scheme.lower() != b"bearer" or not token or not matches:
            raise Unauthorized("Send a valid API key, as `Authorization: Bearer KEY`.")
        if all(key.only_predicts for key in matches) and not PREDICT.fullmatch(path):
            raise Forbidden("This key may only predict.")
