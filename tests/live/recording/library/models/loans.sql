select
    l.loan_id,
    l.member_id,
    {{ euros('greatest(l.days - ' ~ var('loan_days') ~ ', 0) * r.daily_fine') }} / l.copies as fine
from {{ ref('stg_loans') }} as l
join {{ ref('rates') }} as r on r.code = l.kind
