use std::ffi::OsStr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use delta_merge::{TableLocation, TableReader};
use futures::TryStreamExt;
use pixels_cdc_source::{Operation, RawRecord, Record, Simulator, SimulatorBuilder};
use pixels_metadata::{Column, TableDefinition, bucket_of};
use tempfile::TempDir;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, Command};

/// Only so that a hang fails its test.
const PATIENCE: Duration = Duration::from_secs(120);

/// A folder to work in, whose settings make a silent source count as idle soon.
pub(crate) struct Workspace {
    folder: TempDir,
    variables: Vec<(String, PathBuf)>,
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) status: Option<i32>,
    pub(crate) out: String,
    pub(crate) log: String,
}

pub(crate) struct Running(Child);

impl Workspace {
    pub(crate) fn new() -> Self {
        let mut workspace = Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() };
        let quick = "pixels.spark.source.max-wait-ms-per-batch=100\npixels.spark.source.empty-poll-sleep-ms=10\n";
        workspace.write("quick.properties", quick);
        workspace.set("PIXELS_CONFIG", "quick.properties");
        workspace
    }

    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    /// Sets an environment variable to a path in the workspace.
    pub(crate) fn set(&mut self, variable: &str, name: &str) {
        self.variables.push((variable.to_owned(), self.path(name)));
    }

    /// Starts the binary with the words of `line`.
    pub(crate) fn start(&self, line: &str) -> Running {
        self.start_with(line.split_whitespace())
    }

    pub(crate) fn start_with(&self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Running {
        self.start_program(env!("CARGO_BIN_EXE_pixels-delta"), words)
    }

    pub(crate) fn start_program(
        &self,
        program: &str,
        words: impl IntoIterator<Item = impl AsRef<OsStr>>,
    ) -> Running {
        let mut command = Command::new(program);
        command.args(words).current_dir(&self.folder).env_clear().envs(self.variables.clone());
        Running(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .kill_on_drop(true)
                .spawn()
                .unwrap(),
        )
    }

    pub(crate) async fn succeed(&self, line: &str) -> Finished {
        self.start(line).finish().await.succeeded()
    }

    /// Expects `status`, and a log that holds `words`.
    pub(crate) async fn fail(&self, line: &str, status: i32, words: &[&str]) -> Finished {
        let finished = self.start(line).finish().await;
        assert_eq!(finished.status, Some(status), "{line}: {finished:#?}");
        finished.logged(words)
    }

    pub(crate) async fn table(&self, name: &str) -> delta_merge::Result<TableReader> {
        TableReader::open(TableLocation::local(self.path(name))?).await
    }

    pub(crate) async fn rows(&self, name: &str) -> Vec<String> {
        rows_of(&self.table(name).await.unwrap()).await
    }

    pub(crate) async fn until_rows(&self, name: &str, count: u64) {
        until(async || match self.table(name).await {
            Ok(table) => table.row_count().await.unwrap() == count,
            Err(_) => false,
        })
        .await;
    }
}

/// A table's rows in order, each as its values joined by commas, with `_` for NULL.
pub(crate) async fn rows_of(table: &TableReader) -> Vec<String> {
    let (mut batches, mut rows) = (table.scan(), Vec::new());
    while let Some(batch) = batches.try_next().await.unwrap() {
        let options = FormatOptions::new().with_null("_");
        let columns: Vec<_> =
            batch.columns().iter().map(|c| ArrayFormatter::try_new(c, &options).unwrap()).collect();
        let row =
            |row| columns.iter().map(|c| c.value(row).to_string()).collect::<Vec<_>>().join(",");
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    rows
}

impl Running {
    #[cfg(target_os = "linux")]
    pub(crate) fn peak_mebibytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.0.id().unwrap()));
        let mut words =
            status.as_ref().unwrap().split_whitespace().skip_while(|it| *it != "VmHWM:");
        words.nth(1).unwrap().parse::<u64>().unwrap() >> 10
    }

    /// Closes both pipes, as `head` does.
    pub(crate) fn without_output(mut self) -> Self {
        (self.0.stdout, self.0.stderr) = (None, None);
        self
    }

    /// Reads the log up to `words`.
    pub(crate) async fn until_logged(&mut self, words: &str) {
        let (stderr, mut log) = (self.0.stderr.as_mut().unwrap(), Vec::new());
        while !log.ends_with(words.as_bytes()) {
            log.push(tokio::time::timeout(PATIENCE, stderr.read_u8()).await.unwrap().unwrap());
        }
    }

    pub(crate) async fn finish(self) -> Finished {
        let output =
            tokio::time::timeout(PATIENCE, self.0.wait_with_output()).await.unwrap().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            status: output.status.code(),
            out: text(output.stdout),
            log: text(output.stderr),
        }
    }

    /// Sends `TERM`, `INT` or `KILL`, or several of them in turn, and waits for the end.
    pub(crate) async fn signal(self, names: &str) -> Finished {
        let id = self.0.id().unwrap();
        let script = format!("for name in {names}; do kill -$name {id}; done");
        assert!(Command::new("sh").args(["-c", &script]).status().await.unwrap().success());
        self.finish().await
    }
}

