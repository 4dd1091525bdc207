select c.country, sum(o.amount) as amount, avg(o.amount / o.quantity) as unit_price
from {{ ref('stg_orders') }} as o
join {{ ref('countries') }} as c on c.code = o.code
group by c.country
