"""Every weight of a trace. Each is a natural logarithm of odds: +1 makes an origin 2.7 times as likely.

A candidate's score is the weight of the path to it, plus the signs on that path, plus its own best reason.
"""

# A table's own reason when nothing is known to have changed there. Bad data usually comes in at a source.
SOURCE = 0.0
CODE_NOT_REPORTED = -1.6
CODE_UNCHANGED = -4.0
NOT_REWRITTEN = -3.0  # only an edit that no job reported could have changed it
NOT_A_CAUSE = -8.0  # of a job not running, or a query not compiling
SECOND_REASON = 0.3  # the share of each further reason that is added to the best

# Reasons, by what is sought there.
SQL_CHANGED_COLUMN = 3.5
SQL_CHANGED_ROWS = 3.5
SQL_CHANGED_NEARBY = 1.5  # the rows, where a value is sought; or any part, where nothing narrower is known
SQL_CHANGED_UNPARSED = 2.0
SCHEMA_CHANGED_COLUMN = 3.2
SCHEMA_CHANGED_NEARBY = 1.0
FAILED_RUN = {"stale": 5.0, "blocked": 5.0, "lost": 4.0, "unknown": 4.0, "low": 2.0, "broken": 1.0}
FAILED_RUN_OTHERWISE = 0.5
MISSED_RUN = {"stale": 4.0, "blocked": 4.0, "lost": 2.5, "unknown": 1.5, "low": 0.5}
EDIT_EXPLAINS = 12.0  # the measured value would have passed before the edit, so the data need not have changed at all
EDIT_UNCLEAR = 3.0
EDIT_DOES_NOT_EXPLAIN = -2.0

# Signs that the data was already bad here, or still good.
CHECK_NEWLY_FAILS = 4.0
MEASURE_MOVED = 2.0  # a check still passes, with a value far from its usual
CHECK_PASSED = -5.0
CHECK_PASSED_LATER = -2.5  # as in `dbt test` after `dbt run`, on a table that may have been mended between them
CHECK_PASSED_LOOSELY = -1.0  # it might have let the defect through
ROWS_UNUSUAL = 3.5
ROWS_USUAL = {"lost": -3.5, "extra": -3.5, "duplicates": -1.5}
NULLS_UNUSUAL = 4.0
NULLS_USUAL = -5.0
SCHEMA_ALREADY_CHANGED = 1.5
ALREADY_LATE = 1.5

# Steps along the path.
DIRECT = 0.0
COMPUTED = -0.1
FROM_JOINED_TABLE = -0.2  # the table that supplies the rows usually changes more
AGGREGATED = -0.6
WHOLE_TABLE = -0.5  # nothing says which column feeds this one
INNER_JOINED = -1.0
FANS_OUT = -0.8
UNMATCHED_IN_OUTER_JOIN = -1.5
THROUGH_KEY = -2.5
THROUGH_CONDITION = -2.5
UNLIKELY = -5.0
NARROWED = -0.5  # to the column and defect of another check that fails there
NARROWED_FROM_VAGUE = -1.5
GUESSED_TABLE = -3.0

# Other checks downstream of rival candidates.
WITNESS_AGREES = 2.5
WITNESS_PASSED = -2.5
WITNESS_LIMIT = 3.5

# Confidence, by the top candidate's share of all the odds.
HIGH = 0.9
SOLE = 0.93  # for a source that is blamed only because nothing else can be
MEDIUM = 0.6
PLAUSIBLE = 0.2  # from here up, a candidate that is not sure says that its evidence is thin
