sources:
  - name: raw
    tables:
      - name: orders
        config:
          loaded_at_field: loaded_at
          freshness:
            error_after: {count: 1, period: day}
      - name: customers

models:
  - name: stg_orders
    columns:
      - name: id
        data_tests: [unique]
      - name: amount
        data_tests: [not_null]
  - name: stg_customers
    columns:
      - name: id
        data_tests: [unique]
      - name: name
        data_tests:
          - not_null:
              config: {severity: warn}
  - name: revenue
    columns:
      - name: amount
        data_tests: [not_null]
