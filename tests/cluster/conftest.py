"""PostgreSQL, an S3 server and a Dask cluster, each a real process on loopback."""

import os
import pwd
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from s3fs import S3FileSystem

from tests.dask_cluster import dask_cluster, is_listening, running
from tests.server import free_port, until


class Postgres:
    def __init__(self, pg_ctl):
        self.pg_ctl, self.folder, self.port = pg_ctl, tempfile.mkdtemp(), free_port()
        self.url = f"postgresql://partita@127.0.0.1:{self.port}/postgres"
        self.user = None
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            self.user = pwd.getpwnam("nobody").pw_uid
            os.chown(self.folder, self.user, -1)
        self.control("init", "-o", "-U partita -A trust -E UTF8 --no-sync")

    def control(self, *arguments):
        command = [self.pg_ctl, "-D", self.folder, "-s", *arguments]
        subprocess.run(command, check=True, user=self.user, cwd=self.folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self.folder}"
        self.control("start", "-l", f"{self.folder}/log", "-o", options)

    def stop(self):
        self.control("stop", "-m", "immediate")


@pytest.fixture(scope="module")
def postgres(need):
    folders = [*map(str, Path("/usr/lib/postgresql").glob("*/bin")), os.environ["PATH"]]
    database = Postgres(need("pg_ctl", os.pathsep.join(folders)))
    database.start()
    yield database
    database.stop()
    shutil.rmtree(database.folder)


@pytest.fixture(scope="module")
def s3():
    port = free_port()
    with (
        running("moto.server", "-H", "127.0.0.1", "-p", port),
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            patch.setenv(name, "testing")
        until(lambda: is_listening(port))
        files = S3FileSystem(skip_instance_cache=True, use_listings_cache=False)
        files.mkdir("bucket")
        yield files


@pytest.fixture
def dask():
    with dask_cluster() as cluster:
        yield cluster
