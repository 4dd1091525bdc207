type: postgres
name: shop
connection:
  host: 127.0.0.1
  port: ${env.SHOP_PORT}
  database: shop
  user: shop
  password: ${env.SHOP_PASSWORD}
