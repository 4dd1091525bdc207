select ordered_on, country, sum(amount) as revenue
from {{ ref('sales') }}
group by ordered_on, country
