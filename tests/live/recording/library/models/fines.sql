{{ config(materialized='incremental', unique_key='member_id') }}
select m.member_id, sum(l.fine) as owed
from {{ ref('stg_members') }} as m
join {{ ref('loans') }} as l on l.member_id = m.member_id
group by m.member_id
