checks for orders:
  - row_count > 0
  - missing_count(amount) = 0
