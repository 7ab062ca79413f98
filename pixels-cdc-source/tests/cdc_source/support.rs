use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Int64Type;
use arrow::util::display::{ArrayFormatter, FormatOptions};
use futures::TryStreamExt;
use pixels_cdc_source::*;
use pixels_metadata::{Column, MetadataClient, TableDefinition};

pub(crate) type Values = Vec<Option<Vec<u8>>>;

/// `shop.item`, whose key is its first column.
pub(crate) fn table(columns: &[(&str, &str)]) -> Arc<TableDefinition> {
    let column = |&(name, declared): &(&str, &str)| Column::new(name, declared.parse().unwrap());
    let definition =
        TableDefinition::new("shop", "item", columns.iter().map(column).collect(), [columns[0].0]);
    Arc::new(definition.unwrap())
}

pub(crate) fn items() -> Arc<TableDefinition> {
    table(&[("id", "bigint"), ("name", "string")])
}

pub(crate) fn values(values: &[&[u8]]) -> Values {
    values.iter().map(|value| Some(value.to_vec())).collect()
}

pub(crate) fn insert(row: &[&[u8]]) -> RawRecord {
    Record::new(Operation::Insert, None, Some(values(row))).encode()
}

/// A `PollResponse`.
pub(crate) fn reply(records: &[RawRecord]) -> Vec<u8> {
    let mut reply = Vec::new();
    for record in records {
        prost::encoding::bytes::encode(1, &record.bytes().to_vec(), &mut reply);
    }
    reply
}

/// Each row as its `columns` joined by commas, with `_` for NULL.
pub(crate) fn render(rows: &RecordBatch, columns: &[&str]) -> Vec<String> {
    let options = FormatOptions::new().with_null("_");
    let value = |name: &str, row| {
        ArrayFormatter::try_new(&rows[name], &options).unwrap().value(row).to_string()
    };
    (0..rows.num_rows())
        .map(|row| columns.iter().map(|name| value(name, row)).collect::<Vec<_>>().join(","))
        .collect()
}

pub(crate) fn ids(batches: &[ChangeBatch]) -> Vec<i64> {
    batches
        .iter()
        .flat_map(|batch| batch.rows["id"].as_primitive::<Int64Type>().values().to_vec())
        .collect()
}

pub(crate) fn sorted_ids(batches: &[ChangeBatch]) -> Vec<i64> {
    let mut ids = ids(batches);
    ids.sort_unstable();
    ids
}

#[track_caller]
pub(crate) fn assert_fails<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.unwrap_err().to_string();
    for word in words {
        assert!(message.contains(word), "`{word}` is not in: {message}");
    }
}

/// Waits for something that no event announces. The limit only turns a hang into a failure.
pub(crate) async fn until(condition: impl Fn() -> bool) {
    let wait = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.unwrap();
}

/// Reads until the source is idle, releases nothing, and closes it.
pub(crate) async fn drain(
    source: CdcSourceBuilder,
    committed: Option<u64>,
) -> Result<Vec<ChangeBatch>> {
    let source = source.open().await?;
    let handle = source.handle();
    let changes = source.resume_after(committed).await?;
    let batches =
        changes.groups(Trigger::AvailableNow, CancellationToken::new()).try_concat().await;
    handle.close().await?;
    batches
}

/// A simulator that has [`items`].
#[derive(Clone)]
pub(crate) struct Shop(pub(crate) Simulator);

impl Shop {
    pub(crate) async fn start() -> Self {
        Self::with(Simulator::builder()).await
    }

    pub(crate) async fn with(builder: SimulatorBuilder) -> Self {
        Self(builder.table(items()).keep_ledger(true).start().await.unwrap())
    }

    pub(crate) fn source(&self) -> CdcSourceBuilder {
        self.source_of(items())
    }

    pub(crate) fn source_of(&self, table: Arc<TableDefinition>) -> CdcSourceBuilder {
        CdcSource::builder(self.0.polling_endpoint(), table)
            .catalog(Arc::new(MetadataClient::new(self.0.metadata_endpoint()).unwrap()))
            .max_wait(Duration::from_millis(30))
            .empty_poll_pause(Duration::from_millis(5))
    }

    /// Inserts, each in the bucket of its key.
    pub(crate) async fn publish(&self, ids: Range<i64>, name: &str) {
        let names = StringArray::from_iter_values(ids.clone().map(|_| name));
        let columns: Vec<ArrayRef> =
            vec![Arc::new(Int64Array::from_iter_values(ids)), Arc::new(names)];
        let rows = RecordBatch::try_new(items().schema(), columns).unwrap();
        self.0
            .publish("shop", "item", &rows, &vec![Operation::Insert; rows.num_rows()])
            .await
            .unwrap();
    }

    /// Inserts in bucket 0, so that offsets follow them in order.
    pub(crate) async fn publish_in_order(&self, ids: Range<i64>) {
        self.publish_raw(ids.map(|id| insert(&[&id.to_be_bytes(), b"name"]))).await;
    }

    pub(crate) async fn publish_raw(&self, records: impl IntoIterator<Item = RawRecord>) {
        self.0.publish_raw("shop", "item", 0, records).await;
    }
}
