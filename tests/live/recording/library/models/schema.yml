version: 2
sources:
  - name: desk
    schema: raw
    meta: {owner: desk@example.com}
    tables:
      - name: members
        identifier: member_list
        columns:
          - {name: id, tests: [unique]}
      - name: loans
        description: One row for each loan.
        loaded_at_field: loaded_at
        freshness:
          warn_after: {count: 12, period: hour}
          error_after: {count: 2, period: day}
seeds:
  - name: rates
    columns:
      - {name: code, tests: [unique]}
models:
  - name: stg_members
    columns:
      - name: name
        tests:
          - not_null:
              config: {severity: warn, where: "branch <> 'mobile'"}
  - name: stg_loans
    columns:
      - {name: loan_id, tests: [unique]}
  - name: loans
    description: Each loan with its fine.
    meta: {owner: loans@example.com}
    columns:
      - name: member_id
        tests:
          - not_null
          - relationships: {to: "ref('stg_members')", field: member_id}
      - name: fine
        description: In euros.
        tests:
          - accepted_range: {min_value: 0, max_value: 20}
exposures:
  - name: reminders
    type: application
    owner: {email: reminders@example.com}
    depends_on: ["ref('fines')"]
