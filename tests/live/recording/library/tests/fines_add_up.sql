select 1
where (select sum(owed) from {{ ref('fines') }}) <> (select sum(fine) from {{ ref('loans') }})
