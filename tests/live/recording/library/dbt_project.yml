name: library
profile: library
config-version: 2
version: "1.0.0"
vars:
  loan_days: 21
models:
  +materialized: table
