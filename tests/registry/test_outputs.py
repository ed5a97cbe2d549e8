"""Long lists of labels, against the same labels written one by one."""

from types import SimpleNamespace

import numpy as np
import orjson
import pytest

from service.registry.model import LARGEST_NUMBER
from service.registry.outputs import _labels_as_json
from service.registry.replies import to_json


@pytest.mark.parametrize("labels", [[], [0], [2, 0, 1], [LARGEST_NUMBER, 7, 10, 999]])
def test_copied_labels_are_the_text_that_orjson_writes(labels):
    model = SimpleNamespace(labels=np.array(labels, int))
    positions = np.random.default_rng(0).integers(-1, len(labels), 5000, dtype=np.int32)
    plain = [labels[position] if position >= 0 else -1 for position in positions]
    assert to_json(_labels_as_json(model, positions)) == orjson.dumps(plain)
