from lineage.events.facts import Column, Schema
from lineage.events.schemas import ColumnChange, Report, compare, schema_changes
from tests.support.events import START


def schema(*columns, partial=False):
    return Schema(tuple(Column(*column.split()) for column in columns), partial)


def changes(*versions):
    return schema_changes(Report(START, version, source=1) for version in versions)


def test_schema_changes_are_added_dropped_and_retyped_columns():
    (change,) = changes(schema("id int", "total int", "old text"), schema("ID INT", "total text", "new date"))
    assert change.columns == [
        ColumnChange("total", "int", "text"),
        ColumnChange("new", None, "date"),
        ColumnChange("old", "text", None),
    ]


def test_a_partial_schema_is_no_change():
    versions = [
        schema("id", partial=True),
        schema("id int", "total int"),
        schema("id", partial=True),
        schema("id int", "total int"),
    ]
    assert changes(*versions) == []


def test_another_spelling_of_a_type_is_no_change():
    before, after = schema("id int4", "name varchar(20)"), schema("id integer", "name text")
    assert changes(before, after) == compare(before, after) == []
    assert compare(before, schema("id integer", "name varchar(10)")) == [
        ColumnChange("name", "varchar(20)", "varchar(10)")
    ]
