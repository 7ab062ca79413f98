//! `create`, `alter` and `--on-schema-change follow`.

use pixels_cdc_source::Operation::{Insert, Update};
use pixels_cdc_source::RawRecord;

use crate::support::{Finished, Shop, Workspace, definition, record, until};

const ID: (&str, &str) = ("id", "bigint");
const CITY: (&str, &str) = ("city", "string");
const EMAIL: (&str, &str) = ("email", "string");
const FOLLOW: &str = "--on-schema-change follow";

/// Words are separated by `|`, so that they can hold spaces.
async fn run(work: &Workspace, line: &str) -> Finished {
    work.start_with(line.split('|')).finish().await
}

async fn columns(work: &Workspace) -> String {
    let schema = work.table("lake/item").await.unwrap().schema();
    schema.fields().iter().map(|it| it.name().as_str()).collect::<Vec<_>>().join(",")
}

async fn with_one_row() -> (Workspace, Shop) {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("item", &[ID, CITY, EMAIL]));
    shop.send(Insert, 1, &[b"Oslo", b"a@x"]).await;
    work.succeed(&shop.merge("")).await;
    (work, shop)
}

#[tokio::test]
async fn a_table_is_created_altered_in_the_order_given_and_merged_into() {
    let work = Workspace::new();
    let create =
        "create|lake/item|--key|`a,b`|--schema|`a,b` int not null, code varchar(3), fax string";
    run(&work, create).await.succeeded().printed(&["version=0"]);
    assert_eq!(run(&work, create).await.logged(&["already"]).status, Some(1));
    work.write("first.csv", "\"a,b\",code,fax\n1,007,555\n");
    work.write("long.csv", "\"a,b\",code\n1,0007\n");
    work.succeed("apply --target-path lake/item first.csv").await;
    work.fail("apply --target-path lake/item long.csv", 1, &["3 characters"]).await;

    let alter =
        "alter|lake/item|--drop|fax|--rename|a,b=id|--widen|id=bigint|--add|fax int|--move|fax=";
    run(&work, alter).await.succeeded().printed(&["version=2", "rewritten_files=1"]);
    work.write("second.csv", "id,code,fax\n5000000000,x,1\n");
    work.succeed("apply --target-path lake/item second.csv").await;
    assert_eq!(work.rows("lake/item").await, ["1,5000000000,x", "_,1,007"]);

    work.fail("alter lake/item --widen id=int", 1, &["cannot hold"]).await;
    for wrong in ["", "--add fax", "--rename id", "--widen id=huge"] {
        work.fail(&format!("alter lake/item {wrong}"), 2, &[wrong.split(' ').next().unwrap()])
            .await;
    }
    work.fail("create other --key id --schema id", 2, &["--schema", "a type"]).await;
}

#[tokio::test]
async fn a_field_that_json_has_under_another_name_is_not_taken_for_null() {
    let work = Workspace::new();
    work.write("old.jsonl", r#"{"id":1,"a":"x"}"#);
    work.write("new.jsonl", r#"{"id":1,"b":"y"}"#);
    let apply = |file| format!("apply --target-path lake/item --key id {FOLLOW} {file}");
    work.succeed(&apply("old.jsonl")).await;
    work.fail(&apply("new.jsonl"), 1, &["alter --rename"]).await;
    work.succeed("alter lake/item --rename a=b").await;
    for (file, row) in [("new.jsonl", "1,y"), ("old.jsonl", "1,x")] {
        work.succeed(&apply(file)).await;
        assert_eq!(work.rows("lake/item").await, [row]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn records_from_before_and_after_a_change_are_told_apart_by_their_length() {
    let (work, shop) = with_one_row().await;
    shop.send(Insert, 2, &[b"Rome", b"b@x"]).await;
    shop.0.set_table(definition("item", &[ID, EMAIL]));
    shop.send(Insert, 3, &[b"c@x"]).await;
    shop.send(Update, 1, &[b"new@x"]).await;
    work.fail(&shop.merge(""), 1, &["--on-schema-change"]).await;
    work.succeed(&shop.merge(FOLLOW)).await.logged(&["has dropped `city`"]);
    assert_eq!(work.rows("lake/item").await, ["1,Oslo,new@x", "2,Rome,b@x", "3,_,c@x"]);

    // The server has been drained, so three values now mean the new definition.
    shop.send(Insert, 4, &[b"d@x"]).await;
    shop.0.set_table(definition("item", &[ID, ("name", "string"), EMAIL]));
    shop.send(Insert, 5, &[b"Eve", b"e@x"]).await;
    work.succeed(&shop.merge(FOLLOW)).await;
    assert_eq!(columns(&work).await, "id,name,city,email");
    assert_eq!(work.rows("lake/item").await[3..], ["4,_,_,d@x", "5,Eve,_,e@x"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_second_change_is_refused_while_records_from_before_the_first_may_wait() {
    let (work, shop) = with_one_row().await;
    // The bad record keeps the one behind it, which has the first definition, in the spool.
    let waiting = [RawRecord::new(&b"\xff"[..]), record(Insert, 2, &[b"Rome", b"b@x"])];
    shop.0.publish_raw("shop", "item", 0, waiting).await;
    shop.0.set_table(definition("item", &[ID, EMAIL]));
    work.fail(&shop.merge(FOLLOW), 1, &["dead-letter"]).await;

    shop.0.set_table(definition("item", &[ID, EMAIL, ("name", "string")]));
    work.fail(&shop.merge(&format!("{FOLLOW} --on-bad-record dead-letter")), 1, &["`city`"]).await;
    assert_eq!(work.rows("lake/item").await, ["1,Oslo,a@x"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_running_job_follows_a_wider_key_and_then_a_drop() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    shop.0.set_table(definition("item", &[("id", "int"), CITY, EMAIL]));
    let job = work.start(&shop.merge(&format!("{FOLLOW} --trigger-mode processing-time")));
    shop.send(Insert, 1, &[b"Oslo", b"a@x"]).await;
    work.until_rows("lake/item", 1).await;
    shop.0.set_table(definition("item", &[ID, CITY, EMAIL]));
    shop.send(Insert, 5_000_000_000, &[b"Rome", b"b@x"]).await;
    work.until_rows("lake/item", 2).await;
    shop.0.set_table(definition("item", &[ID, CITY]));
    shop.send(Update, 1, &[b"Bern"]).await;
    until(async || work.rows("lake/item").await == ["1,Bern,a@x", "5000000000,Rome,b@x"]).await;
    job.signal("TERM").await.succeeded().logged(&["widened `id` to long"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rename_waits_for_the_user_and_a_swap_is_never_followed() {
    let (work, shop) = with_one_row().await;
    shop.send(Insert, 2, &[b"Rome", b"b@x"]).await;
    shop.0.set_table(definition("item", &[ID, ("town", "string"), EMAIL]));
    work.fail(&shop.merge(FOLLOW), 1, &["`town`", "`city`", "rename"]).await;
    work.succeed("alter lake/item --rename city=town").await.logged(&["columnMapping"]);
    work.succeed(&shop.merge("")).await;
    assert_eq!(columns(&work).await, "id,town,email");
    assert_eq!(work.rows("lake/item").await, ["1,Oslo,a@x", "2,Rome,b@x"]);

    shop.0.set_table(definition("item", &[ID, EMAIL, ("town", "string")]));
    work.fail(&shop.merge(FOLLOW), 1, &["`town`", "moved"]).await;
    shop.0.set_table(definition("item", &[ID, EMAIL, ("town", "string"), ("more", "string")]));
    work.fail(&shop.merge(FOLLOW), 1, &["`town`", "moved"]).await;
}
