-- A made-up parcel carrier. Every value comes from a hash, so the rows are the same each time.
CREATE SCHEMA raw; CREATE SCHEMA staging; CREATE SCHEMA marts;
CREATE FUNCTION pg_temp.roll(salt text, n int, sides int) RETURNS int LANGUAGE sql IMMUTABLE
    AS $$ SELECT ('x' || substr(md5(salt || n), 1, 7))::bit(28)::int % sides $$;

CREATE TABLE raw.depots AS
SELECT * FROM (VALUES ('LDS', 'Leeds', 'north', 140), ('NCL', 'Newcastle', 'north', 90), ('BHM', 'Birmingham', 'midlands', 160),
    ('NTG', 'Nottingham', 'midlands', 80), ('BRS', 'Bristol', 'south', 110), ('LON', 'London', 'south', 240)
) AS depot (code, city, region, daily_capacity);

CREATE TABLE raw.tariffs AS
SELECT service, band, base + step * 150 AS base_pence, 20 + step * 5 AS pence_per_kg, hours AS promised_hours
FROM (VALUES ('economy', 290, 96), ('standard', 420, 48), ('express', 790, 24)) AS service (service, base, hours),
    (VALUES ('small', 0), ('medium', 1), ('large', 2)) AS band (band, step);

CREATE TABLE raw.shippers AS
SELECT n AS id, 'Shipper ' || n AS name, (ARRAY['retail', 'trade', 'marketplace'])[1 + pg_temp.roll('kind', n, 3)] AS kind,
    5 * pg_temp.roll('discount', n, 5) AS discount_percent
FROM generate_series(1, 60) n;

CREATE TABLE raw.parcels AS
SELECT 'P' || 100000 + n AS barcode, 1 + pg_temp.roll('shipper', n, 60) AS shipper_id,
    (ARRAY['lds', 'ncl', 'bhm', 'ntg', 'brs', 'lon', 'lon'])[1 + pg_temp.roll('depot', n, 7)] AS depot,
    (ARRAY['economy', 'standard', 'standard', 'express'])[1 + pg_temp.roll('service', n, 4)] AS service,
    100 + pg_temp.roll('grams', n, 140) * pg_temp.roll('bulk', n, 140) AS weight_grams,
    CASE WHEN pg_temp.roll('test', n, 50) = 0 THEN 'test' ELSE 'live' END AS mode,
    timestamp '2026-08-15' + pg_temp.roll('minute', n, 20 * 1440) * interval '1 minute' AS booked_at
FROM generate_series(1, 3000) n;

CREATE TABLE raw.scans AS
SELECT * FROM (
    SELECT n * 10 + step AS scan_id, barcode, kind,
        booked_at + step * (3 + pg_temp.roll('pace', n, 14)) * interval '1 hour' AS scanned_at
    FROM (SELECT *, substr(barcode, 2)::int AS n FROM raw.parcels) parcel,
        (VALUES (1, 'collected'), (2, 'sorted'), (3, 'attempted'), (4, 'delivered')) AS scan (step, kind)
    WHERE kind <> 'attempted' OR pg_temp.roll('out', n, 6) = 0
) scan WHERE scanned_at < '2026-09-04';

CREATE TABLE staging.parcels (barcode text, shipper_id int, depot_code text, service text, weight_kg numeric, band text, booked_at timestamp);
CREATE TABLE staging.journeys (barcode text, collected_at timestamp, delivered_at timestamp, attempts int);
CREATE TABLE marts.charges (barcode text, shipper_id int, booked_on date, list_price numeric, price numeric);
CREATE TABLE marts.depot_days (depot_code text, region text, booked_on date, parcels int, revenue numeric, load_factor numeric);
CREATE TABLE marts.shipper_scores (shipper_id int, name text, kind text, parcels int, spend numeric, on_time_rate numeric);
