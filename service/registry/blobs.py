"""Immutable files, in a folder or under an S3 prefix. A file is whole or it is absent."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Protocol

from service.errors import Unavailable


class Blobs(Protocol):
    def write(self, name: str, data: bytes | memoryview) -> None: ...
    def read(self, name: str) -> bytes | None: ...
    def delete(self, name: str) -> None: ...
    def ages(self, folder: str) -> dict[str, float]:
        """When each file in the folder was written."""


@contextmanager
def storage_errors(*kinds: type[Exception]) -> Iterator[None]:
    failures: tuple[type[Exception], ...] = (OSError, *kinds)
    try:
        yield
    except failures as error:
        full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        cause = "The disk is full" if full else f"The storage failed ({type(error).__name__})"
        advice = " Free some space, for example with `partita prune`." if full else ""
        raise Unavailable(f"{cause}, so the request changed nothing.{advice}") from error


class Folder:
    def __init__(self, root: Path) -> None:
        self.root = root

    def write(self, name: str, data: bytes | memoryview) -> None:
        path = self.root / name
        partial = path.with_name(path.name + ".partial")
        with storage_errors():
            if not path.parent.is_dir():
                path.parent.mkdir(parents=True, exist_ok=True)
                _sync(self.root)
            try:
                with partial.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(path)
            except OSError:
                partial.unlink(missing_ok=True)
                raise
            _sync(path.parent)

    def read(self, name: str) -> bytes | None:
        with storage_errors(), suppress(FileNotFoundError):
            return (self.root / name).read_bytes()
        return None

    def delete(self, name: str) -> None:
        with storage_errors():
            (self.root / name).unlink(missing_ok=True)

    def ages(self, folder: str) -> dict[str, float]:
        return {
            f"{folder}/{path.name}": path.stat().st_mtime for path in (self.root / folder).glob("*")
        }


def _sync(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Bucket:
    """Credentials and the endpoint come from the usual `AWS_*` variables."""

    def __init__(self, url: str) -> None:
        from botocore.exceptions import BotoCoreError, ClientError
        from s3fs import S3FileSystem

        patience = {"connect_timeout": 3, "retries": {"max_attempts": 2}}
        self.files = S3FileSystem(use_listings_cache=False, config_kwargs=patience)
        self.root, self.failures = url.rstrip("/"), (BotoCoreError, ClientError)

    def write(self, name: str, data: bytes | memoryview) -> None:
        with storage_errors(*self.failures):
            self.files.pipe_file(f"{self.root}/{name}", bytes(data))

    def read(self, name: str) -> bytes | None:
        with storage_errors(*self.failures), suppress(FileNotFoundError):
            return bytes(self.files.cat_file(f"{self.root}/{name}"))
        return None

    def delete(self, name: str) -> None:
        with storage_errors(*self.failures), suppress(FileNotFoundError):
            self.files.rm_file(f"{self.root}/{name}")

    def ages(self, folder: str) -> dict[str, float]:
        found = self.files.find(f"{self.root}/{folder}", detail=True)
        return {
            f"{folder}/{key.rpartition('/')[2]}": about["LastModified"].timestamp()
            for key, about in found.items()
        }


def open_blobs(url: str) -> Blobs:
    return Bucket(url) if url.startswith("s3://") else Folder(Path(url.removeprefix("file://")))
