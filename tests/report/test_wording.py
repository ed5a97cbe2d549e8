import pytest

from service.report.wording import amount, conditions, joined, percent, with_code


@pytest.mark.parametrize(
    ("value", "spread", "text"),
    [
        (52247.25, 25_000, "52,247"),
        (1968.8, 12, "1969"),
        (0.99674, 0.0019, "0.9967"),
        (-3.14, 2, "−3.1"),
        (-1e-17, 1, "0.0"),
        (0, 0, "0"),
        (100, 0, "100"),
        (0.123456, 0, "0.123"),
        (2.5, 0, "2.5"),
        (3e40, 1e39, "3e+40"),
        (2e-30, 0, "2e-30"),
    ],
)
def test_a_number_has_the_digits_that_matter(value, spread, text):
    assert amount(value, spread) == text


def test_a_share_is_never_rounded_to_none_or_all():
    shares = [0, 1e-5, 0.004, 0.35, 0.999, 1 - 1e-12]
    assert list(map(percent, shares)) == ["0%", "<0.1%", "0.4%", "35%", ">99%", "100%"]


def test_a_share_that_rounding_left_below_zero_has_no_sign():
    assert percent(-1e-17) == "0%"


def test_lists_read_as_sentences():
    assert [joined("abcd"[:n], 3) for n in (1, 2, 4)] == ["a", "a and b", "a, b, c and 1 more"]


def test_only_backticks_become_markup():
    assert with_code("Set `k=<b>` & go") == "Set <code>k=&lt;b&gt;</code> &amp; go"


def test_a_rule_breaks_between_its_conditions():
    pieces = ["food and drink > 5", 'and plan = "a"', "and open is true", 'and x in ("a", "b")']
    assert conditions(" ".join(pieces)) == pieces
