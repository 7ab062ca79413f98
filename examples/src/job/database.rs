//! The mirror of a database or of its Debezium events, as the settings say.

use anyhow::Result;
use change_stream::{CancellationToken, Mirror, Trigger};
use debezium_source::{DebeziumFiles, Form};
use lake_store::Patience;
use pixels_cdc_source::ColumnForm;
use postgres_source::{Address, Replication, ReplicationBuilder};

use crate::bail_usage;
use crate::process::UsageError;
use crate::settings::{Settings, Tables, known};

/// `None` unless the source is Postgres.
pub fn postgres_replication(settings: &Settings) -> Result<Option<ReplicationBuilder>> {
    let source = settings.require(&known::SOURCE)?;
    if !is_postgres(&source) {
        return Ok(None);
    }
    let destination =
        match (settings.location_of(&known::LAKE_ROOT)?, settings.is_flag(&known::SLOT)) {
            (Some(root), _) => root.to_string(),
            (None, true) => String::new(),
            (None, false) => bail_usage!("--target-root is required"),
        };
    replication_to(settings, &source, destination.trim_end_matches('/')).map(Some)
}

pub fn is_postgres(source: &str) -> bool {
    matches!(source.split_once("://"), Some(("postgres" | "postgresql", _)))
}

/// The slot and the publication are named after `destination`.
pub fn replication_to(
    settings: &Settings,
    url: &str,
    destination: &str,
) -> Result<ReplicationBuilder> {
    let address =
        Address::parse(url).map_err(|error| UsageError(format!("the source: {error}")))?;
    let mut builder = Replication::builder(address, destination);
    builder = settings.get(&known::SLOT)?.into_iter().fold(builder, ReplicationBuilder::slot);
    builder = settings
        .get(&known::PUBLICATION)?
        .into_iter()
        .fold(builder, ReplicationBuilder::publication);
    if let Tables::Named(names) = settings.require(&known::MIRRORED_TABLES)? {
        builder = builder.tables(names);
    }
    Ok(match settings.get(&known::RESNAPSHOT)? {
        Some(Tables::All) => builder.resnapshot_all(),
        Some(Tables::Named(names)) => builder.resnapshot(names),
        None => builder,
    })
}

/// Connects to `source`. `replication` is there if that is Postgres.
pub async fn mirror_of(
    source: &str,
    replication: Option<ReplicationBuilder>,
    settings: &Settings,
    trigger: Trigger,
    stop: &CancellationToken,
) -> Result<Mirror> {
    let scheme = source.split_once("://").map(|it| it.0);
    if scheme != Some("kafka")
        && (settings.is_flag(&known::KAFKA_OPTION) || settings.is_flag(&known::SCHEMA_REGISTRY))
    {
        bail_usage!("--kafka-option and --schema-registry are only for a kafka:// source");
    }
    let has_postgres_flags = settings.is_flag(&known::SLOT)
        || settings.is_flag(&known::PUBLICATION)
        || settings.is_flag(&known::RESNAPSHOT);
    let give_up_after = settings.require(&known::GIVE_UP_AFTER)?;
    let (on_bad_record, on_schema_change) =
        (settings.require(&known::ON_BAD_RECORD)?, settings.require(&known::MIRROR_SCHEMA_CHANGE)?);
    let is_continuous = matches!(trigger, Trigger::ProcessingTime(_));
    let mirror = match (replication, scheme) {
        (Some(builder), _) => {
            let patience = Patience::new(give_up_after).until(stop);
            Mirror::new(patience.retry("connect", || builder.clone().connect()).await?)
        }
        _ if has_postgres_flags => {
            bail_usage!("--slot, --publication and --resnapshot are only for a postgres:// source")
        }
        (None, Some("kafka")) => kafka(settings, source, is_continuous)?,
        (None, Some(other)) => bail_usage!(
            "--source cannot read {other}://; give a postgres:// or kafka:// URL, or a local file or folder of Debezium events"
        ),
        (None, None) => files(settings, source, is_continuous)?,
    };
    Ok(mirror
        .trigger(trigger)
        .on_bad_record(on_bad_record)
        .on_schema_change(on_schema_change)
        .give_up_after(give_up_after))
}

fn files(settings: &Settings, path: &str, is_continuous: bool) -> Result<Mirror> {
    let mut files = DebeziumFiles::new(path);
    if let Tables::Named(names) = settings.require(&known::MIRRORED_TABLES)? {
        files = files.tables(names);
    }
    for (name, form) in column_forms(settings)? {
        files = files.column_form(name, form);
    }
    Ok(Mirror::new(if is_continuous { files.following() } else { files }))
}

#[cfg(feature = "kafka")]
fn kafka(settings: &Settings, url: &str, is_continuous: bool) -> Result<Mirror> {
    use debezium_source::DebeziumKafka;

    let mut kafka =
        DebeziumKafka::parse(url).map_err(|error| UsageError(format!("the source: {error}")))?;
    for (key, value) in settings.all(&known::KAFKA_OPTION)? {
        kafka = kafka.option(key, value);
    }
    kafka = settings
        .get(&known::SCHEMA_REGISTRY)?
        .into_iter()
        .fold(kafka, DebeziumKafka::schema_registry);
    if let Tables::Named(names) = settings.require(&known::MIRRORED_TABLES)? {
        kafka = kafka.tables(names);
    }
    if settings.require(&known::ON_BAD_RECORD)? == change_stream::OnBadRecord::DeadLetter {
        kafka = kafka.waiting_out_bad_records();
    }
    for (name, form) in column_forms(settings)? {
        kafka = kafka.column_form(name, form);
    }
    Ok(Mirror::new(if is_continuous { kafka.following() } else { kafka }))
}

#[cfg(not(feature = "kafka"))]
fn kafka(_: &Settings, _: &str, _: bool) -> Result<Mirror> {
    bail_usage!("this program was built without Kafka; build it with `--features kafka`")
}

fn column_forms(settings: &Settings) -> Result<Vec<(String, Form)>> {
    let mut forms = Vec::new();
    for (name, form) in settings.all(&known::EVENT_COLUMN_FORM)? {
        let form = match form {
            ColumnForm::Millis => Form::Millis,
            ColumnForm::Micros => Form::Micros,
            ColumnForm::Nanos => Form::Nanos,
            ColumnForm::Base64 => Form::Base64,
            ColumnForm::Text => Form::Text,
            _ => bail_usage!("--column-form takes millis, micros, nanos, base64 or text here"),
        };
        forms.push((name, form));
    }
    Ok(forms)
}
