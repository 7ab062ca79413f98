//! Creates a sink's table, or checks the one that is there and alters it as asked.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use change_stream::position_of;

use super::MergeSink;
use super::changes::all_false;
use super::options::Options;
use super::rules::Rules;
use crate::files::rewrite_with_value;
use crate::log::{Log, Races, RememberedDeletes, Table, Transaction};
use crate::lookup::Locator;
use crate::protocol::{Definition, Draft, Layout, properties};
use crate::{Error, Result};

pub(super) async fn open(mut options: Options) -> Result<MergeSink> {
    Definition::check_properties(&options.properties)?;
    let log = Log::new(options.location.clone())?;
    let mut table = match Table::open(log.clone(), options.clock.clone()).await? {
        Some(table) => table,
        None if options.auto_create && options.schema.is_some() => {
            plan_table(&options, log).await?
        }
        None => return Err(log.not_found()),
    };
    if options.primary_key.is_empty() {
        options.primary_key = table.snapshot.layout().recorded_key().ok_or_else(no_key)?;
    }
    let records_sequence = table.snapshot.layout().recorded_sequence().is_some()
        || options.properties.contains_key(properties::SEQUENCE_COLUMNS);
    if options.sequence_columns.is_none() && !records_sequence {
        // The first release recorded them only with the deletes that it remembered.
        let mut deletes = RememberedDeletes::default();
        deletes.follow(&options.location, &table.snapshot).await?;
        options.sequence_columns = Some(deletes.columns.sequence).filter(|it| !it.is_empty());
    }
    options.pin_stored_names(table.snapshot.layout());
    let options = Arc::new(options);
    let mut races = Races::default();
    let rules = loop {
        if let Some(rules) = prepare(&options, &mut table).await? {
            break rules;
        }
        races.pause().await?;
    };
    if rules.roles.soft.is_some() && !options.has_delete_mode {
        tracing::warn!(
            "the table has soft deletes, but with no delete mode set this run removes rows"
        );
    }
    warn_of_short_log(&options, rules.layout());
    Locator::new(&rules.context).index(&table.snapshot.live_files()).await?;
    Ok(MergeSink::new(&rules, table))
}

/// Whoever lengthens the retention of files expects time travel to reach as far.
fn warn_of_short_log(options: &Options, layout: &Layout) {
    if !options.properties.contains_key(properties::LOG_RETENTION)
        && options.properties.contains_key(properties::FILE_RETENTION)
        && let (Ok(files), Ok(log)) = (layout.file_retention(), layout.log_retention())
        && log < files
    {
        tracing::warn!(
            "the table keeps its log for less time than its files; lengthen `{}` too",
            properties::LOG_RETENTION
        );
    }
}

fn no_key() -> Error {
    Error::InvalidOption("the table records no primary key; name its key columns".into())
}

/// A table that is as `options` describe it and is yet to be committed.
pub(super) async fn plan_table(options: &Options, log: Log) -> Result<Table> {
    let mut configuration =
        BTreeMap::from([(properties::DELETION_VECTORS.to_owned(), "true".to_owned())]);
    configuration.extend(options.properties.clone());
    if options.has_upkeep {
        properties::add_retentions(&mut configuration);
    }
    let blank = Definition::blank(options.clock.now_millis())?;
    let mut draft =
        Draft::of(&blank)?.mapping_if_needed(options.maps_if_needed || options.follows());
    draft.set_properties(&configuration)?;
    draft.replace_columns(
        &table_fields(options)?,
        options.partition_columns.as_deref().unwrap_or_default(),
    )?;
    draft.store_as_named(&options.primary_key);
    draft.store_as_named(options.sequence_columns.as_deref().unwrap_or_default());
    record_key(options, &mut draft)?;
    options.record_sequence(&blank.layout, &mut draft)?;
    let definition = draft.finish()?;
    definition.check_new()?;
    Table::planned(log, definition, options.clock.clone()).await
}

/// The columns of a table that is made for `options`.
pub(super) fn table_fields(options: &Options) -> Result<Vec<Field>> {
    let schema =
        options.schema.as_ref().ok_or_else(|| Error::InvalidOption("a schema is needed".into()))?;
    let data_fields = schema.fields().iter().filter(|field| options.is_data_column(field.name()));
    let soft_fields = options.soft_delete_fields().into_iter();
    let soft_fields =
        soft_fields.filter(|field| position_of(schema.fields(), field.name()).is_none());
    Ok(data_fields.map(|field| field.as_ref().clone()).chain(soft_fields).collect())
}

pub(super) fn record_key(options: &Options, draft: &mut Draft) -> Result<()> {
    if options.primary_key.is_empty() {
        return Err(no_key());
    }
    draft.list_columns(properties::PRIMARY_KEY, &options.primary_key)
}

/// Makes the commit that the table needs before a merge, if any. `None` if another writer came first.
async fn prepare(options: &Arc<Options>, table: &mut Table) -> Result<Option<Arc<Rules>>> {
    let current = table.snapshot.definition.clone();
    let mut soft_fields = options.soft_delete_fields();
    soft_fields.retain(|field| current.layout.find(field.name()).is_none());
    let altered = current.altered(&soft_fields, &options.properties)?;
    let definition = altered.as_ref().unwrap_or(&current);

    // The source's own new columns wait for the commit that first has values for them.
    let fitted = Rules::new(options, definition, options.schema.as_deref())?;
    let rules = Rules::new(options, definition, None::<&Schema>)?;
    check_fit(options, &fitted)?;
    if (table.exists() || options.creates_lazily) && altered.is_none() {
        return Ok(Some(rules));
    }
    let operation = match () {
        () if !table.exists() => "CREATE TABLE",
        () if soft_fields.is_empty() => "SET TBLPROPERTIES",
        () => "ADD COLUMNS",
    };
    let mut transaction = Transaction { operation, definition: altered, ..Transaction::default() };
    if let Some(soft) =
        rules.roles.soft.filter(|soft| soft.flag >= current.layout.schema.fields().len())
    {
        transaction.removed = table.snapshot.live_files();
        transaction.added =
            rewrite_with_value(&rules.context, &transaction.removed, soft.flag, &all_false(1))
                .await?;
    } else if rules.layout().keeps_row_ids() {
        // A file that is added again gets row ids.
        transaction.added = table.snapshot.live_files();
        transaction.added.retain(|file| file.add.base_row_id.is_none());
    }
    Ok(table.try_commit(&transaction).await?.then_some(rules))
}

fn check_fit(options: &Options, rules: &Rules) -> Result<()> {
    let layout = rules.layout();
    let present =
        |name: &String| layout.find(name).map_or(name, |at| layout.field(at).name()).to_lowercase();
    let folded = |names: &[String]| names.iter().map(present).collect::<BTreeSet<_>>();
    let actual = &layout.metadata.partition_columns;
    if let Some(wanted) =
        options.partition_columns.as_ref().filter(|wanted| folded(wanted) != folded(actual))
    {
        return Err(Error::InvalidOption(format!(
            "the table at {} is partitioned by [{}], not [{}]; a merge cannot change that",
            options.location,
            actual.join(", "),
            wanted.join(", "),
        )));
    }
    let is_missing = |&&column: &&usize| rules.bindings.iter().any(|it| it[column].is_none());
    match rules.key.iter().chain(&rules.sequence).find(is_missing) {
        Some(&column) => Err(Error::column(
            layout.field(column).name(),
            "is a key or sequence column, but the source has no such column",
        )),
        None => Ok(()),
    }
}
