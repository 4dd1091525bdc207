-- Forty more orders, all of them sound.
insert into raw.orders
select n, n % 25 + 1, n % 8 + 1, n % 3 + 1, current_date
from (select last + step as n from (select max(id) as last from raw.orders), generate_series(1, 40) as steps(step));
