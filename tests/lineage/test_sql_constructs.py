"""Which columns feed which, for SQL as people write it.

Each answer lists every output column with its sources. `~` marks a source that only chooses among values, a name in
brackets is a guess, and `?` says that the column has sources that are unknown.
"""

import pytest

from tests.support.sql import lineage_of

SCHEMAS = {
    "db.s.sales": ["id", "price", "qty"],
    "db.s.returns": ["ref", "fee", "units"],
    "db.s.shops": ["id", "town"],
    "db.s.hits": ["id", "device", "device.os", "params"],
    "db.s.wide": ["shop", "spring", "autumn"],
    "db.s.long": ["shop", "season", "sold"],
    "db.s.log_*": ["at", "line"],
    "db.s.feed_eu": ["n"],
    "db.s.feed_us": ["n"],
    "db.s.bare": [],
    "db.s.plain": [],
}


def spelled(lineage, feed):
    name = f"{lineage.inputs[feed.dataset_id].names[0][5:]}.{feed.column}"
    return "~" * (feed.use == "condition") + (name if feed.certain else f"({name})")


def described(sql, dialect="", target=""):
    lineage, lines = lineage_of(sql, dialect, SCHEMAS, target.split()), []
    for column in lineage.columns():
        feeds = lineage.feeds(column)
        names = {spelled(lineage, feed) for feed in feeds or ()}
        names -= {f"~{name}" for name in names}
        lines.append(" ".join([f"{column}:", *sorted(names), *"?" * (feeds is None or column in lineage.unexplained)]))
    return "; ".join(lines)


def cases(*rows):
    """Each row is a dialect, the SQL, the answer, and the target's columns if it has a schema."""
    return pytest.mark.parametrize(("dialect", "sql", "answer", "target"), [(*row, "")[:4] for row in rows])


