# One daily DAG, in the order that its tasks run. A task with `sql` is an SQLExecuteQueryOperator, `columns` an
# SQLColumnCheckOperator, `checks` an SQLTableCheckOperator, and `query` an SQLCheckOperator or, with a `pass_value`, an
# SQLValueCheckOperator. Some checks stop the tasks after them, and others only watch.
arrivals:
  tables: {raw.parcels: booked_at, raw.scans: scanned_at}
  cuts: ["2026-09-01", "2026-09-02", "2026-09-03"]
churn: |
  UPDATE raw.depots SET daily_capacity = 150 WHERE code = 'LDS';
  UPDATE raw.shippers SET name = 'Shipper 7 Ltd' WHERE id = 7;
  INSERT INTO raw.shippers VALUES (61, 'Shipper 61', 'trade', 0);
tasks:
  stage_parcels:
    sql: |
      TRUNCATE staging.parcels;
      INSERT INTO staging.parcels (barcode, shipper_id, depot_code, service, weight_kg, band, booked_at)
      SELECT barcode, shipper_id, UPPER(depot), service, weight_grams / 1000.0,
          CASE
              WHEN weight_grams <= 2000 THEN 'small'
              WHEN weight_grams <= 10000 THEN 'medium'
              WHEN weight_grams > 10000 THEN 'large'
          END,
          booked_at
      FROM raw.parcels
      WHERE mode = 'live'
  stage_journeys:
    sql: |
      DELETE FROM staging.journeys;
      INSERT INTO staging.journeys (barcode, collected_at, delivered_at, attempts)
      SELECT barcode,
          MIN(scanned_at) FILTER (WHERE kind = 'collected') AS collected_at,
          MAX(scanned_at) FILTER (WHERE kind = 'delivered') AS delivered_at,
          SUM(CASE WHEN kind IN ('attempted', 'delivered') THEN 1 ELSE 0 END) AS attempts
      FROM raw.scans
      GROUP BY barcode
  check_parcels:
    after: [stage_parcels]
    table: staging.parcels
    columns:
      barcode: {null_check: {equal_to: 0}, unique_check: {equal_to: 0}}
  build_charges:
    after: [check_parcels]
    sql: |
      TRUNCATE marts.charges;
      INSERT INTO marts.charges (barcode, shipper_id, booked_on, list_price, price)
      WITH listed AS (
          SELECT p.barcode, p.shipper_id, CAST(p.booked_at AS date) AS booked_on,
              (t.base_pence + t.pence_per_kg * p.weight_kg) / 100 AS list_price
          FROM staging.parcels p
          LEFT JOIN raw.tariffs t ON t.service = p.service AND t.band = p.band
      )
      SELECT l.barcode, l.shipper_id, l.booked_on, ROUND(l.list_price, 2) AS list_price,
          ROUND(l.list_price * (100 - s.discount_percent) / 100, 2) AS price
      FROM listed l
      LEFT JOIN raw.shippers s ON s.id = l.shipper_id
  build_deliveries:
    after: [check_parcels, stage_journeys]
    sql: |
      DROP TABLE IF EXISTS marts.deliveries;
      CREATE TABLE marts.deliveries AS
      SELECT p.barcode, p.shipper_id, p.service, j.collected_at, j.delivered_at, COALESCE(j.attempts, 0) AS attempts,
          EXTRACT(epoch FROM j.delivered_at - p.booked_at) / 3600 AS hours_taken,
          j.delivered_at <= p.booked_at + t.promised_hours * INTERVAL '1 hour' AS on_time,
          CASE
              WHEN j.delivered_at IS NOT NULL THEN 'delivered'
              WHEN j.collected_at IS NOT NULL THEN 'in_transit'
              ELSE 'booked'
          END AS state
      FROM staging.parcels p
      LEFT JOIN staging.journeys j ON j.barcode = p.barcode
      LEFT JOIN (SELECT DISTINCT service, promised_hours FROM raw.tariffs) t ON t.service = p.service
  check_charges:
    after: [build_charges]
    table: marts.charges
    columns:
      barcode: {unique_check: {equal_to: 0}}
      price: {null_check: {equal_to: 0}, min: {greater_than: 0}, max: {leq_to: 40}}
  check_deliveries:
    after: [build_deliveries]
    table: marts.deliveries
    checks:
      enough_rows: COUNT(*) >= 2000
      known_state: state IN ('booked', 'in_transit', 'delivered')
      collected_first: delivered_at IS NULL OR collected_at < delivered_at
      few_attempts: attempts BETWEEN 0 AND 3
  check_delivery_times:
    after: [build_deliveries]
    table: marts.deliveries
    columns:
      hours_taken: {min: {geq_to: 0}, max: {leq_to: 120}}
  check_no_parcel_is_stuck:
    after: [build_deliveries]
    query: SELECT COUNT(*) FROM marts.deliveries WHERE state <> 'delivered' AND collected_at < DATE '{{ ds }}' - 5
    pass_value: 0
  build_depot_days:
    after: [build_charges]
    sql: |
      DELETE FROM marts.depot_days WHERE booked_on >= DATE '{{ ds }}' - 7;
      INSERT INTO marts.depot_days (depot_code, region, booked_on, parcels, revenue, load_factor)
      SELECT p.depot_code, d.region, c.booked_on, COUNT(*) AS parcels, SUM(c.price) AS revenue,
          ROUND(COUNT(*) * 1.0 / MAX(d.daily_capacity), 3) AS load_factor
      FROM marts.charges c
      INNER JOIN staging.parcels p ON p.barcode = c.barcode
      LEFT JOIN raw.depots d ON d.code = p.depot_code
      WHERE c.booked_on >= DATE '{{ ds }}' - 7
      GROUP BY p.depot_code, d.region, c.booked_on
  check_depot_days:
    after: [build_depot_days]
    table: marts.depot_days
    checks:
      known_region: region IN ('north', 'midlands', 'south')
      within_capacity: load_factor BETWEEN 0 AND 1
  check_revenue_reconciles:
    after: [build_depot_days]
    query: >-
      SELECT (SELECT SUM(revenue) FROM marts.depot_days WHERE booked_on >= DATE '{{ ds }}' - 7)
      = (SELECT SUM(price) FROM marts.charges WHERE booked_on >= DATE '{{ ds }}' - 7)
  build_shipper_scores:
    after: [check_charges, build_deliveries]
    sql: |
      TRUNCATE marts.shipper_scores;
      INSERT INTO marts.shipper_scores (shipper_id, name, kind, parcels, spend, on_time_rate)
      SELECT s.id, s.name, s.kind, COUNT(*), SUM(c.price),
          SUM(CASE WHEN d.on_time THEN 1.0 ELSE 0 END) / COUNT(d.delivered_at)
      FROM raw.shippers s
      INNER JOIN marts.charges c ON c.shipper_id = s.id
      INNER JOIN marts.deliveries d ON d.barcode = c.barcode
      GROUP BY s.id, s.name, s.kind
  check_shipper_scores:
    after: [build_shipper_scores]
    table: marts.shipper_scores
    columns:
      name: {null_check: {equal_to: 0}, unique_check: {equal_to: 0}}
      on_time_rate: {min: {geq_to: 0.25}, max: {leq_to: 1}}
      spend: {max: {leq_to: 900}}
  check_every_parcel_is_scored:
    after: [build_shipper_scores]
    query: SELECT (SELECT SUM(parcels) FROM marts.shipper_scores) = (SELECT COUNT(*) FROM staging.parcels)
