unit_tests:
  - name: fines_are_summed
    model: fines
    overrides:
      macros: {is_incremental: false}
    given:
      - input: ref('stg_members')
        rows: [{member_id: 1}]
      - input: ref('loans')
        rows: [{member_id: 1, fine: 2}, {member_id: 1, fine: 3}]
    expect:
      rows: [{member_id: 1, owed: 5}]
