"""What goes wrong, and how many days ago. Only the data and the SQL are changed: failures follow from running them."""

# These faults have an incident that is still open.
NULL_AMOUNTS = {0}  # A release of the mobile app leaves order totals empty.
STOCK_FILE_MISSING = {0}
HOURS_FOR_DAYS = {0, 1}  # A refactoring drops a unit conversion.
UNITS_IN_HUNDREDTHS = {4}  # The deploy was reverted a day later, but its rows stay in the incremental table.
GUEST_CHECKOUT = set(range(12))  # Some customers have no email address.

# These faults have an incident that is resolved.
TIGHTER_THRESHOLD = {6}
COLUMN_RENAMED = {13}  # The payment provider renames a column.
PARTIAL_EXPORT = {17}
JOIN_FANS_OUT = {22, 23}
UNKNOWN_CARRIER = {4, 8, 10, 19}  # The check flaps.

# These faults fail no check.
CARRIER_FEEDS_MISSING = {0}  # Only one carrier's parcels arrive. A volume monitor notices.
VISITS_IN_MILLISECONDS = {0, 1}  # A release of the Android app changes a unit. Only the column's profile shows it.
STOCK_FILE_LATE = {15, 26}  # The retry finds the file.
SLOW_FEATURES = {0: 3.2, 9: 2.3}  # Each value multiplies the usual duration.
