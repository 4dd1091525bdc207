dataset: shop/shop/analytics/order_revenue
columns:
  - name: revenue
    checks:
      - missing:
