//! `status`, which takes no lock and so can run beside the job.

use anyhow::{Result, ensure};
use delta_merge::{StorageReport, TableUpkeep};
use pixels_examples::job::{Health, Inspected, Problem};
use pixels_examples::output::rfc_3339;
use pixels_examples::process::describe;
use pixels_examples::say;
use pixels_examples::settings::known::{
    DEFINITIONS, POLLING_SERVICE, STORAGE, TABLE, TABLE_CHOICE, TABLES,
};
use pixels_examples::settings::{Settings, flags, hidden_flags};
use serde_json::{Value, json};

type Facts = Vec<(&'static str, Value)>;

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&TABLE_CHOICE, &STORAGE]), args = hidden_flags(&[&POLLING_SERVICE, &DEFINITIONS]))]
pub(crate) struct Status {
    /// A Delta table, or a folder of them. The table flags of `merge` can stand in its place
    path: Option<String>,
    /// How to print it
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// The problems that make it exit 1 [default: all but `stopped`; with --table or --tables, only `missing`]
    #[arg(long, value_name = "A,B", value_enum, value_delimiter = ',')]
    fail_on: Vec<Problem>,
    /// Leave out the figures of storage, for which every file is listed
    #[arg(long)]
    brief: bool,
    /// First set the count of possible gaps to zero, once you have seen to them
    #[arg(long)]
    forget_gaps: bool,
}

#[derive(Debug, Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// key=value
    #[default]
    Text,
    /// A JSON object for each table, one a line
    #[value(alias = "jsonl")]
    Json,
}

impl Status {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let tables = Inspected::all(settings, self.path.as_deref()).await?;
        let has_many = tables.len() > 1 || settings.is_flag(&TABLES);
        let mut failures = Vec::new();
        for table in &tables {
            let (facts, mut problems) = match self.inspect(table).await {
                Ok(found) => found,
                Err(error) if has_many => {
                    failures.push(format!("{}: {}", table.name, describe(&error)));
                    continue;
                }
                Err(error) => return Err(error),
            };
            self.print(facts, has_many);
            problems.retain(|it| self.fails_on(*it, settings));
            failures.extend(problems.into_iter().map(|problem| match problem {
                Problem::Missing => {
                    format!("there is no Delta table at {}", table.destination.location)
                }
                other => format!("`{}` has the problem `{other}`", table.name),
            }));
        }
        ensure!(failures.is_empty(), failures.join("; "));
        Ok(())
    }

    fn fails_on(&self, problem: Problem, settings: &Settings) -> bool {
        match problem {
            Problem::Missing => true,
            _ if !self.fail_on.is_empty() => self.fail_on.contains(&problem),
            // Scripts that name their tables read the figures after a failure too.
            _ => !settings.is_flag(&TABLE) && !settings.is_flag(&TABLES),
        }
    }

    async fn inspect(&self, inspected: &Inspected) -> Result<(Facts, Vec<Problem>)> {
        if self.forget_gaps {
            for (database, table) in inspected.sources(inspected.open().await?.as_ref()).await? {
                inspected.destination.spool.forget_gaps(&database, &table).await?;
            }
        }
        let health = Health::of(inspected).await?;
        let version = health.table.as_ref().map(|it| it.version());
        let mut facts = vec![("table", json!(inspected.name)), ("version", json!(version))];
        if let Some(table) = &health.table {
            facts.extend([
                ("last_commit", json!(table.commit_time().map(rfc_3339))),
                ("row_count", json!(table.row_count().await?)),
                ("files", json!(table.file_count())),
                ("bytes", json!(table.file_bytes())),
            ]);
        }
        facts.extend(backlog_facts(&health));
        if health.table.is_some() && !self.brief {
            match TableUpkeep::new(inspected.destination.location.clone()).storage().await {
                Ok(storage) => facts.extend(storage_facts(&storage)),
                Err(error) => {
                    tracing::warn!(table = inspected.name, %error, "cannot measure storage")
                }
            }
        }
        // That a job has stopped is a problem only to those who say so.
        let mut problems = health.problems();
        problems.retain(|it| *it != Problem::Stopped || self.fail_on.contains(it));
        facts.extend(job_facts(&health, &problems));
        Ok((facts, problems))
    }

    fn print(&self, facts: Facts, has_many: bool) {
        let spelt = |(key, value): &(&str, Value)| match (*key, value) {
            ("last_commit" | "history_since", Value::Null) => format!("{key}=unknown"),
            (_, Value::Null) => format!("{key}=none"),
            ("problems", Value::Array(all)) if all.is_empty() => format!("{key}=none"),
            (_, Value::Array(all)) => {
                format!("{key}={}", Vec::from_iter(all.iter().filter_map(Value::as_str)).join(","))
            }
            (_, Value::String(text)) if *key != "job_error" => format!("{key}={text}"),
            _ => format!("{key}={value}"),
        };
        match self.format {
            Format::Json => say!("{}", Value::from_iter(facts)),
            Format::Text => {
                let separator = if has_many { " " } else { "\n" };
                say!("{}", Vec::from_iter(facts.iter().map(spelt)).join(separator));
            }
        }
    }
}

fn backlog_facts(health: &Health) -> Facts {
    vec![
        ("spools", json!(health.spools.len())),
        ("spooled_changes", json!(health.spooled_changes())),
        ("spool_bytes", json!(health.spools.iter().map(|it| it.bytes).sum::<u64>())),
        ("dead_letters", json!(health.dead_letter_count)),
    ]
}

fn storage_facts(storage: &StorageReport) -> Facts {
    vec![
        ("stored_files", json!(storage.stored_files)),
        ("stored_bytes", json!(storage.stored_bytes)),
        ("live_bytes", json!(storage.live_bytes)),
        ("history_bytes", json!(storage.history_bytes)),
        ("log_bytes", json!(storage.log_bytes)),
        ("expected_bytes", json!(storage.expected_bytes)),
        ("retention_seconds", json!(storage.retention.as_secs())),
        ("history_since", json!(storage.history_since.map(rfc_3339))),
    ]
}

fn job_facts(health: &Health, problems: &[Problem]) -> Facts {
    let job = health.job();
    vec![
        ("possible_gaps", json!(health.possible_gaps())),
        ("last_gap", json!(health.last_gap_at().map(rfc_3339))),
        ("job", json!(job.map(|it| it.phase.to_string()))),
        ("job_reported", json!(job.map(|it| rfc_3339(it.reported_at)))),
        ("problems", problems.iter().map(ToString::to_string).collect()),
        ("job_error", json!(job.and_then(|it| it.error.as_ref()))),
    ]
}
