//! A database or its Debezium events, as the settings say.

use anyhow::Result;
use change_stream::{Source, TableName};
use debezium_source::{DebeziumFiles, DebeziumSource, Form};
use lake_store::Patience;
use pixels_cdc_source::ColumnForm;
use postgres_source::{Address, Replication, ReplicationBuilder};

use crate::bail_usage;
use crate::process::UsageError;
use crate::settings::{Settings, Tables, known};

#[derive(Debug)]
pub enum Database {
    Postgres(Box<Replication>),
    Files(Box<DebeziumFiles>, Forms),
    #[cfg(feature = "kafka")]
    Kafka(Box<debezium_source::DebeziumKafka>, Forms),
}

/// The forms of columns, by `COLUMN` or `TABLE.COLUMN`.
type Forms = Vec<(String, Form)>;

/// A table that is yet to be mirrored.
pub struct Found {
    pub name: TableName,
    pub source: Box<dyn Source>,
}

impl std::fmt::Debug for Found {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Found({})", self.name)
    }
}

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

impl Database {
    pub async fn open(
        settings: &Settings,
        is_continuous: bool,
        patience: &Patience,
    ) -> Result<Self> {
        let source = settings.require(&known::SOURCE)?;
        Self::at(&source, postgres_replication(settings)?, settings, is_continuous, patience).await
    }

    /// `replication` is there if `source` is Postgres.
    pub async fn at(
        source: &str,
        replication: Option<ReplicationBuilder>,
        settings: &Settings,
        is_continuous: bool,
        patience: &Patience,
    ) -> Result<Self> {
        let scheme = source.split_once("://").map(|it| it.0);
        if scheme != Some("kafka")
            && (settings.is_flag(&known::KAFKA_OPTION) || settings.is_flag(&known::SCHEMA_REGISTRY))
        {
            bail_usage!("--kafka-option and --schema-registry are only for a kafka:// source");
        }
        if let Some(builder) = replication {
            return Ok(Self::Postgres(Box::new(
                patience.retry("connect", || builder.clone().connect()).await?,
            )));
        }
        if settings.is_flag(&known::SLOT)
            || settings.is_flag(&known::PUBLICATION)
            || settings.is_flag(&known::RESNAPSHOT)
        {
            bail_usage!("--slot, --publication and --resnapshot are only for a postgres:// source");
        }
        match scheme {
            Some("kafka") => return kafka(settings, source, is_continuous),
            Some(other) => bail_usage!(
                "--source cannot read {other}://; give a postgres:// or kafka:// URL, or a local file or folder of Debezium events"
            ),
            None => {}
        }
        let mut files = DebeziumFiles::new(source);
        if let Tables::Named(names) = settings.require(&known::MIRRORED_TABLES)? {
            files = files.tables(names);
        }
        let files = if is_continuous { files.following() } else { files };
        Ok(Self::Files(Box::new(files), column_forms(settings)?))
    }

    pub async fn new_tables(&mut self) -> change_stream::Result<Vec<Found>> {
        let (sources, forms) = match self {
            Self::Postgres(replication) => {
                let sources = replication.new_tables().await?.into_iter();
                return Ok(sources
                    .map(|it| Found { name: it.table().clone(), source: Box::new(it) })
                    .collect());
            }
            Self::Files(files, forms) => (files.new_tables().await?, forms),
            #[cfg(feature = "kafka")]
            Self::Kafka(kafka, forms) => (kafka.new_tables().await?, forms),
        };
        let sources = sources.into_iter().map(|it| with_forms(it, forms));
        Ok(sources.map(|it| Found { name: it.table().clone(), source: Box::new(it) }).collect())
    }

    pub async fn close(self) {
        if let Self::Postgres(replication) = self {
            replication.close().await;
        }
    }
}

#[cfg(feature = "kafka")]
fn kafka(settings: &Settings, url: &str, is_continuous: bool) -> Result<Database> {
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
    let kafka = if is_continuous { kafka.following() } else { kafka };
    Ok(Database::Kafka(Box::new(kafka), column_forms(settings)?))
}

#[cfg(not(feature = "kafka"))]
fn kafka(_: &Settings, _: &str, _: bool) -> Result<Database> {
    bail_usage!("this program was built without Kafka; build it with `--features kafka`")
}

fn column_forms(settings: &Settings) -> Result<Forms> {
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
    // A form for one table's column overrides one for that column in all tables.
    forms.sort_by_key(|(name, _)| name.len());
    Ok(forms)
}

fn with_forms(source: DebeziumSource, forms: &[(String, Form)]) -> DebeziumSource {
    forms.iter().fold(source, |source, (name, form)| match name.rsplit_once('.') {
        Some((table, column)) if source.table().is_called(table) => {
            source.column_form(column, *form)
        }
        _ => source.column_form(name, *form),
    })
}
