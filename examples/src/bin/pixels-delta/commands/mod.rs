//! The commands.

mod alter;
mod apply;
mod changes;
mod check_pk;
mod create;
mod dead_letters;
mod demo;
mod generate;
mod history;
mod import;
mod merge;
mod outcomes;
mod peek;
mod preview;
mod register;
mod replicate;
mod serve;
mod status;
mod upkeep;

use anyhow::Result;
use pixels_benchdefs::{Benchmark, BenchmarkTable};
use pixels_examples::process::UsageError;

use pixels_examples::settings::{Settings, Tables};

/// Keeps Delta tables current from Pixels, Postgres or Debezium.
///
/// Results go to standard output as key=value lines, and logs to standard error. A path may be
/// relative, absolute, file://, s3://, s3a://, az://, abfss:// or gs://.
#[derive(Debug, clap::Parser)]
#[command(name = "pixels-delta", version, args_override_self = true)]
pub(crate) enum Command {
    /// Run the whole pipeline on loopback, against a built-in simulator
    Demo(demo::Demo),
    /// Merge changes from Pixels into Delta
    Merge(merge::Merge),
    /// Mirror a Postgres database, or Debezium's events from Kafka or files, into Delta
    Replicate(replicate::Replicate),
    /// Merge change files (Parquet, CSV, JSON Lines) into Delta, a commit per file
    Apply(apply::Apply),
    /// Replace Delta tables with a benchmark's CSV files
    Import(import::Import),
    /// Create an empty table
    Create(create::Create),
    /// Add, drop, rename, widen or move a table's columns, in one commit
    Alter(alter::Alter),
    /// Show a table's schema and first rows
    Preview(preview::Preview),
    /// List a table's commits, newest first
    History(history::History),
    /// Check that no key is in a table twice
    CheckPk(check_pk::CheckPk),
    /// Print a table's change data feed
    Changes(changes::Changes),
    /// Show the health of a table and its job, and exit 1 if it needs attention
    Status(status::Status),
    /// List, replay or dismiss the records that a job has set aside
    DeadLetters(dead_letters::DeadLetters),
    /// Create or update a table's entry in a Hive Metastore
    Register(register::Register),
    /// Merge a table's small files and purge its deleted rows
    Optimize(upkeep::Optimize),
    /// Delete the files that no retained version of a table needs
    Vacuum(upkeep::Vacuum),
    /// Poll once and print the raw records, which leave the server for good
    Pull(peek::Pull),
    /// Poll one batch and print its rows, which leave the server for good
    Stream(peek::Stream),
    /// Run a simulator of both Pixels services, with generated changes
    Serve(serve::Serve),
    /// Write benchmark-shaped CSV files
    Generate(generate::Generate),
}

impl Command {
    pub(crate) async fn run(self, settings: &Settings) -> Result<()> {
        match self {
            Self::Demo(command) => command.run().await,
            Self::Merge(command) => command.run(settings).await,
            Self::Replicate(command) => command.run(settings).await,
            Self::Apply(command) => command.run(settings).await,
            Self::Import(command) => command.run(settings).await,
            Self::Create(command) => command.run(settings).await,
            Self::Alter(command) => command.run(settings).await,
            Self::Preview(command) => command.run(settings).await,
            Self::History(command) => command.run(settings).await,
            Self::CheckPk(command) => command.run(settings).await,
            Self::Changes(command) => command.run(settings).await,
            Self::Status(command) => command.run(settings).await,
            Self::DeadLetters(command) => command.run(settings).await,
            Self::Register(command) => command.run(settings).await,
            Self::Optimize(command) => command.run(settings).await,
            Self::Vacuum(command) => command.run(settings).await,
            Self::Pull(command) => command.run(settings).await,
            Self::Stream(command) => command.run(settings).await,
            Self::Serve(command) => command.run(settings).await,
            Self::Generate(command) => command.run(settings),
        }
    }
}

fn choose_tables(
    benchmark: &Benchmark,
    tables: &Tables,
) -> Result<Vec<BenchmarkTable>, UsageError> {
    let find =
        |name: &String| benchmark.find_table(name).cloned().map_err(|e| UsageError(e.to_string()));
    match tables {
        Tables::All => Ok(benchmark.tables().to_vec()),
        Tables::Named(names) => names.iter().map(find).collect(),
    }
}

/// Fails, naming them, if any tables did. Each failure has been reported already.
fn report_failures(failed: &[String], table_count: usize) -> Result<()> {
    let names = failed.join(", ");
    anyhow::ensure!(failed.is_empty(), "{} of {table_count} tables failed: {names}", failed.len());
    Ok(())
}

fn parse_positive(text: &str) -> Result<f64, &'static str> {
    let number = text.parse().ok().filter(|number: &f64| number.is_finite() && *number > 0.0);
    number.ok_or("give a number above 0")
}
