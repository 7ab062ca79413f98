//! `alter`.

use anyhow::{Context, Result};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches};
use delta_merge::{Alteration, TableReader, TableUpkeep, parse_type};
use pixels_examples::job::{Catalog, memory_budget};
use pixels_examples::output::print_schema;
use pixels_examples::process::UsageError;
use pixels_examples::say;
use pixels_examples::settings::known::{MEMORY, MEMORY_LIMIT, REGISTERING, STORAGE};
use pixels_examples::settings::{Settings, flags, split_unquoted};

/// Each flag, its value and its help.
const STEPS: [(&str, &str, &str); 6] = [
    (
        "add",
        "'NAME TYPE'",
        "Add a column or a nested field, last unless `first` or `after NAME` follows",
    ),
    ("drop", "COLUMN", "Drop a column or a nested field such as home.city"),
    ("rename", "OLD=NEW", "Rename one"),
    ("widen", "COLUMN=TYPE", "Give one a type that holds all its values"),
    ("allow-null", "COLUMN", "Lift its NOT NULL"),
    ("move", "COLUMN=[SIBLING]", "Put it after a sibling, or first"),
];

#[derive(Debug, clap::Args)]
#[command(args = flags(&[&MEMORY, &STORAGE, &REGISTERING]), args = STEPS.map(step_flag))]
#[command(group = ArgGroup::new("steps").args(STEPS.map(|it| it.0)).multiple(true).required(true))]
pub(crate) struct Alter {
    /// The Delta table
    path: String,
}

fn step_flag((flag, value, help): (&'static str, &'static str, &'static str)) -> Arg {
    let heading = "Changes, each repeatable, made in the order given";
    Arg::new(flag)
        .long(flag)
        .value_name(value)
        .help(help)
        .help_heading(heading)
        .action(ArgAction::Append)
}

impl Alter {
    pub(super) async fn run(self, settings: &Settings) -> Result<()> {
        let (location, alteration) =
            (settings.location(&self.path)?, alteration(settings.flags())?);
        let (upkeep, catalog) = (TableUpkeep::new(location.clone()), Catalog::read(settings)?);
        let upkeep = upkeep.with_memory_budget(memory_budget(settings.get(&MEMORY_LIMIT)?));
        let report = upkeep.alter(&alteration).await;
        let report = report.with_context(|| format!("cannot alter {location}"))?;
        say!("version={}\nrewritten_files={}", report.version, report.rewritten_files);
        say!("new_reader_features=[{}]", report.new_reader_features.join(", "));
        print_schema(&TableReader::open(location.clone()).await?.schema());
        catalog.register_folder(&location).await;
        Ok(())
    }
}

fn alteration(flags: &ArgMatches) -> Result<Alteration, UsageError> {
    let mut steps = Vec::new();
    for (flag, form, _) in STEPS {
        let values = flags.get_many::<String>(flag).into_iter().flatten();
        let places = flags.indices_of(flag).into_iter().flatten();
        steps.extend(places.zip(values).map(|(place, value)| (place, flag, form, value.trim())));
    }
    steps.sort_unstable();
    steps.into_iter().try_fold(Alteration::new(), |all, (_, flag, form, value)| {
        let wrong = |cause: delta_merge::Error| UsageError(format!("--{flag}: {cause}"));
        Ok(match (flag, &split_unquoted(value, '=')[..]) {
            ("add", _) => all.add_sql(value).map_err(wrong)?,
            ("drop", _) => all.drop(value),
            ("allow-null", _) => all.allow_null(value),
            ("rename", &[column, name]) => all.rename(column, name),
            ("widen", &[column, wider]) => all.widen(column, parse_type(wider).map_err(wrong)?),
            ("move", &[column, ""]) => all.move_first(column),
            ("move", &[column, sibling]) => all.move_after(column, sibling),
            _ => {
                return Err(UsageError(format!(
                    "invalid value `{value}` for --{flag}; give {form}"
                )));
            }
        })
    })
}
