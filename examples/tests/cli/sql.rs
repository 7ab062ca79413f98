//! `pixels-sql`.

use pixels_cdc_source::Operation;

use crate::support::{Finished, Running, Shop, Workspace, record, until};

const USERS: &str = "CREATE EXTERNAL TABLE users STORED AS GENERATED LOCATION 'users' OPTIONS ('count' '100', 'slices' '3')";

fn start(work: &Workspace, statements: &[&str]) -> Running {
    work.start_program(
        env!("CARGO_BIN_EXE_pixels-sql"),
        ["--format", "csv", "-c", &statements.join(";")],
    )
}

async fn run(work: &Workspace, statements: &[&str]) -> Finished {
    start(work, statements).finish().await
}

async fn lines(work: &Workspace, statements: &[&str]) -> String {
    run(work, statements).await.succeeded().out.trim().replace('\n', " ")
}

fn feed(shop: &Shop, options: &str) -> String {
    let (polling, metadata) = (shop.0.polling_address(), shop.0.metadata_address().port());
    format!(
        "CREATE EXTERNAL TABLE feed STORED AS PIXELS LOCATION 'pixels://{polling}/shop/item' \
         OPTIONS ('metadata_port' '{metadata}', 'idle_ms' '100' {options})"
    )
}

async fn publish_in_order(shop: &Shop, ids: std::ops::Range<i64>, name: &[u8]) {
    shop.0
        .publish_raw("shop", "item", 0, ids.map(|id| record(Operation::Insert, id, &[name])))
        .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn generated_tables_have_their_rows_in_any_slices() {
    let work = Workspace::new();
    let totals = "SELECT count(*) n, count(DISTINCT uid) d, min(uid) low, max(uid) high FROM users";
    let one = "SELECT * FROM users WHERE uid = 42";
    assert_eq!(
        lines(&work, &[USERS, totals, one]).await,
        "n,d,low,high 100,100,1,100 uid,name,password 42,name_42,pass_42"
    );

    let transfers = "CREATE EXTERNAL TABLE t STORED AS GENERATED LOCATION 'hybench.transfer' OPTIONS ('count' '1000000000000', 'slices' '4')";
    let first = "SELECT max(id) AS id, count(sourceid) AS sourceid FROM (SELECT * FROM t LIMIT 5) ORDER BY SOURCEID";
    assert_eq!(
        lines(&work, &[transfers, first, "SELECT count(*) n FROM t"]).await,
        "id,sourceID 5,5 n 1000000000000"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn explain_shows_the_columns_the_limit_and_the_size() {
    let plan = lines(&Workspace::new(), &[USERS, "EXPLAIN SELECT uid FROM users LIMIT 5"]).await;
    assert!(
        plan.contains(
            "GeneratedExec: table=users, slices=3, projection=[uid], rows=5, bytes=20, limit=5"
        ),
        "{plan}"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_option_or_column_is_named() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    let create = |rest: &str| format!("CREATE EXTERNAL TABLE t {rest}");
    for (statement, word) in [
        (USERS.replace("'count' '100', ", ""), "`count`"),
        (USERS.replace("'100'", "'-1'"), "`count`"),
        (USERS.replace("'100'", "'3000000000'"), "`count`"),
        (USERS.replace("'3'", "'0'"), "`slices`"),
        (USERS.replace("slices", "slics"), "`slics`"),
        (USERS.replace("'users'", "'hybench.nothing'"), "nothing"),
        (USERS.replace("TABLE users", "TABLE users (uid INT, age INT)"), "`age`"),
        (format!("{USERS}; SELECT age FROM users"), "age"),
        (feed(&shop, ", 'end_when_idle' 'soon'"), "`end_when_idle`"),
        (feed(&shop, "").replace("/item", "/nothing"), "nothing"),
        (create("STORED AS PIXELS LOCATION 'shop.item'"), "pixels://host:port/database/table"),
        (create("STORED AS DELTA LOCATION 'nowhere'"), "no Delta table"),
    ] {
        assert_eq!(run(&work, &[&statement]).await.logged(&[word]).status, Some(1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_limit_leaves_unread_is_there_for_the_next_reader() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    publish_in_order(&shop, 0..12, b"a").await;
    let (endless, bounded) = (feed(&shop, ""), feed(&shop, ", 'end_when_idle' 'true'"));
    lines(&work, &[&endless, "EXPLAIN SELECT * FROM feed", "SELECT * FROM feed LIMIT 0"]).await;
    assert_eq!(shop.0.poll_count(), 0);

    let two = "SELECT id FROM feed LIMIT 2";
    let whole = lines(&work, &[&endless, two, "SELECT * FROM feed LIMIT 2"]).await;
    assert!(
        whole.starts_with("id 0 1 id,name,") && whole.ends_with(" 2,a,INSERT,,,,, 3,a,INSERT,,,,,"),
        "{whole}"
    );
    assert_eq!(shop.0.queued_count(), 0);
    let filtered = "SELECT name, _pixels_op FROM feed WHERE id % 2 = 1 LIMIT 1 OFFSET 1";
    assert_eq!(lines(&work, &[&endless, filtered]).await, "name,_pixels_op a,INSERT");
    run(&work, &[&bounded, "SELECT 1 / (id - 9) FROM feed"]).await.logged(&["zero"]);
    assert_eq!(
        lines(&work, &[&bounded, "SELECT id FROM feed", "SELECT count(*) n FROM feed"]).await,
        "id 8 9 10 11 n 0"
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_bad_record_stops_a_query_until_it_is_set_aside() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    publish_in_order(&shop, 1..2, &[0xff]).await;
    publish_in_order(&shop, 2..5, b"a").await;
    let strict = feed(&shop, ", 'end_when_idle' 'true'");
    let names = "SELECT id, name FROM feed";
    run(&work, &[&strict, names]).await.logged(&["bad record at offset 1", "`name`"]);

    let lenient = feed(&shop, ", 'end_when_idle' 'true', 'on_bad_record' 'dead-letter'");
    assert_eq!(lines(&work, &[&lenient, &format!("{names} LIMIT 1")]).await, "id,name 2,a");
    assert_eq!(lines(&work, &[&strict, names]).await, "id,name 3,a 4,a");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_endless_query_prints_as_it_goes_and_decodes_only_its_columns() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    publish_in_order(&shop, 0..2, b"\xff is no text").await;
    run(&work, &[&feed(&shop, ""), "SELECT name FROM feed"]).await.logged(&["`name`", "offset 1"]);

    let polls = shop.0.poll_count();
    let query = start(&work, &[&feed(&shop, ""), "SELECT id + 1 AS next FROM feed WHERE id > 0"]);
    until(async || shop.0.poll_count() > polls + 200).await;
    assert_eq!(query.signal("INT").await.succeeded().out, "next\n2\n");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_delta_table_is_read_with_its_vectors_applied() {
    let work = Workspace::new();
    work.write("1.csv", "accountID,name,op\n1,a,c\n2,b,c\n3,c,c\n4,d,c\n");
    work.write("2.csv", "accountID,name,op\n1,,d\n3,z,u\n");
    let words = [
        "apply",
        "--target-path",
        "the 100% lake",
        "--key",
        "accountID",
        "--op-column",
        "op",
        "1.csv",
        "2.csv",
    ];
    work.start_with(words).finish().await.succeeded();
    let statements = [
        "CREATE EXTERNAL TABLE t STORED AS DELTA LOCATION 'the 100% lake'",
        "SELECT * FROM t ORDER BY accountid",
        "SELECT count(*) n FROM t a JOIN t b USING (accountID)",
        "SELECT count(*) n FROM t",
        "SELECT name FROM t WHERE accountID = 3",
        "SELECT count(*) n FROM (SELECT * FROM t LIMIT 3)",
    ];
    assert_eq!(lines(&work, &statements).await, "accountID,name 2,b 3,z 4,d n 3 n 3 name z n 3");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_query_that_may_not_have_used_its_rows_leaves_them_all() {
    let (work, shop) = (Workspace::new(), Shop::start().await);
    publish_in_order(&shop, 1..51, b"a").await;
    let (endless, bounded) = (feed(&shop, ""), feed(&shop, ", 'end_when_idle' 'true'"));
    for table in [&endless, &bounded] {
        run(&work, &[USERS, table, "SELECT uid FROM users JOIN feed ON id = uid LIMIT 3"])
            .await
            .succeeded();
    }
    for (table, query, words) in [
        (&bounded, "SELECT count(*) / 0 FROM feed", "zero"),
        (&bounded, "SELECT CAST(name AS INT) FROM feed LIMIT 5", "cast"),
        (&bounded, "SELECT id FROM feed WHERE id > (SELECT avg(id) FROM feed)", "only once"),
        (&endless, "SELECT count(*) FROM feed", "end_when_idle"),
    ] {
        assert_eq!(run(&work, &[table, query]).await.logged(&[words]).status, Some(1));
    }
    let statements = [
        &bounded,
        "CREATE TABLE copy AS SELECT id FROM feed",
        "SELECT count(*) n FROM copy",
        "SELECT count(*) n FROM feed",
    ];
    assert_eq!(lines(&work, &statements).await, "n 50 n 0");
}
