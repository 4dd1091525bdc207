models:
  - name: sales
    description: One row for each order, at the price of the day on which it was loaded.
    columns:
      - name: order_id
        data_tests: [unique]
      - name: amount
        data_tests: [not_null]
  - name: daily_revenue
    description: Revenue by day and country.
    columns:
      - name: revenue
        data_tests: [not_null]

exposures:
  - name: revenue_dashboard
    type: dashboard
    owner: {name: finance}
    depends_on: ["ref('daily_revenue')"]
