"""An algorithm's outputs share one answer with every other's."""

import runpy
from dataclasses import make_dataclass, replace

import pytest

from service.core.algorithms import ALGORITHMS
from service.core.algorithms.contract import Details
from service.schemas import answers


def answers_with_output(name, kind, monkeypatch):
    details = make_dataclass("Own", [(name, kind)], bases=(Details,), frozen=True)
    monkeypatch.setitem(ALGORITHMS, "new", replace(ALGORITHMS["kmeans"], details=details))
    return runpy.run_path(answers.__file__)


def test_two_algorithms_may_share_an_output(monkeypatch):
    module = answers_with_output("medoid_rows", answers.OWN_OUTPUTS["medoid_rows"], monkeypatch)
    assert module["OWN_OUTPUTS"] == answers.OWN_OUTPUTS


@pytest.mark.parametrize("name", ["medoid_rows", "k", "inertia", "labels"])
def test_a_name_that_means_something_else_stops_the_start(name, monkeypatch):
    with pytest.raises(TypeError, match=name):
        answers_with_output(name, float, monkeypatch)
