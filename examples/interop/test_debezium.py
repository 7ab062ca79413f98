"""`replicate` from what Debezium really sent."""

import shutil

from harness import readers, shop

TYPES = {
    "customers": "id string, name string, zip string, tier string, tags array<string>,"
    " prefs string, bio string, balance decimal(12,2), born date, created timestamp",
    "orders": "id int, customer string, total decimal(10,2), rate string, qty int,"
    " placed timestamp_ntz, slot bigint, lead bigint, paid boolean, receipt binary, note string,"
    " legacy string",
    "order_lines": "order_id int, line smallint, sku string, price decimal(8,3), weight double,"
    " dims array<int>",
}


def replicate(product, source, status=0):
    lake = product.scratch / "lake"
    flags = ["--target-root", lake, "--trigger-mode", "available-now"]
    return product.run("replicate", "--source", source, *flags, status=status)


def settle_rename(product, source):
    refusal = replicate(product, source, status=1).stderr
    assert "`note`" in refusal and "`remark`" in refusal
    product.run("alter", product.scratch / "lake/public/orders", "--rename", "note=remark")


def test_the_lake_is_true_after_each_file_that_arrives(product):
    folder, lake = product.scratch / "events", product.scratch / "lake"
    folder.mkdir()
    for step in shop.STEPS:
        shutil.copy(shop.FOLDER / "with-schema" / f"{step}.jsonl", folder)
        if "rename" in step:
            settle_rename(product, folder)
        replicate(product, folder)
        shop.assert_mirrored(lake, step)
    assert "\ncommits=0" in replicate(product, folder).stdout
    assert {row["legacy"] for row in readers.duckdb(lake / "public/orders")} == {"old", None}


def test_the_lake_is_true_after_all_files_at_once(product):
    settle_rename(product, shop.FOLDER / "with-schema")
    replicate(product, shop.FOLDER / "with-schema")
    shop.assert_mirrored(product.scratch / "lake", shop.STEPS[-1])


def test_events_without_schemas_take_the_types_of_the_table(product):
    lake, files = product.scratch / "lake", shop.FOLDER / "without-schema"
    assert "`create`" in replicate(product, files, status=1).stderr
    for table, key in shop.KEYS.items():
        path = lake / "public" / table
        product.run("create", path, "--key", ",".join(key), "--schema", TYPES[table])
    for step in shop.STEPS[:7]:
        if "add_column" in step:
            assert "`coupon`" in replicate(product, files / f"{step}.jsonl", status=1).stderr
            product.run("alter", lake / "public/orders", "--add", "coupon string")
        replicate(product, files / f"{step}.jsonl")
        shop.assert_mirrored(lake, step)
