"""Immutable files, in a folder or under an S3 prefix. A file is whole or it is absent."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol

from service.errors import Unavailable


class Blobs(Protocol):
    def write(self, name: str, data: bytes | memoryview) -> None: ...
    def read(self, name: str) -> bytes | None: ...
    def delete(self, name: str) -> None: ...
    def ages(self, folder: str) -> dict[str, float]:
        """When each file in the folder was written."""


@contextmanager
def storage_errors() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if not isinstance(error, OSError) and "botocore" not in type(error).__module__:
            raise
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


def s3_files() -> Any:
    """Credentials and the endpoint come from the usual `AWS_*` variables."""
    from s3fs import S3FileSystem

    patience = {"connect_timeout": 3, "retries": {"max_attempts": 2}}
    return S3FileSystem(use_listings_cache=False, config_kwargs=patience)


class Bucket:
    def __init__(self, url: str) -> None:
        self.files, self.root = s3_files(), url.rstrip("/")

    def write(self, name: str, data: bytes | memoryview) -> None:
        with storage_errors():
            self.files.pipe_file(f"{self.root}/{name}", bytes(data))

    def read(self, name: str) -> bytes | None:
        with storage_errors(), suppress(FileNotFoundError):
            return bytes(self.files.cat_file(f"{self.root}/{name}"))
        return None

    def delete(self, name: str) -> None:
        with storage_errors(), suppress(FileNotFoundError):
            self.files.rm_file(f"{self.root}/{name}")

    def ages(self, folder: str) -> dict[str, float]:
        found = self.files.find(f"{self.root}/{folder}", detail=True)
        return {
            f"{folder}/{key.rpartition('/')[2]}": about["LastModified"].timestamp()
            for key, about in found.items()
        }


def open_blobs(url: str) -> Blobs:
    return Bucket(url) if url.startswith("s3://") else Folder(Path(url.removeprefix("file://")))
