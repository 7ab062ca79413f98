//! `generate`.

use anyhow::{Context, Result};
use pixels_benchdefs::RowGenerator;
use pixels_examples::{bail_usage, say};

use super::{choose_tables, parse_positive};
use pixels_examples::pixels::load_benchmark;
use pixels_examples::settings::{Settings, Tables};

#[derive(Debug, clap::Args)]
pub(crate) struct Generate {
    /// `hybench`, `chbenchmark` or a definitions file
    #[arg(long, value_name = "NAME", default_value = "hybench")]
    benchmark: String,
    /// The benchmark's scale factor, which may be a fraction
    #[arg(long, value_name = "N", default_value_t = 1.0, value_parser = parse_positive)]
    scale: f64,
    /// The local folder to write to
    #[arg(long, value_name = "PATH")]
    out: String,
    /// The tables to write
    #[arg(long, value_name = "A,B|all", default_value = "all")]
    tables: Tables,
    /// The same seed gives the same files
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Generate {
    pub(super) fn run(self, settings: &Settings) -> Result<()> {
        let tables = choose_tables(&load_benchmark(&self.benchmark, "--benchmark")?, &self.tables)?;
        let out = settings.location(&self.out)?;
        let Some(folder) = out.local_path() else { bail_usage!("--out must be a local folder") };
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {out}"))?;
        for table in tables {
            let rows = RowGenerator::new(&table, self.seed);
            let row_count = rows.row_count(self.scale);
            rows.write_file(folder.join(table.file_name()), 0..row_count)?;
            say!("table={} row_count={row_count} file={}", table.name(), table.file_name());
        }
        Ok(())
    }
}
