shop:
  target: prod
  outputs:
    prod:
      type: duckdb
      path: shop.duckdb
      schema: analytics
      config_options:
        autoinstall_known_extensions: false
