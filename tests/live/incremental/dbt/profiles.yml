shop:
  target: prod
  outputs:
    prod:
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('SHOP_PORT') | int }}"
      user: observe
      password: unused
      dbname: "{{ env_var('SHOP_DATABASE') }}"
      schema: analytics
      threads: 2
