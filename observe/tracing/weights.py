"""Every weight of a trace. Each is a natural logarithm of odds: +1 makes an origin 2.7 times as likely.

A candidate's score is the weight of the path to it, plus the signs on that path, plus its own best reason.
"""

# A table's own reason when nothing is known to have changed there. Bad data usually comes in at a source.
SOURCE = 0.0
CODE_NOT_REPORTED = -1.6
CODE_UNCHANGED = -4.0
NOT_REWRITTEN = -3.0  # Only an edit that no job reported could have changed it.
NOT_A_CAUSE = -8.0  # No defect was found here that could keep a job from running or a query from compiling.
SECOND_REASON = 0.3  # This share of each further reason is added to the best.

# Reasons, by what is sought there.
SQL_CHANGED_COLUMN = 3.5
SQL_CHANGED_ROWS = 3.5
# The rows changed where a value is sought, or some part changed where nothing narrower is known.
SQL_CHANGED_NEARBY = 1.5
SQL_CHANGED_UNPARSED = 2.0
SQL_ROUNDS = -3.0
NEW_WRITER = 2.5
NEW_WRITER_APPENDS = 3.5
NEW_WRITER_ALIKE = -0.5  # It computes the column as the usual job does.
LOADED_TWICE = 4.5
OLD_PERIOD_LOADED = 2.5  # The history does not go back far enough to say whether the period was there.
SAME_BATCH_SIZE = 1.5
RETRIED_APPEND = -1.0
SCHEMA_CHANGED_COLUMN = 3.2
SCHEMA_CHANGED_NEARBY = 1.0
FAILED_RUN = {"stale": 5.0, "blocked": 5.0, "lost": 4.0, "unknown": 4.0, "low": 2.0, "broken": 1.0}
FAILED_RUN_OTHERWISE = 0.5
MISSED_RUN = {"stale": 4.0, "blocked": 4.0, "lost": 2.5, "unknown": 1.5, "low": 0.5}
MISSED_PERIOD = {"lost": 3.5, "unknown": 1.5}
EDIT_EXPLAINS = 12.0  # The measured value would have passed before the edit, so the data need not have changed at all.
EDIT_UNCLEAR = 3.0
EDIT_DOES_NOT_EXPLAIN = -2.0

# These are added to a reason that is in doubt.
MAY_BE_REPLACED = -2.5  # A job on the way does not say whether it keeps the rows of earlier runs.
CATCHES_UP = -4.5  # The job's next run loads whatever its table lacks.
DEFECT_NOT_KNOWN = -2.0

# Signs that the data was already bad here, or still good.
CHECK_NEWLY_FAILS = 4.0
ANOMALY = 3.5  # A check still passes, with a value that its monitor found unusual.
MEASURE_MOVED = 2.0  # A check still passes, with a value far from its usual one.
CHECK_PASSED = -5.0
CHECK_PASSED_LATER = -2.5  # This is `dbt test` after `dbt run`, on a table that may have been mended between them.
CHECK_PASSED_LOOSELY = -1.0  # The check might have let the defect through.
ROWS_UNUSUAL = 3.5
ROWS_USUAL = {"lost": -3.5, "extra": -3.5, "duplicates": -1.5}
NULLS_UNUSUAL = 4.0
NULLS_USUAL = -5.0
SCHEMA_ALREADY_CHANGED = 1.5
ALREADY_LATE = 1.5

# Queries of the warehouse.
QUERY_CLEAN = -7.0
QUERY_CLEAN_LATER = -2.5  # No job reports when this table changes.
QUERY_CLEAN_LOOSELY = -1.0
QUERY_FOUND = 3.0  # This counts for each table from the failure up to the first that has a reason of its own.
QUERY_FOUND_LOOSELY = 1.2  # This counts once for a whole path.
QUERY_FOUND_FIRST = 6.0  # The defect is here, and queries have cleared the inputs.
PROFILE_USUAL = -2.5

# Steps along the path.
DIRECT = 0.0
COMPUTED = -0.1
FROM_JOINED_TABLE = -0.2  # The table that supplies the rows usually changes more.
AGGREGATED = -0.6
WHOLE_TABLE = -0.5  # Nothing says which column feeds this one.
INNER_JOINED = -1.0
FANS_OUT = -0.8
UNMATCHED_IN_OUTER_JOIN = -1.5
LOOKUP_IS_STALE = -1.5
THROUGH_KEY = -2.5
THROUGH_CONDITION = -2.5
UNLIKELY = -5.0
NARROWED = -0.5  # The search narrows to the column and defect of another check that fails there.
NARROWED_FROM_VAGUE = -1.5
GUESSED_TABLE = -3.0

# Other checks downstream of rival candidates.
OTHER_CHECK_AGREES = 2.5
OTHER_CHECK_PASSED = -2.5
OTHER_CHECKS_LIMIT = 3.5

# Confidence, by the top candidate's share of all the odds.
HIGH = 0.9
MEDIUM = 0.6
PLAUSIBLE = 0.2  # From this share up, a candidate that is not sure says that its evidence is thin.
