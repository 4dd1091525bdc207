CREATE SCHEMA raw;
CREATE TABLE raw.orders (order_id int, amount numeric(10, 2), ordered_on date, loaded_at timestamptz);
CREATE TABLE report (revenue numeric);
