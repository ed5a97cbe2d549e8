import pytest

from service.core.explain.rules import Condition
from service.tables.recipe.wording import number_text, rule_text
from tests.tables.direct import learnt

ROWS = 'x,plan\n1,a\n2,b\n3,c\n4,d\n5,e\n6,"f""g"\n'
RECIPE, _ = learnt(ROWS, columns=["x"], categorical=["plan"])


@pytest.mark.parametrize(
    ("conditions", "text"),
    [
        ([(0, "<=", 52_000.0), (0, ">", 1957.0)], "x > 1957 and x <= 52,000"),
        ([(6, "=", 1), (0, ">", 0.5)], r'x > 0.5 and plan = "f\"g"'),
        ([(1, "=", 0), (2, "=", 0)], 'plan != "a" and plan != "b"'),
        ([(1, "=", 0), (2, "=", 0), (6, "=", 0)], 'plan in ("c", "d", "e")'),
    ],
)
def test_a_rule_in_words(conditions, text):
    assert rule_text([Condition(*each) for each in conditions], RECIPE) == text


@pytest.mark.parametrize("value", [0.0, -0.00005, 1e-30, 0.1 + 0.2, -12_345.678, 1e15, 9e99])
def test_a_number_reads_back_exactly(value):
    assert float(number_text(value).replace(",", "")) == value
