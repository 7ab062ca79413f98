//! `generate` and `import`.

use pixels_cdc_source::Operation::Insert;

use crate::support::{Shop, Workspace, record};

const IMPORT: &str = "import --benchmark shop.properties --csv-root csv --target-root lake";

fn workspace() -> Workspace {
    let work = Workspace::new();
    let item = "table.item.file=items.csv\ntable.item.delimiter=,\ntable.item.primary-keys=ID\n";
    work.write(
        "shop.properties",
        format!("tables=item\n{item}table.item.schema=ID:long,Name:string"),
    );
    work
}

#[tokio::test]
async fn generated_files_are_imported_by_flags_or_by_position() {
    let work = Workspace::new();
    work.succeed("generate --benchmark chbenchmark --scale 0.001 --out csv")
        .await
        .printed(&["table=item row_count=100"]);
    let some = work.succeed("import csv lake local[2] item,STOCK chbenchmark").await;
    assert_eq!(
        some.printed(&["table=item row_count=100", "table=stock row_count=100"])
            .out
            .lines()
            .count(),
        2
    );

    std::fs::remove_file(work.path("csv/REGION.tbl")).unwrap();
    let import = "import --benchmark chbenchmark --csv-root csv --target-root lake";
    assert_eq!(work.fail(import, 1, &["REGION.tbl", "1 of 12"]).await.out.lines().count(), 11);
    let check = work.fail(
        "check-pk --benchmark chbenchmark --target-root lake",
        1,
        &["1 of 12 tables failed: region"],
    );
    check.await.printed(&["table=item row_count=100 distinct_pk_count=100"]);
    work.fail("import csv lake", 1, &["savingAccount.csv"]).await;
    work.fail(&format!("{import} --tables nope"), 2, &["`nope`"]).await;
}

#[tokio::test]
async fn a_table_is_replaced_whole_or_not_at_all_and_keeps_its_partitioning() {
    let work = workspace();
    work.write("csv/items.csv", "1,a\n2,b\n1,c\n");
    let first = work.succeed(&format!("{IMPORT} --partition-by _pixels_bucket_id")).await;
    first.printed(&["table=item row_count=2 duplicates=1 version=0"]);

    work.write("csv/items.csv", "1,d\nthree,e\n");
    work.fail(IMPORT, 1, &["items.csv, line 2, column `ID`: `three`", "left as it was"]).await;
    assert_eq!(work.rows("lake/item").await[0], "1,c,126");
    work.write("csv/items.csv", "1,d\n");
    work.succeed(IMPORT).await.printed(&["table=item row_count=1 duplicates=0 version=1"]);
    assert_eq!(work.rows("lake/item").await, ["1,d,126"]);
}

#[tokio::test]
async fn merge_goes_on_from_an_import_but_replays_older_changes_only_if_asked() {
    for (policy, expected) in
        [("replay", &["1,spooled,false,_"]), ("discard", &["1,imported,false,_"])]
    {
        let (work, shop) = (workspace(), Shop::start().await);
        let (import, merge) =
            (format!("{IMPORT} --delete-mode soft"), shop.merge("--delete-mode soft"));
        work.write("csv/items.csv", "1,imported\n");
        work.succeed(&import).await;
        shop.insert(1..2, "merged").await;
        work.succeed(&merge).await.printed(&["version=1"]);

        shop.0.publish_raw("shop", "item", 0, [record(Insert, 1, &[b"spooled"])]).await;
        let port = shop.0.polling_address().port();
        work.succeed(&format!(
            "pull 127.0.0.1 {port} shop item --checkpoint-location lake/item/_pixels_checkpoint"
        ))
        .await;
        work.succeed(&import).await;
        work.fail(&merge, 1, &["1 changes", "--on-replaced-target"]).await;
        work.succeed(&format!("{merge} --on-replaced-target {policy}")).await;
        assert_eq!(work.rows("lake/item").await, expected);
    }
}
