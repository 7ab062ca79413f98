//! The watched folder as a pipeline's source.

use change_stream::testing::{MemorySink, check_source, named_rows};
use change_stream::{CancellationToken, Offsets, Pipeline, Run, Source, Target, Trigger};
use file_source::{FolderSource, Location, csv_text};
use futures::TryStreamExt;

fn source(root: &tempfile::TempDir) -> FolderSource {
    let root = Location::local(root.path()).unwrap();
    FolderSource::new(root.clone())
        .checkpoint(root.child("_checkpoint").unwrap(), "people")
        .key(["id"])
}

#[tokio::test]
async fn it_keeps_the_rules_of_a_source() {
    let (root, mut names) = (tempfile::tempdir().unwrap(), 0..);
    let publish = async |rows| {
        let file = root.path().join(format!("{}.csv", names.next().unwrap()));
        std::fs::write(file, csv_text(&rows, true).unwrap()).unwrap();
    };
    check_source(|| source(&root), publish).await;
}

#[tokio::test]
async fn a_bad_file_is_named_with_its_line_and_nothing_of_its_commit_lands() {
    let (root, table) = (tempfile::tempdir().unwrap(), MemorySink::default());
    let run = || {
        Pipeline::new(source(&root), table.clone())
            .trigger(Trigger::Once)
            .run(CancellationToken::new())
    };
    assert_eq!(run().await.unwrap().commits, 0);
    std::fs::write(root.path().join("1.csv"), "id,name\n1,a\n").unwrap();
    std::fs::write(root.path().join("2.csv"), "id,name\nx,b\n").unwrap();
    let error = run().await.unwrap_err();
    assert!(
        matches!(error.find_cause(), Some(file_source::Error::BadValue { line: 2, .. })),
        "{error}"
    );
    assert_eq!(table.batches(), []);
}

#[tokio::test]
async fn without_a_checkpoint_a_new_start_in_one_run_yields_only_what_was_not_committed() {
    let (root, run) = (tempfile::tempdir().unwrap(), Run::default());
    let target = Target::new(None, named_rows(0..0, "").schema(), Offsets::default());
    let mut source = FolderSource::new(Location::local(root.path()).unwrap());
    for (name, is_committed, expected_count) in
        [("1.csv", true, 1), ("2.csv", false, 1), ("3.csv", true, 2)]
    {
        std::fs::write(root.path().join(name), "id,name\n1,a\n").unwrap();
        let group = source.start(&target, &run).await.unwrap().try_next().await.unwrap().unwrap();
        assert_eq!(group.len(), expected_count);
        if is_committed {
            source.acknowledge(&group).await.unwrap();
        }
    }
}
