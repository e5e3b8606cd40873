import copy
from typing import ClassVar

import pytest

from glassnet._support.records import Record


class Point(Record):
    kind: ClassVar[str] = "point"
    x: int
    y: int = 0


class Marked(Point):
    mark: str = ""


class Twin(Point):
    pass


class Unique(Point, eq=False):
    pass


def test_fields_come_by_position_by_name_or_from_defaults():
    assert repr(Marked(1, mark="a")) == "Marked(x=1, y=0, mark='a')"
    assert Marked(1, 2)._replace(x=3) == Marked(y=2, x=3)
    match Marked(1, 2, "b"):
        case Marked(x, y, mark):
            assert (x, y, mark) == (1, 2, "b")


@pytest.mark.parametrize(
    "make", [lambda: Point(1, 2, 3), lambda: Point(1, z=2), lambda: Point(1, x=2)]
)
def test_other_fields_are_refused(make):
    with pytest.raises(TypeError, match="only the fields"):
        make()


def test_equality_takes_the_class_into_account():
    records = [Point(1), Point(1, 0), copy.deepcopy(Point(1)), Twin(1), Unique(1), Unique(1)]
    assert len(set(records)) == 4
    assert Point(1) != (1, 0)


def test_a_record_cannot_be_changed():
    with pytest.raises(AttributeError, match="cannot be changed"):
        Point(1).x = 2