impl Finished {
    #[track_caller]
    pub(crate) fn succeeded(self) -> Self {
        assert_eq!(self.status, Some(0), "{self:#?}");
        self
    }

    #[track_caller]
    pub(crate) fn printed(self, lines: &[&str]) -> Self {
        for line in lines {
            let starts_line =
                |printed: &str| printed == *line || printed.starts_with(&format!("{line} "));
            assert!(self.out.lines().any(starts_line), "`{line}` is not in:\n{}", self.out);
        }
        self
    }

    #[track_caller]
    pub(crate) fn logged(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.log.contains(word), "`{word}` is not in:\n{}", self.log);
        }
        self
    }
}

pub(crate) async fn until(condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap();
}

/// A table of `shop`, whose key is its first column.
pub(crate) fn definition(name: &str, columns: &[(&str, &str)]) -> Arc<TableDefinition> {
    let column = |&(name, declared): &(&str, &str)| Column::new(name, declared.parse().unwrap());
    Arc::new(
        TableDefinition::new("shop", name, columns.iter().map(column).collect(), [columns[0].0])
            .unwrap(),
    )
}

pub(crate) fn record(operation: Operation, id: i64, others: &[&[u8]]) -> RawRecord {
    let key = id.to_be_bytes();
    let row = Some([&key[..]].iter().chain(others).map(|value| Some(value.to_vec())).collect());
    let (before, after) = if operation == Operation::Delete { (row, None) } else { (None, row) };
    Record::new(operation, before, after).encode()
}

/// A simulator with the table `shop.item`, of an `id` and a `name`.
#[derive(Clone)]
pub(crate) struct Shop(pub(crate) Simulator);

impl Shop {
    pub(crate) async fn start() -> Self {
        Self::with(Simulator::builder()).await
    }

    pub(crate) async fn with(builder: SimulatorBuilder) -> Self {
        let item = definition("item", &[("id", "bigint"), ("name", "string")]);
        Self(builder.table(item).start().await.unwrap())
    }

    /// The flags that name both services and the database.
    pub(crate) fn flags(&self) -> String {
        let (rpc, metadata) = (self.0.polling_address().port(), self.0.metadata_address().port());
        format!(
            "--rpc-host 127.0.0.1 --rpc-port {rpc} --metadata-host 127.0.0.1 --metadata-port {metadata} --database shop"
        )
    }

    /// `merge` of `item` into `lake/item` until the source is idle, unless `more` says otherwise.
    pub(crate) fn merge(&self, more: &str) -> String {
        format!(
            "merge {} --table item --target-path lake/item --trigger-mode available-now {more}",
            self.flags()
        )
    }

    /// Publishes a change to `item` in the bucket of its key, and returns its serial number.
    pub(crate) async fn send(&self, operation: Operation, id: i64, others: &[&[u8]]) -> u64 {
        let bucket = bucket_of(&id.to_be_bytes(), pixels_metadata::DEFAULT_BUCKET_COUNT);
        self.0.publish_raw("shop", "item", bucket, [record(operation, id, others)]).await.start
    }

    pub(crate) async fn insert(&self, ids: Range<i64>, name: &str) {
        for id in ids {
            self.send(Operation::Insert, id, &[name.as_bytes()]).await;
        }
    }
}
