"""Immutable files, in a folder or under an S3 prefix.

A crash may leave part of a file. No row of the catalog names that, so nothing reads it.
"""

import errno
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from service.errors import PartitaError
from service.registry.faults import Breaker, DiskFull, Misconfigured, StorageFault

S3_SILENCE_SECONDS = 4  # for each try; a healthy server answers in a fraction of that
S3_TRIES = 2  # the second is for a connection that went stale while it was idle
_S3_LIBRARIES = ("botocore", "aiobotocore", "aiohttp")
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_BAD_PLACE = (errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST, errno.ELOOP)
_S3_SILENT = "The S3 storage is unreachable or does not answer. Try again shortly."

Data = bytes | memoryview


class Blobs(Protocol):
    def write(self, name: str, data: Data) -> None:
        """The file is durable once this returns."""

    def read(self, name: str) -> bytes | None:
        """None if there is no such file."""

    def delete(self, name: str) -> None:
        """A file that is already gone is no error."""

    def written_at(self, folder: str) -> dict[str, float]:
        """The name of each file in the folder, and when it was written."""

    def check(self) -> None:
        """Raises a `StorageFault` if files cannot be stored."""


def open_blobs(url: str) -> Blobs:
    if url.startswith("s3://"):
        return Bucket(url)
    return Folder(local_path(url))


def local_path(url: str) -> Path:
    """Any other kind of URL would silently become a folder with a name such as `gs:`."""
    path = url.removeprefix("file://")
    scheme, is_url, _ = path.partition("://")
    if is_url:
        raise Misconfigured(f"Files cannot be kept at {scheme}://. Give a folder or an s3:// URL.")
    return Path(path)


@contextmanager
def storage_errors() -> Iterator[None]:
    """Turns the errors of a disk or of S3 into a `StorageFault` that names the cause."""
    try:
        yield
    except PartitaError:
        raise
    except Exception as error:
        if _is_from_s3(error) or _is_from_s3(error.__cause__):
            raise _s3_fault(error) from error
        if isinstance(error, OSError):
            raise _disk_fault(error) from error
        raise


def _is_from_s3(error: BaseException | None) -> bool:
    return type(error).__module__.startswith(_S3_LIBRARIES)


def _s3_code(error: BaseException) -> str | None:
    """The code in the server's answer. s3fs raises an `OSError` from botocore's own error."""
    response = getattr(error.__cause__, "response", None) or getattr(error, "response", None)
    return response["Error"].get("Code") if isinstance(response, dict) else None


def _s3_fault(error: Exception) -> StorageFault:
    from botocore import exceptions  # type: ignore[import-untyped, unused-ignore]

    code = _s3_code(error)
    key_advice = "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return Misconfigured(f"There is no key for the S3 storage. {key_advice}.")
    if isinstance(error, PermissionError):
        return Misconfigured(
            f"The S3 storage refuses the key ({code}). {key_advice}, and what the key may do."
        )
    if code == "NoSuchBucket":
        return Misconfigured("The S3 bucket does not exist. Create it, or correct its name.")
    if code:
        return StorageFault(f"The S3 storage failed ({code}). Try again shortly.")
    return StorageFault(_S3_SILENT)


def _disk_fault(error: OSError) -> StorageFault:
    if error.errno in _NO_ROOM:
        return DiskFull()
    reason = os.strerror(error.errno) if error.errno else type(error).__name__
    if error.errno in _BAD_PLACE:
        return Misconfigured(
            f"The storage cannot be used ({reason}). Check the folder's path and permissions."
        )
    return StorageFault(f"The storage failed ({reason}). Try again shortly.")


def sync(path: Path) -> None:
    """Makes a file's bytes, or a folder's entries, survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, name: str, data: Data) -> None:
        path = self.root / name
        with storage_errors():
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
                sync(self.root)
            try:
                with path.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError:  # the part would keep a full disk full while a backup defers deletions
                path.unlink(missing_ok=True)
                raise
            sync(path.parent)

    def read(self, name: str) -> bytes | None:
        with storage_errors(), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def delete(self, name: str) -> None:
        with storage_errors():
            (self.root / name).unlink(missing_ok=True)

    def written_at(self, folder: str) -> dict[str, float]:
        times = {}
        with storage_errors():
            for path in (self.root / folder).glob("*"):
                with suppress(FileNotFoundError):  # deleted since it was listed
                    times[f"{folder}/{path.name}"] = path.stat().st_mtime
        return times

    def check(self) -> None:
        with storage_errors():
            self.root.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.root).close()


def s3_files() -> Any:
    """An S3 file system on which no call waits long for a silent server.

    Credentials and the endpoint come from the usual `AWS_*` variables.
    """
    from botocore import handlers
    from s3fs import S3FileSystem

    config = {
        "connect_timeout": S3_SILENCE_SECONDS,
        "read_timeout": S3_SILENCE_SECONDS,
        "retries": {"total_max_attempts": S3_TRIES},
        "connector_args": {"socket_factory": _socket_with_send_deadline},
    }
    files = S3FileSystem(use_listings_cache=False, config_kwargs=config)
    files.retries = 1  # s3fs would multiply botocore's tries by its own
    # An upload would first wait for "100 Continue", and no timeout covers that wait.
    files.connect().meta.events.unregister("before-call.s3", handlers.add_expect_header)
    return files


def _socket_with_send_deadline(address: tuple[Any, ...]) -> socket.socket:
    """The read timeout starts once a request is sent, which a stalled upload never is."""
    family, kind, protocol, *_ = address
    connection = socket.socket(family, kind, protocol)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux
        milliseconds = round(S3_SILENCE_SECONDS * 1000)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, milliseconds)
    return connection


class Bucket:
    def __init__(self, url: str) -> None:
        self.root = url.rstrip("/")
        with storage_errors():
            self.files = s3_files()
        self._breaker = Breaker(_S3_SILENT)
        self._last_write_worked = False

    def write(self, name: str, data: Data) -> None:
        try:
            with self._calling():
                self.files.pipe_file(f"{self.root}/{name}", bytes(data))
        except StorageFault:
            self._last_write_worked = False
            raise
        self._last_write_worked = True

    def read(self, name: str) -> bytes | None:
        with self._calling():
            try:
                # In one GET: to fetch in parts, s3fs would first ask for the size.
                return bytes(self.files.cat_file(f"{self.root}/{name}", max_concurrency=1))
            except FileNotFoundError as error:
                if _s3_code(error) == "NoSuchBucket":
                    raise
                return None

    def delete(self, name: str) -> None:
        with self._calling(), suppress(FileNotFoundError):
            self.files.rm_file(f"{self.root}/{name}")

    def written_at(self, folder: str) -> dict[str, float]:
        with self._calling():
            found = self.files.find(f"{self.root}/{folder}", detail=True)
        return {
            f"{folder}/{key.rpartition('/')[2]}": about["LastModified"].timestamp()
            for key, about in found.items()
        }

    def check(self) -> None:
        """Costs one small listing, and a write only until one has worked."""
        bucket, prefix, _ = self.files.split_path(f"{self.root}/probe")
        with self._calling():
            self.files.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, MaxKeys=1)
        if not self._last_write_worked:
            self.write("probe", b"Partita writes this file to learn whether it can.\n")

    @contextmanager
    def _calling(self) -> Iterator[None]:
        with self._breaker.guard(), storage_errors():
            yield
