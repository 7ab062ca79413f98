//! The definition of a new table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::Schema as ArrowSchema;
use change_stream::same_name;
use iceberg::spec::{FormatVersion, PartitionSpec, Schema, Transform, UnboundPartitionSpec};

use crate::catalog::NewTable;
use crate::data::check_distinct;
use crate::format::new_field;
use crate::options::Options;
use crate::table::DELETE_OLD_METADATA;
use crate::upkeep::MAX_SNAPSHOT_AGE;
use crate::{Error, OutputMode, Result};

const FORMAT_VERSION: &str = "format-version";

/// What is said of a table in case it has to be created.
#[derive(Debug, Clone, Default)]
pub(crate) struct Creation {
    pub(crate) partition_fields: Vec<String>,
    pub(crate) properties: HashMap<String, String>,
}

impl Creation {
    pub(crate) fn new_table(
        &self,
        source: &ArrowSchema,
        key: &[String],
        options: &Options,
    ) -> Result<NewTable> {
        check_distinct(source.fields())?;
        let (is_keyed, mut last_id, mut fields) =
            (options.mode == OutputMode::Update, 0, Vec::new());
        for field in
            source.fields().iter().filter(|it| !is_keyed || options.is_data_column(it.name()))
        {
            let mut field = new_field(field, &mut last_id)?;
            // A change may lack any column but the key.
            field.required = if is_keyed {
                key.iter().any(|it| same_name(it, &field.name))
            } else {
                field.required
            };
            fields.push(Arc::new(field));
        }
        if fields.is_empty() {
            return Err(Error::invalid("a table needs at least one column"));
        }
        let builder = || Schema::builder().with_fields(fields.clone());
        let invalid = |cause: iceberg::Error| {
            Error::invalid(format!("cannot create the table: {}", cause.message()))
        };
        let key =
            if is_keyed { key_ids(&builder().build().map_err(invalid)?, key)? } else { Vec::new() };
        let schema = builder().with_identifier_field_ids(key).build().map_err(invalid)?;

        let mut properties = default_properties(options);
        properties.extend(self.properties.clone());
        let format_version = match properties.remove(FORMAT_VERSION).as_deref() {
            Some("1") if !is_keyed => FormatVersion::V1,
            None | Some("2") => FormatVersion::V2,
            Some("3") => FormatVersion::V3,
            Some(other) => {
                return Err(Error::invalid(format!(
                    "`{FORMAT_VERSION}` cannot be `{other}`; give 2 or 3"
                )));
            }
        };
        Ok(NewTable { spec: self.spec(&schema)?, schema, format_version, properties })
    }

    fn spec(&self, schema: &Schema) -> Result<UnboundPartitionSpec> {
        let mut spec = PartitionSpec::builder(schema.clone());
        for text in &self.partition_fields {
            let invalid =
                |problem: &str| Error::invalid(format!("cannot partition by `{text}`: {problem}"));
            let parsed = schema
                .field_by_name_case_insensitive(text)
                .map_or(parse_field(text), |_| Some((Transform::Identity, text, "")));
            let (transform, column, suffix) = parsed.ok_or_else(|| {
                invalid("give a column, or year(c), month(c), day(c), hour(c), bucket(N, c) or truncate(N, c)")
            })?;
            let column = schema
                .field_by_name_case_insensitive(column)
                .and_then(|it| schema.name_by_field_id(it.id));
            let column = column.ok_or_else(|| invalid("there is no such column"))?;
            spec = spec
                .add_partition_field(column, format!("{column}{suffix}"), transform)
                .map_err(|it| invalid(it.message()))?;
        }
        Ok(spec.build().map_err(|it| Error::invalid(it.message()))?.into_unbound())
    }
}

/// The transform, its column, and what follows that in the field's name.
fn parse_field(text: &str) -> Option<(Transform, &str, &'static str)> {
    let (function, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
    let counted = || {
        let (count, column) = arguments.split_once(',')?;
        Some((
            count.trim().parse::<i32>().ok().filter(|it| *it > 0)?.cast_unsigned(),
            column.trim(),
        ))
    };
    match function.trim().to_lowercase().trim_end_matches('s') {
        "year" => Some((Transform::Year, arguments.trim(), "_year")),
        "month" => Some((Transform::Month, arguments.trim(), "_month")),
        "day" => Some((Transform::Day, arguments.trim(), "_day")),
        "hour" => Some((Transform::Hour, arguments.trim(), "_hour")),
        "bucket" => counted().map(|(count, column)| (Transform::Bucket(count), column, "_bucket")),
        "truncate" => {
            counted().map(|(width, column)| (Transform::Truncate(width), column, "_trunc"))
        }
        _ => None,
    }
}

fn default_properties(options: &Options) -> HashMap<String, String> {
    // Each commit writes the whole metadata again, so the old files would soon dwarf the data.
    let mut properties = vec![(DELETE_OLD_METADATA, "true")];
    if options.has_upkeep {
        properties.extend([
            (MAX_SNAPSHOT_AGE, "3600000"),
            ("write.metadata.previous-versions-max", "20"),
        ]);
    }
    if options.mode == OutputMode::Update {
        properties.push(("write.parquet.compression-codec", "snappy"));
    }
    properties.into_iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// The ids of a key's columns, of which it must have one at least.
pub(crate) fn key_ids(schema: &Schema, names: &[String]) -> Result<Vec<i32>> {
    if names.is_empty() {
        return Err(Error::invalid(
            "update mode needs a key; name its columns, or give the table identifier fields",
        ));
    }
    column_ids(schema, names, "in the key")
}

/// The ids of whole columns of plain types.
pub(crate) fn column_ids(schema: &Schema, names: &[String], role: &str) -> Result<Vec<i32>> {
    let mut ids = Vec::new();
    for name in names {
        let column = schema
            .as_struct()
            .fields()
            .iter()
            .find(|it| same_name(&it.name, name) && it.field_type.is_primitive());
        match column.map(|it| it.id) {
            Some(id) if !ids.contains(&id) => ids.push(id),
            Some(_) => return Err(Error::column(name, format!("is named twice {role}"))),
            None => {
                return Err(Error::column(
                    name,
                    format!("is named {role}, but the table has no such column of a plain type"),
                ));
            }
        }
    }
    Ok(ids)
}
