shop:
  target: prod
  outputs:
    prod:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('SHOP_PORT') | as_number }}"
      user: shop
      password: "{{ env_var('SHOP_PASSWORD') }}"
      dbname: shop
      schema: analytics
