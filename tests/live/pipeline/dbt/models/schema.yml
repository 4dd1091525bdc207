sources:
  - name: raw
    tables:
      - name: orders
        config:
          loaded_at_field: loaded_at
          freshness:
            error_after: {count: 6, period: hour}

models:
  - name: stg_orders
    columns:
      - {name: order_id, data_tests: [unique]}
      - {name: gross_amount, data_tests: [not_null]}
