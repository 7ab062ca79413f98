//! The rules of [`Source`](crate::Source), as a test.

use std::time::Duration;

use arrow::array::RecordBatch;
use lake_store::ErrorKind;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Failure, MemorySink, ids_and_names, named_rows};
use crate::{IntoSource, Pipeline, Run, Trigger};

/// Only so that a source which never ends fails the check.
const DEADLINE: Duration = Duration::from_secs(120);

/// Checks a source that has no changes yet.
///
/// `open` makes the source anew, as a restarted process would. `publish` gives it rows to yield as
/// upserts.
pub async fn check_source<S: IntoSource>(
    open: impl Fn() -> S,
    mut publish: impl AsyncFnMut(RecordBatch),
) {
    let (table, mut published) = (MemorySink::default(), Vec::new());
    let mut publish = async |ids, name| {
        let rows = named_rows(ids, name);
        published.push(rows.clone());
        publish(rows).await;
        ids_and_names(&published)
    };
    let run = async |trigger, stop| {
        let running = Pipeline::new(open(), table.clone()).trigger(trigger).run(stop);
        timeout(DEADLINE, running).await.expect("the source must end")
    };
    let drain = async || run(Trigger::AvailableNow, CancellationToken::new()).await;
    let committed = || ids_and_names(&table.batches());

    publish(0..20, "first").await;
    let expected = publish(10..30, "second").await;
    let described = open().into_source().describe(&Run::default()).await;
    assert!(described.is_ok(), "the source must describe itself, but gave {described:?}");
    drain().await.expect("the first run must succeed");
    assert_eq!(committed(), expected, "each change must come once, and those of a key in order");
    drain().await.expect("a run with nothing to do must succeed");
    assert_eq!(committed(), expected, "a new start must resume after the table's offsets");

    for (failure, name, rule) in [
        (
            Failure::Before(ErrorKind::Internal),
            "third",
            "changes must be kept until they are acknowledged",
        ),
        (
            Failure::After(ErrorKind::Internal),
            "fourth",
            "a lost acknowledgement must repeat nothing",
        ),
    ] {
        let expected = publish(0..30, name).await;
        table.fail([failure]);
        drain().await.expect_err("the sink's failure must end the run");
        drain().await.expect("the run after a failure must succeed");
        assert_eq!(committed(), expected, "{rule}");
    }

    let expected = publish(0..30, "fifth").await;
    let stop = CancellationToken::new();
    stop.cancel();
    run(Trigger::ProcessingTime(Duration::ZERO), stop).await.expect("a stop must be clean");
    table.fail([Failure::Before(ErrorKind::Unavailable), Failure::After(ErrorKind::Unavailable)]);
    drain().await.expect("the run after a stop must succeed");
    assert_eq!(committed(), expected, "a stop or a retry must lose and repeat nothing");
}
