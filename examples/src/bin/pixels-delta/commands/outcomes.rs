//! What the pipelines of a job have done, as it is printed.

use anyhow::Result;
use change_stream::Totals;
use pixels_examples::process::describe;
use pixels_examples::say;

use super::report_failures;

#[derive(Debug, Default)]
pub(super) struct Outcomes {
    lines: Vec<String>,
    failed: Vec<String>,
    changes: u64,
    commits: u64,
}

impl Outcomes {
    /// A failure is logged at once.
    pub(super) fn add(&mut self, table: String, outcome: Result<Totals>) {
        match outcome {
            Ok(totals) => {
                self.changes += totals.changes;
                self.commits += totals.commits;
                self.lines.push(format!("table={table} {}", results(&totals).join(" ")));
            }
            Err(error) => {
                tracing::error!(table, "{}", describe(&error));
                self.lines.push(format!("table={table} failed=true"));
                self.failed.push(table);
            }
        }
    }

    /// Fails if any table did.
    pub(super) fn print(mut self) -> Result<()> {
        self.lines.sort();
        self.lines.iter().for_each(|line| say!("{line}"));
        say!("changes={}\ncommits={}", self.changes, self.commits);
        report_failures(&self.failed, self.lines.len())
    }
}

pub(super) fn results(totals: &Totals) -> Vec<String> {
    let mut results =
        vec![format!("changes={}", totals.changes), format!("commits={}", totals.commits)];
    results.extend(totals.table.version.map(|version| format!("version={version}")));
    results.extend([
        format!("retries={}", totals.retries),
        format!("index_keys={}", totals.table.index_keys),
        format!("index_bytes={}", totals.table.index_bytes),
        format!("dead_letters={}", totals.dead_letters),
        format!("possible_gaps={}", totals.possible_gaps),
        format!("seconds={:.3}", totals.duration.as_secs_f64()),
        format!("late_changes={}", totals.late_changes),
    ]);
    results
}
