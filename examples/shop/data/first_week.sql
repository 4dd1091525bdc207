-- The shop's source tables, with a week of made-up orders.
create schema if not exists raw;

create or replace table raw.products (id integer, name text, price decimal(6, 2));
insert into raw.products values
    (1, 'Assam', 6.50), (2, 'Chamomile', 4.00), (3, 'Darjeeling', 9.00), (4, 'Earl Grey', 5.50),
    (5, 'Jasmine', 7.00), (6, 'Oolong', 8.50), (7, 'Rooibos', 4.50), (8, 'Sencha', 7.50);

create or replace table raw.customers as
select n as id, ['de', 'fr', 'nl'][n % 3 + 1] as country
from generate_series(1, 25) as numbers(n);

create or replace table raw.orders as
select
    n as id,
    n % 25 + 1 as customer_id,
    n % 8 + 1 as product_id,
    n % 3 + 1 as quantity,
    current_date - 7 + ((n - 1) // 40)::integer as ordered_on
from generate_series(1, 280) as numbers(n);
