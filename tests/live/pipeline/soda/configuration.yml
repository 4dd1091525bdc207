data_source shop:
  type: postgres
  host: 127.0.0.1
  port: ${SHOP_PORT}
  username: shop
  password: ${SHOP_PASSWORD}
  database: shop
  schema: raw
