//! What earlier releases have stored in a table must open.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use iceberg::transaction::{ApplyTransactionAction, Transaction};

use crate::support::{Lake, NO_OFFSETS, assert_fails, changes};

const DELETES: &str = "_remembered_deletes";

/// The sample orders changes by `number`, and remembers that key 1 was deleted at 5.
async fn lake_with_sample(edit: impl Fn(String) -> String) -> Lake {
    let (lake, sample) =
        (Lake::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/v1"));
    lake.keyed(2).open().await.unwrap();
    fs::create_dir(lake.folder().join(DELETES)).unwrap();
    for file in sample.join(DELETES).read_dir().unwrap().map(Result::unwrap) {
        fs::copy(file.path(), lake.folder().join(DELETES).join(file.file_name())).unwrap();
    }
    let properties: HashMap<String, String> =
        serde_json::from_slice(&fs::read(sample.join("properties.json")).unwrap()).unwrap();
    let transaction = Transaction::new(&lake.table().await);
    let update = properties
        .into_iter()
        .fold(transaction.update_table_properties(), |it, (name, value)| it.set(name, edit(value)));
    update.apply(transaction).unwrap().commit(&lake.catalog().await).await.unwrap();
    lake
}

#[tokio::test(flavor = "multi_thread")]
async fn offsets_columns_and_remembered_deletes_open() {
    let lake = lake_with_sample(|value| value).await;
    let mut sink = lake.keyed(2).open().await.unwrap();
    assert_eq!(sink.committed_offset("stream"), Some(7));
    sink.write(&changes([("UPDATE", 1, 4), ("UPDATE", 2, 4)]), NO_OFFSETS).await.unwrap();
    assert_eq!(lake.rows().await, ["2,4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_newer_version_is_refused() {
    let lake = lake_with_sample(|value| value.replace(r#""version":1"#, r#""version":2"#)).await;
    assert_fails(lake.keyed(2).open().await, &["version 2"]);
}
