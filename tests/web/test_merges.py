"""The pages that show a dataset's names, partitions and columns, and undo a producer's merge."""

from lineage.store.models import Separation, Symlink
from tests.support.derived import table
from tests.support.events import assertion, checked, column_lineage, dataset, event, send, symlink


def test_an_admin_undoes_a_producers_merge_and_makes_it_again(db, read, sign_in):
    send(event("write", outputs=[dataset("d.one", **symlink("d.two"))]))
    undo = f"/connect/links/{Symlink.objects.get().id}/undo/"
    assert "d.two postgres://db:5432 is d.one" in read("/connect/twins/?q=TWO")
    assert sign_in("editor").post(undo).status_code == 403
    admin = sign_in("admin")
    for _ in range(2):
        assert b"are now two datasets" in admin.post(undo, follow=True).content
    send()
    assert table("d.one") != table("d.two")
    assert "d.two postgres://db:5432 is not d.one" in read("/connect/twins/")

    again = f"/connect/separations/{Separation.objects.get().id}/undo/"
    assert [admin.post(again).status_code for _ in range(2)] == [302, 302]
    send()
    assert table("d.one") == table("d.two")


def test_a_dataset_lists_its_latest_partitions(db, read):
    send(*(event("load", day, outputs=[dataset(f"sales/day={day}", "s3://lake", rows=day)]) for day in (2, 3)))
    page = read(f"/datasets/{table('sales', 's3://lake').id}/")
    assert page.index("day=3 3 rows") < page.index("day=2 2 rows")


def test_a_source_lists_the_columns_that_its_readers_lineage_names(db, read):
    send(event("job", inputs=["a"], outputs=[dataset("z", **column_lineage(branch=[("a", "branch_code")]))]))
    assert "branch_code" in read(f"/datasets/{table('a').id}/?tab=schema")


def test_a_wrong_suggestion_is_dismissed_until_that_is_undone(db, read, sign_in):
    send(event("load", outputs=["d.s.t"]), event("audit", inputs=[checked("t", assertion("unique", "id"))]))
    admin, pair = sign_in("admin"), {"dataset": table("d.s.t").id, "other": table("t").id, "dismiss": "1"}
    for _ in range(2):
        admin.post("/connect/aliases/", pair)
    send()
    assert ("may be d.s.t" in read("/connect/twins/"), table("t") == table("d.s.t")) == (False, False)
    admin.post(f"/connect/separations/{Separation.objects.get().id}/undo/")
    assert "may be d.s.t" in read("/connect/twins/")


def test_a_second_undo_of_an_alias_says_that_it_is_done(db, sign_in):
    assert "had already been undone" in sign_in("admin").post("/connect/aliases/1/undo/", follow=True).text
