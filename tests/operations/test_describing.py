"""From a fit to its model."""

import math
import pickle

from service.budget import Claim, Memory
from service.core.explain import describe
from service.operations.context import Context
from service.operations.table import FIT
from service.operations.upload import Upload
from service.registry.artifact import to_plain
from service.registry.store import Registry
from service.settings import Settings
from tests.data import blobs
from tests.server import npy


def test_describing_side_by_side_gives_the_model_that_describing_in_turn_does(
    tmp_path, monkeypatch
):
    settings = Settings(data_dir=tmp_path)
    registry = Registry(settings)
    registry.catalog.migrate()
    upload = Upload(npy(blobs(2500, 70, 4)[0]), "npy", [("k", "4")])

    def stored(least_shared_work):
        monkeypatch.setattr(describe, "LEAST_SHARED_WORK", least_shared_work)
        reply = FIT.run(upload, Context(settings, registry, Claim(Memory(settings))))
        return pickle.dumps(to_plain(registry.get(reply.created)) | {"id": 0, "created_at": 0})

    assert stored(0) == stored(math.inf)
    registry.close()
