//! A folder that Parquet, CSV or JSON Lines files arrive in.

mod checkpoint;
mod watch;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Result, bail, ensure};
use arrow::datatypes::Schema;
use delta_merge::TableLocation;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg_sink::{Error, IcebergSink, OutputMode};
use pixels_benchdefs::CsvOptions;
use pixels_cdc_source::Trigger;
use pixels_examples::bail_usage;
use pixels_examples::change_files::{ChangeFileReader, FileRows, field_named};
use pixels_examples::local_copy::LocalCopy;
use pixels_examples::settings::Settings;

use crate::Job;
use checkpoint::Checkpoint;

/// The size of each file, by its path within the folder.
type Files = BTreeMap<String, u64>;

struct Folder {
    location: TableLocation,
    csv: CsvOptions,
}

pub(crate) async fn run(
    job: &mut Job,
    path: &str,
    csv: CsvOptions,
    settings: &Settings,
) -> Result<()> {
    let folder = Folder { location: settings.location(path)?, csv };
    if folder.location.local_path().is_some_and(|path| !path.is_dir()) {
        bail_usage!("the view `{}` is missing: there is no folder {path}", job.file.view);
    }
    let mut sink = match job.sink.clone().open().await {
        Err(Error::TableNotFound { .. }) => None,
        opened => Some(opened?),
    };
    let mut checkpoint = match &job.file.checkpoint {
        Some(path) => Some(
            Checkpoint::open(&settings.location(path)?, &job.file.table, &folder.location).await?,
        ),
        None => None,
    };
    let mut done = match (&mut checkpoint, &sink) {
        (Some(checkpoint), Some(sink)) => {
            checkpoint.resume(sink.committed_offset(&checkpoint.id)).await?
        }
        _ => Files::new(),
    };

    let trigger = job.file.trigger;
    let arrivals = watch::arrivals(folder.location.clone(), done.clone(), trigger != Trigger::Once);
    let mut groups = trigger.groups(arrivals, job.stop.clone());
    while let Some(group) = groups.try_next().await? {
        let new: Files = group.into_iter().flatten().collect();
        let sink = match &mut sink {
            Some(sink) => sink,
            None => {
                sink.insert(job.sink.clone().schema(folder.schema_of(&new).await?).open().await?)
            }
        };
        done.extend(new.clone());
        let mut offsets = Vec::new();
        if let Some(checkpoint) = &mut checkpoint {
            offsets.push((checkpoint.id.clone(), checkpoint.record(&new, &done).await?));
        }
        let files = if job.file.output_mode == OutputMode::Complete { &done } else { &new };
        job.count(&folder.write(sink, files, offsets).await?);
        if let Some(checkpoint) = &mut checkpoint {
            checkpoint.tidy().await;
        }
    }
    Ok(())
}

impl Folder {
    async fn write(
        &self,
        sink: &mut IcebergSink,
        files: &Files,
        offsets: Vec<(String, u64)>,
    ) -> Result<iceberg_sink::WriteReport> {
        // A file is written before the next is read, so a misfit is in the last that was read.
        let (table, last_read) = (sink.schema(), Mutex::new(String::new()));
        let batches = stream::iter(files.keys().cloned().collect::<Vec<_>>()).then(|name| async {
            let rows = self.read(&name, &table).await?;
            *last_read.lock().unwrap_or_else(PoisonError::into_inner) = name;
            anyhow::Ok(stream::iter(rows.batches).map(anyhow::Ok))
        });
        let outcome = sink.write_all(batches.try_flatten(), offsets).await;
        outcome.map_err(|error| match error {
            Error::Column { .. } => {
                let name = last_read.lock().unwrap_or_else(PoisonError::into_inner);
                anyhow::Error::new(error).context(format!("{}/{name}", self.location))
            }
            other => other.into(),
        })
    }

    async fn schema_of(&self, files: &Files) -> Result<Arc<Schema>> {
        let Some(first) = files.keys().next() else {
            bail!("there is no file to take columns from")
        };
        self.reader(&Schema::empty()).new_schema(self.fetch(first).await?.path(), &[], &[]).await
    }

    fn reader(&self, table: &Schema) -> ChangeFileReader {
        let (known, optional) = (Arc::new(table.clone()), Arc::new(Schema::empty()));
        ChangeFileReader { known, optional, op_column: None, csv: self.csv.clone() }
    }

    async fn fetch(&self, name: &str) -> Result<LocalCopy> {
        let file =
            name.split('/').try_fold(self.location.clone(), |folder, part| folder.child(part))?;
        ensure!(
            file.local_path().is_none_or(|path| path.exists()),
            "{file} has gone, and its rows are needed; in complete mode every file so far is read again"
        );
        LocalCopy::of_file(&file).await
    }

    async fn read(&self, name: &str, table: &Schema) -> Result<FileRows> {
        let rows = self.reader(table).read(self.fetch(name).await?.path()).await?;
        let in_folders = name.rsplit('/').skip(1).filter_map(|folder| folder.split_once('='));
        for (column, _) in in_folders {
            ensure!(
                field_named(&rows.schema, column).is_some(),
                "{name} has the column `{column}` only in its folder's name, which is not read"
            );
        }
        Ok(rows)
    }
}
