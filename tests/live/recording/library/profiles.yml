library:
  target: prod
  outputs:
    prod: &prod
      type: postgres
      host: 127.0.0.1
      port: "{{ env_var('LIBRARY_PORT') | int }}"
      user: shop
      password: ""
      dbname: shop
      schema: analytics
      threads: 2
    dev:
      <<: *prod
      schema: dev
