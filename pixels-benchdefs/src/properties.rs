//! The `.properties` form of table definitions.

use std::collections::HashMap;

use encoding_rs::UTF_8;
use java_properties::PropertiesIter;
use pixels_metadata::{Column, PixelsType, TableDefinition};

use crate::{BenchmarkTable, Error, Result, shape::Shape, table::Size};

/// Parses the tables of `benchmark`. Errors name `file`.
pub(crate) fn parse(benchmark: &str, file: &str, bytes: &[u8]) -> Result<Vec<BenchmarkTable>> {
    let mut properties = Properties { file, values: HashMap::new() };
    let (text, ..) = UTF_8.decode(bytes);
    PropertiesIter::new_with_encoding(text.as_bytes(), UTF_8)
        .read_into(|key, value| {
            properties.values.insert(key.to_lowercase(), value);
        })
        .map_err(|error| {
            properties.invalid(&format!("line {}", error.line_number().unwrap_or(1)), error)
        })?;

    let names = properties.required("tables", "the table names, separated by commas")?;
    let mut tables: Vec<BenchmarkTable> = Vec::new();
    for name in split_list(names) {
        if tables.iter().any(|table| table.name().to_lowercase() == name.to_lowercase()) {
            return Err(properties.invalid("tables", format!("`{name}` is listed twice")));
        }
        tables.push(properties.table(benchmark, name)?);
    }
    if tables.is_empty() {
        return Err(properties.invalid("tables", "it names no table"));
    }
    Ok(tables)
}

struct Properties<'a> {
    file: &'a str,
    /// By key in lower case.
    values: HashMap<String, String>,
}

impl Properties<'_> {
    fn table(&self, benchmark: &str, name: &str) -> Result<BenchmarkTable> {
        let key = |suffix: &str| format!("table.{name}.{suffix}");
        let mut table = BenchmarkTable::new(self.definition(benchmark, name)?);

        if let Some(file_name) = self.get(&key("file")) {
            table.file_name = file_name.to_owned();
        }
        // Not trimmed, because a tab is a delimiter.
        let delimiter = self.values.get(&key("delimiter").to_lowercase());
        if let Some(delimiter) = delimiter.filter(|delimiter| !delimiter.is_empty()) {
            table.delimiter = file_source::parse_delimiter(delimiter)
                .map_err(|error| self.invalid(&key("delimiter"), error))?;
        }
        if let Some(rows) = self.count(&key("fixed-rows"))? {
            table.size = Size::Fixed(rows);
        } else if let Some(rows) = self.count(&key("rows"))? {
            table.size = Size::PerScale(rows);
        }
        for (shape, column) in table.shapes.iter_mut().zip(table.definition.columns()) {
            let shared = format!("values.{}", column.name());
            let keys = [key(&shared), shared];
            if let Some((key, text)) = keys.iter().find_map(|key| Some((key, self.get(key)?))) {
                *shape = Shape::parse(text, column.pixels_type())
                    .map_err(|reason| self.invalid(key, reason))?;
            }
        }
        Ok(table)
    }

    fn definition(&self, benchmark: &str, name: &str) -> Result<TableDefinition> {
        let schema_key = format!("table.{name}.schema");
        let mut columns: Vec<Column> = Vec::new();
        for entry in split_list(self.required(&schema_key, "a comma list of `name:type`")?) {
            let column = parse_column(entry).map_err(|reason| self.invalid(&schema_key, reason))?;
            if columns.iter().any(|other| other.name().eq_ignore_ascii_case(column.name())) {
                let reason = format!("column `{}` appears twice", column.name());
                return Err(self.invalid(&schema_key, reason));
            }
            columns.push(column);
        }

        let key = format!("table.{name}.primary-keys");
        let primary_key = split_list(self.required(&key, "the key columns, separated by commas")?);
        TableDefinition::new(benchmark, name, columns, primary_key)
            .map_err(|error| self.invalid(&key, error))
    }

    fn get(&self, key: &str) -> Option<&str> {
        let value = self.values.get(&key.to_lowercase())?.trim();
        (!value.is_empty()).then_some(value)
    }

    fn required(&self, key: &str, content: &str) -> Result<&str> {
        self.get(key).ok_or_else(|| self.invalid(key, format!("it is missing; give {content}")))
    }

    fn count(&self, key: &str) -> Result<Option<u64>> {
        let refuse = |text| self.invalid(key, format!("`{text}` is not a number of rows"));
        self.get(key).map(|text| text.parse().map_err(|_| refuse(text))).transpose()
    }

    fn invalid(&self, key: &str, reason: impl ToString) -> Error {
        Error::InvalidDefinition {
            file: self.file.to_owned(),
            key: key.to_owned(),
            reason: reason.to_string(),
        }
    }
}

fn parse_column(entry: &str) -> Result<Column, String> {
    let (name, declared) = entry
        .split_once(':')
        .filter(|(name, _)| !name.trim().is_empty())
        .ok_or_else(|| format!("`{entry}` is not of the form `name:type`"))?;
    let name = name.trim();
    let pixels_type: PixelsType =
        declared.trim().parse().map_err(|error| format!("column `{name}`: {error}"))?;
    Ok(Column::new(name, pixels_type))
}

/// Splits at the commas outside parentheses, so that `decimal(10,2)` stays whole.
fn split_list(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0_usize;
    list.split(move |character| {
        match character {
            '(' => depth += 1,
            ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    })
    .map(str::trim)
    .filter(|item| !item.is_empty())
}
