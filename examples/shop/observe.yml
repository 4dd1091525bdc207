routes:
  - name: finance
    owners: [finance]    # the marts have `meta.owner: finance` in dbt_project.yml
    emails: [finance@example.org]
connections:
  - name: shop
    namespace: duckdb://shop.duckdb
    url_from: SHOP_URL    # env.sh sets this variable
    tables: ["shop.raw.*"]
    measure: false    # DuckDB allows no writer beside a reader, so measure only on request
