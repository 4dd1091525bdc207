sources:
  - name: raw
    tables:
      - name: customers
      - name: orders
      - name: products
