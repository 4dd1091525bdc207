"""What goes wrong, and how many days ago. Only the data and the SQL are changed: failures follow from running them."""

# Still open
NULL_AMOUNTS = {0}  # a release of the mobile app leaves order totals empty
STOCK_FILE_MISSING = {0}
HOURS_FOR_DAYS = {0, 1}  # a refactoring drops a unit conversion
GUEST_CHECKOUT = set(range(12))  # customers with no email address

# Resolved
TIGHTER_THRESHOLD = {6}
COLUMN_RENAMED = {13}  # by the payment provider
PARTIAL_EXPORT = {17}
JOIN_FANS_OUT = {22, 23}
UNKNOWN_CARRIER = {4, 8, 10, 19}  # comes and goes

# No check fails
STOCK_FILE_LATE = {15, 26}  # the retry finds it
SLOW_FEATURES = {0: 3.2, 9: 2.3}  # times the usual duration