# fmt: off
@cases(
    ("snowflake", "select price * qty as gross, gross - id as net from sales",
     "gross: sales.price sales.qty; net: sales.id sales.price sales.qty"),
    ("snowflake", "select id as price, price + 1 as next from sales", "price: sales.id; next: sales.price"),
    ("snowflake", "select a + 1 as b, b * 2 as c from bare", "b: bare.a; c: bare.a"),
    ("postgres", "select a + 1 as b, b * 2 as c from bare", "b: bare.a; c: bare.b"),
    ("snowflake", "select a as b, b as a from bare", "b: bare.a; a: bare.b"),
    ("", "select town, qty from sales join shops on true", "town: shops.town; qty: sales.qty"),
    ("", "select town, other from bare join shops on true", "town: shops.town; other: bare.other"),
    ("", "select (select max(fee + qty) from returns) as m from sales", "m: returns.fee sales.qty"),
    ("", "select (select max(fee) from returns where ref = id) m from sales", "m: returns.fee ~returns.ref ~sales.id"),
    ("", "select db.s.sales.qty, s.shops.town from db.s.sales, s.shops", "qty: sales.qty; town: shops.town"),
    ("postgres", "with sales as (select qty as n from sales) select n from sales", "n: sales.qty"),
    ("postgres", "with sales as (select qty from sales union all select id from sales) select * from sales",
     "qty: sales.id sales.qty"),
    ("postgres", "with recursive r(a, b, c) as (select id, price, qty from sales union all select b, c, c from r) "
     "select a from r", "a: sales.id sales.price sales.qty"),
    ("tsql", "with r as (select id a, qty b from sales union all select b, 0 from r) select a from r",
     "a: sales.id sales.qty"),
    ("", "select sum(qty) over w as s from sales window w as (partition by id)", "s: sales.qty ~sales.id"),
    ("duckdb", "select town.upper() as u, [x + id for x in [1]] as l, list_transform([1], y -> y) as k from shops",
     "u: shops.town; l: shops.id; k:"),
    ("snowflake", "select $2 as p, r.$1 as q from sales, returns r", "p: sales.price; q: returns.ref"),
    ("snowflake", "select qty from identifier('s.sales')", "qty: sales.qty"),
    ("clickhouse", "with price * 2 as twice select twice, p from sales array join qty as p",
     "twice: sales.price; p: sales.qty"),
    ("bigquery", "select line from `db.s.log_2026*`", "line: log_*.line"),
    ("bigquery", "select l.line, _table_suffix as day from `db.s.log_*` l", "line: log_*.line; day:"),
    ("bigquery", "select * from `db.s.feed_*`", "n: feed_eu.n feed_us.n"),
)
def test_a_name_means_what_the_database_takes_it_for(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("", "select * from sales union all select * from returns",
     "id: returns.ref sales.id; price: returns.fee sales.price; qty: returns.units sales.qty"),
    ("", "select b from (select town a, id b, 0 c from shops union all select * from returns) t",
     "b: returns.fee shops.id"),
    ("", "select k from (select *, 1 k from shops union all select 2, 3, qty from sales) t", "k: sales.qty"),
    ("", "select a, k from (select *, x k from bare union all select *, y from plain) t",
     "a: bare.a plain.a; k: bare.x plain.y"),
    ("duckdb", "select * from shops union all by name select qty, id from sales",
     "id: sales.id shops.id; town: shops.town; qty: sales.qty"),
    ("", "select * from shops except select ref, fee from returns", "id: shops.id; town: shops.town"),
    ("", "select * from shops t (k, place)", "k: shops.id; place: shops.town"),
    ("bigquery", "select * except (price) from sales", "id: sales.id; qty: sales.qty"),
    ("duckdb", "select * exclude (a.id, town) from sales a, shops b",
     "price: sales.price; qty: sales.qty; id: shops.id"),
    ("snowflake", "select * rename (town as place) from shops", "id: shops.id; place: shops.town"),
    ("snowflake", "insert into out select * replace (qty as id) from sales",
     "a: sales.qty; b: sales.price; c: sales.qty", "a b c"),
    ("postgres", "insert into out select * from long join wide using (shop)",
     "a: long.shop wide.shop; b: long.season; c: long.sold; d: wide.spring; e: wide.autumn", "a b c d e"),
    ("", "select id from sales left join shops using (id)", "id: sales.id"),
    ("", "select id from sales right join shops using (id)", "id: shops.id"),
    ("", "select * from shops natural join sales",
     "id: sales.id shops.id; town: shops.town; price: sales.price; qty: sales.qty"),
    ("spark", "select * from shops left semi join sales on true", "id: shops.id; town: shops.town"),
    ("postgres", "select a.qty, b.town, c.fee from ((sales a join shops b on true) left join returns c on true)",
     "qty: sales.qty; town: shops.town; fee: returns.fee"),
    ("postgres", "select j.town from (sales a join shops b on true) j", "town: shops.town"),
)
def test_a_star_gives_its_columns_in_order(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("bigquery", "select device.screen.width, h.device.os.name as os from hits h",
     "width: hits.device; os: hits.device"),
    ("bigquery", "select device.* from hits", "os: hits.device", "os"),
    ("bigquery", "select * from hits",
     "device.os: hits.device.os; id: hits.id; device: hits.device; params: hits.params", "device.os"),
    ("bigquery", "select s.b from (select struct(id as a, qty as b) as s from sales)", "b: sales.qty"),
    ("bigquery", "select to_json_string(t) as j from shops t", "j: shops.id shops.town"),
    ("postgres", "select row_to_json(t.*) as j, (t).town, count(t.*) as n from shops t",
     "j: shops.id shops.town; town: shops.town; n:"),
    ("snowflake", "select object_construct(*) as o from shops", "o: shops.id shops.town"),
    ("bigquery", "select n.* from (select array_agg(r order by id limit 1)[offset(0)] n from shops r)",
     "id: shops.id; town: shops.town ~shops.id"),
    ("bigquery", "select (select value.text from unnest(params) where key = 'page') as page from hits",
     "page: hits.params"),
    ("bigquery", "select array(select p.key from h.params p) as names from hits h", "names: hits.params"),
    ("bigquery", "select a, p.key, o from bare, unnest(list) p with offset o",
     "a: bare.a; key: bare.list; o: ~bare.list"),
    ("bigquery", "select v from sales, unnest([struct('p' as k, price as v), struct('q', qty)])",
     "v: sales.price sales.qty"),
    ("bigquery", "select p.* from hits, unnest(params) p", "key: hits.params", "key"),
    ("postgres", "select x, y from hits, unnest(device, params) u(x, y)", "x: hits.device; y: hits.params"),
    ("postgres", "select a, value from bare, jsonb_each(doc) e", "a: bare.a; value: bare.doc"),
    ("snowflake", "select f.value:name as name from hits, lateral flatten(input => params) f", "name: hits.params"),
    ("spark", "select id, v from hits lateral view explode(params) e as k, v", "id: hits.id; v: hits.params"),
    ("tsql", "select v.n from sales cross apply (values ('p', price), ('q', qty)) v(k, n)", "n: sales.price sales.qty"),
)
def test_structs_arrays_and_whole_rows(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("bigquery", "select * from long pivot (sum(sold) for season in ('spring', 'autumn' as fall))",
     "shop: long.shop; spring: long.sold ~long.season; fall: long.sold ~long.season"),
    ("spark", "select * from long pivot (sum(sold) s, max(shop) m for season in ('a' as a))",
     "a_s: long.sold ~long.season; a_m: long.shop ~long.season"),
    ("snowflake", "select p.* from long pivot (sum(sold) for season in ('a')) p (k, first)",
     "k: long.shop; first: long.sold ~long.season"),
    ("duckdb", "select a from wide unpivot (v for k in (spring, autumn)) u (a, b)", "a: wide.shop"),
    ("duckdb", "pivot long on season using sum(sold)",
     "shop: long.shop; winter: long.sold ~long.season", "shop winter"),
    ("snowflake", "select * from wide unpivot (sold for season in (spring, autumn))",
     "shop: wide.shop; season: ~wide.autumn ~wide.spring; sold: wide.autumn wide.spring"),
    ("bigquery", "select a, b from sales unpivot ((a, b) for k in ((id, price) as 'x', (id, qty) as 'y'))",
     "a: sales.id; b: sales.price sales.qty"),
    ("duckdb", "select shop, v from (unpivot wide on columns(* exclude (shop)) into name k value v)",
     "shop: wide.shop; v: wide.autumn wide.spring"),
)
def test_pivots(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("", "insert into out select town, id from shops", "id: shops.town; town: shops.id", "id town"),
    ("", "insert into out (a, b) select * from shops", "a: shops.id; b: shops.town"),
    ("", "insert into out select id, qty from sales; insert into out select ref, fee from returns",
     "id: returns.ref sales.id; qty: returns.fee sales.qty"),
    ("", "create table out as select id, max(qty) from sales group by 1", "id: sales.id; _c1: sales.qty", "id _c1"),
    ("hive", "insert overwrite table out partition (d = '1', e) select qty, id from sales",
     "a: sales.qty; d: ?; e: sales.id", "a d e"),
    ("hive", "from sales insert into other select id insert into out select qty", "qty: sales.qty"),
    ("snowflake", "insert all into other values (id) into out (a) values (qty) select * from sales", "a: sales.qty"),
    ("mysql", "replace into out (a) select qty from sales", "a: sales.qty"),
    ("mysql", "insert into out (a) select qty from sales on duplicate key update b = values(a)",
     "a: sales.qty; b: sales.qty"),
    ("postgres", "insert into out (k, a) select id, qty from sales on conflict (k) do update set b = excluded.a",
     "k: sales.id; a: sales.qty; b: sales.qty"),
    ("postgres", "with gone as (delete from shops returning town) insert into out select * from gone",
     "town: shops.town"),
    ("postgres", "with done as (insert into out (a) select qty from sales returning a) select count(*) from done",
     "a: sales.qty"),
    ("snowflake", "create table out clone shops", "id: shops.id; town: shops.town"),
    ("snowflake", "create table s.next as select qty from sales; alter table s.out swap with s.next", "qty: sales.qty"),
    ("bigquery", "merge out t using returns r on t.a = r.ref when matched then update set c = fee "
     "when not matched then insert values (ref, units, 0)",
     "a: returns.ref; b: returns.units; c: returns.fee", "a b c"),
    ("bigquery", "merge out t using shops on false when not matched then insert row",
     "a: shops.id; b: shops.town", "a b"),
    ("", "merge into out t using bare on t.k = bare.k when not matched then insert (a) values (x)", "a: bare.x"),
    ("tsql", "update x set x.a = m.qty from s.out x join sales m on m.id = x.id", "a: sales.qty"),
    ("tsql", "update x set x.a += m.qty from s.out x join sales m on m.id = x.id", "a: sales.qty"),
    ("postgres", "create materialized view out as select qty from sales with no data", "qty: sales.qty"),
    ("mysql", "update sales m join out o on m.id = o.id set o.a = m.qty, m.price = 0", "a: sales.qty"),
    ("postgres", "update out set (a, b) = (select price, qty from sales)", "a: sales.price; b: sales.qty"),
    ("", "insert into out (a) select qty from sales; update out set b = a", "a: sales.qty; b: sales.qty"),
    ("postgres", "create temp table w (id int, qty int); insert into w select qty, id from sales; "
     "insert into out (a) select id from w", "a: sales.qty"),
    ("postgres", "create temp table w (like shops); insert into w select ref, fee from returns; "
     "insert into out (a) select town from w", "a: returns.fee"),
    ("tsql", "select fee as qty into #sales from returns; insert into out (a, b) select t.qty, s.qty from "
     "#sales t, sales s", "a: returns.fee; b: sales.qty"),
)
def test_each_way_to_write_a_table(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("tsql", """create procedure load @since date as begin set nocount on
        if object_id('tempdb..#w') is not null drop table #w
        select id, case when qty > 0 then qty else 0 end n into #w from sales
        insert into out (a, b) select n, @since from #w
        update out set c = town from shops where shops.id = out.a
        end""", "a: sales.qty; b:; c: shops.town"),
    ("tsql", "declare @top int; select @top = max(qty) from sales; insert into out (a) select @top", "a: sales.qty"),
    ("postgres", """create procedure load(batch int) language plpgsql as $$ declare most int; begin
        select max(qty) into most from sales;
        insert into out (a, b, c) select x, batch, most from bare; end $$""", "a: bare.x; b:; c: sales.qty"),
    ("postgres", "do $$ begin for r in (select * from shops) loop insert into out (a) values (r.town); end "
     "loop; end $$", "a: shops.town"),
    ("bigquery", """declare newest default (select max(id) from sales);
        if newest > 0 then create or replace table out as select newest as a; else
        create or replace table out as select ref as a from returns; end if""", "a: returns.ref sales.id"),
    ("bigquery", "create temp function twice(x int64) as (x * 2); select twice(x) as a from bare", "a: bare.x"),
    ("snowflake", "execute immediate $$ begin insert into out (a) select qty from sales; return 1; end $$",
     "a: sales.qty"),
    ("mysql", "create procedure load(in n int) begin insert into out (a) select x + n from bare; end", "a: bare.x"),
    ("oracle", "begin execute immediate 'insert into out (a) select qty from sales'; commit; end;", "a: sales.qty"),
    ("oracle", "begin select id, qty into k, n from sales; insert into out (a) values (n); end;", "a: sales.qty"),
    ("hive", "insert overwrite directory 'd' select 1; insert into out (a) select qty from sales", "a: sales.qty"),
    ("tsql", "declare @t table (p int, q int) insert into @t select qty, id from sales insert out (a) select q from @t",
     "a: sales.id"),
    ("snowflake", "create task t schedule = '1 minute' as insert into out (a) select qty from sales", "a: sales.qty"),
    ("", "vacuum all of it (((; insert into out (a) select qty from sales", "a: sales.qty"),
)
def test_procedures_and_blocks(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@cases(
    ("", "select x from bare, plain", "x: (bare.x) (plain.x)"),
    ("", "select lost from sales", "lost: (sales.lost)"),
    ("", "select lost from (select * from sales union all select * from returns) t",
     "lost: (returns.lost) (sales.lost)"),
    ("", "select qty from sales union all select * from bare", "qty: (bare.qty) sales.qty ?"),
    ("", "insert into out (a) select * from bare", "a: (bare.a) ?"),
    ("", "select max(qty), 'text' from sales", ""),
    ("oracle", "select rownum as n, numbers.nextval as k from bare", "n:; k:"),
    ("postgres", "select dateadd(day, 1, x) as d from bare", "d: bare.x"),
    ("bigquery", "select to_json_string(t) as j from bare t", "j: ?"),
    ("duckdb", "select f.a, qty from read_csv('f.csv') f, sales", "a: ?; qty: sales.qty"),
    ("duckdb", "select columns('p.*') from sales", "price: ?", "price"),
    ("bigquery", "select label from ml.predict(model m, table sales)", "label: ?"),
    ("snowflake", "select most from sales match_recognize (order by id measures max(qty) as most pattern (a+) "
     "define a as qty > 0)", "most: ?"),
    ("postgres", "insert into out (a) values (%s)", "a: ?", "a"),
    ("", "insert into out (a) select qty from sales; insert into out (a) select what is ) this", "a: sales.qty ?"),
    ("snowflake", "insert into out (a) select qty from sales; execute immediate 'update out set a = ' || :x",
     "a: sales.qty ?"),
)
def test_what_is_not_understood_is_unknown_and_no_column_is_invented(dialect, sql, answer, target):
    assert described(sql, dialect, target) == answer


@pytest.mark.parametrize(
    ("dialect", "sql", "keys"),
    [
        ("snowflake", "select price * qty as gross from sales where gross > 0", "sales.price sales.qty"),
        ("", "select count(*) from (select distinct * from shops) t", "shops.id shops.town"),
        ("", "select qty from sales union select fee from returns", "returns.fee sales.qty"),
        ("", "select qty from sales except select fee from returns", "returns.fee sales.qty"),
        ("", "select id from sales order by price limit 3", "sales.price"),
        ("", "select id from sales order by price", ""),
        ("postgres", "select distinct on (id) qty from sales order by id, price", "sales.id sales.price"),
        ("", "select *, count(*) from shops group by 2, rollup (id)", "shops.id shops.town"),
        ("", "select town from shops natural join sales", "sales.id shops.id"),
        ("bigquery", "select id from hits, unnest(params)", "hits.params"),
        ("spark", "select id, explode(params) p from hits", "hits.params"),
        ("tsql", "delete o from out o join shops s on s.town = o.town", "shops.town"),
    ],
)
def test_the_columns_that_decide_the_rows(dialect, sql, keys):
    lineage = lineage_of(sql, dialect, SCHEMAS)
    assert " ".join(sorted({spelled(lineage, key) for key in lineage.keys})) == keys
# fmt: on
