"""The schemas lie below the tables whose names they list, so the two are compared here."""

from dataclasses import dataclass
from typing import get_args

import pytest

from service.core.algorithms.params import Params, option
from service.operations.table import BY_JOB_KIND
from service.schemas import answers, option_rules, options
from service.tables.read.formats import FORMATS


def test_the_schemas_name_every_format_and_kind_of_job():
    assert set(get_args(options.FormatName)) == FORMATS.keys()
    assert set(get_args(answers.Job.model_fields["kind"].annotation)) == BY_JOB_KIND.keys()


def test_an_options_spelling_in_a_query_follows_from_its_type():
    spellings = options.FitOptions.spellings()
    expected = {"k": "plain", "weights": "repeated", "initial_centers": "json", "tags": "json"}
    assert {name: spellings[name] for name in expected} == expected


def test_two_algorithms_cannot_declare_one_option_differently():
    @dataclass(frozen=True)
    class Wide(Params):
        radius: float = option(1.0, "A radius.", gt=0)

    @dataclass(frozen=True)
    class Narrow(Params):
        radius: float = option(1.0, "A radius.", gt=0, le=1)

    assert option_rules.declared_options([Wide, Wide]).keys() == {"radius"}
    with pytest.raises(TypeError, match="radius"):
        option_rules.declared_options([Wide, Narrow])
