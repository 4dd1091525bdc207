import pytest

from observe.quality.values import bounds, breach, number


@pytest.mark.parametrize(
    ("text", "value"),
    [("20", 20), ("(20,)", 20), ("(Decimal('1.50'),)", 1.5), ("-3e2", -300), ("(False,)", None), ("None", None),
     ("1e999", None), ("2026-03-01", None), ("(1, 2)", None), ("3 unexpected of 90", 3), ("id.null_check: 1", 1)],
)  # fmt: skip
def test_actual_values_are_read_as_producers_write_them(text, value):
    assert number(text) == value


@pytest.mark.parametrize(
    ("text", "read"),
    [
        ("0", ">=0 <=0"),
        (">=10", ">=10"),
        ("< 1.5", "<1.5"),
        (">= 90.0, <= 110.0", ">=90 <=110"),
        ("between 1 and 5", ">=1 <=5"),
        ("row_count between 10 and 20", ">=10 <=20"),
        ("missing_count(id) = 0", ">=0 <=0"),
        ("0 to 7", ">=0 <=7"),
        ("[90, 110]", ">=90 <=110"),
        ("at least 5", ">=5"),
        ("max_value=100, min_value=1", "<=100 >=1"),
        ("mostly=0.9, value=4", ">=4 <=4"),
        ("id.min: greater_than 0", ">0"),
        ("must be less than or equal 5 percent", "<=5"),
        ("must be greater than 3 (warn)", ">3"),
        ("warn when > 5, fail when > 10", "<=5 <=10"),
        ("fail when not between 10 and 20", ">=10 <=20"),
        ("fail when between 10 and 20", ""),
        ("row_count not between 10 and 20", ""),
        ("row_count != 0", ""),
        ("row_count <> 0", ""),
        ("all truthy", ""),
        (">= 2026-03-01", ""),
        ("[1, 2, 3]", ""),
        ("col2 is set", ""),
    ],
)
def test_expected_values_are_read_as_bounds(text, read):
    assert " ".join(f"{sign}{limit:g}" for sign, limit in bounds(text)) == read


def test_limits_on_each_value_do_not_bound_a_count_of_rows():
    assert len(bounds("max_value=100, min_value=1", "40")) == 2
    assert bounds("max_value=100, min_value=1", "3 unexpected of 90") == []
    assert breach(3, bounds("0 unexpected", "3 unexpected of 90")) == "high"


@pytest.mark.parametrize(("value", "side"), [(0, "low"), (1, None), (5, None), (6, "high")])
def test_a_breach_has_a_side(value, side):
    assert breach(value, bounds(">0, <=5")) == side
