"""What following the failing rows in the warehouse found. `observe.tracing.following` finds it, with no walk."""

from observe.tracing.evidence import FAIR, STRONG, WEAK, Detector, Kind

# A strong kind is new since the data was good, and accounts for most of the failing rows.
EDIT = Kind("followed.edit", "code_change", STRONG, "query")  # With the model's old SQL, the rows do not fail.
CHECK_EDIT = Kind("followed.check_edit", "check_change", STRONG, "query")  # The check's old SQL passes today's rows.
SCHEMA = Kind("followed.schema", "schema_change", STRONG, "query")
CHANGED = Kind("followed.changed", "bad_data", STRONG, "query")
REPEATED = Kind("followed.repeated", "bad_data", STRONG, "query")
REMOVED = Kind("followed.removed", "bad_data", STRONG, "query")  # Rows were removed, and the failing rows lack them.
NEW_VALUES = Kind("followed.new_values", "bad_data", STRONG, "query")  # The table had no such values before.
# Only the rows that feed failing rows have the defect, but nothing says since when they have had it.
ONLY_THERE = Kind("followed.only_there", "bad_data", STRONG, "query")

EDIT_MATTERS = Kind("followed.edit_matters", "code_change", FAIR, "query")  # The old SQL gives another result.
TOUCHED = Kind("followed.touched", "bad_data", FAIR, "query")  # An unusual change cannot be tied to most failing rows.
UNLIKE = Kind("followed.unlike", "bad_data", FAIR, "query")  # The feeding rows differ from the rest of the table.
UNMATCHED = Kind("followed.unmatched", "bad_data", FAIR, "query")  # The table lacks keys, and may never have had them.
ADDED = Kind("followed.added", "bad_data", WEAK, "query")  # The failing rows come from new rows that look ordinary.
APART = Kind("followed.apart", "bad_data", WEAK, "query")  # The feeding rows have keys that no other row has.
NEVER_HAD = Kind("followed.never_had", "bad_data", WEAK, "query")  # The table lacks keys, and seldom gains any.

HARMLESS_EDIT = Kind("followed.harmless_edit", "clean", STRONG, "query")
UNTOUCHED = Kind("followed.untouched", "clean", STRONG, "query")  # No change to the table reaches a failing row.
FAILING_ROWS = Kind("followed.failing_rows", "nothing", WEAK, "query")  # This gives the SQL that selects them.
UNANSWERED = Kind("followed.unanswered", "nothing", WEAK, "query")

KINDS = {kind.name: kind for kind in list(globals().values()) if isinstance(kind, Kind)}
DETECTOR = Detector()
