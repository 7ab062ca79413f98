//! Arrow's columns in Hive's words. They are for those who browse the metastore: engines take the
//! schema from the table's log.

use arrow::datatypes::{DataType, Field, Schema};

/// The default of `hive.metastore.max.typename.length`.
const MAX_TYPE_BYTES: usize = 2000;

/// In lower case, as the metastore stores it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) hive_type: String,
}

/// A type that Hive cannot spell is listed as `binary`.
pub(crate) fn columns_of(schema: &Schema) -> Vec<Column> {
    let column = |field: &Field| {
        let spelt = hive_type(field.data_type()).filter(|it| it.len() <= MAX_TYPE_BYTES);
        Column { name: field.name().to_lowercase(), hive_type: spelt.unwrap_or("binary".into()) }
    };
    schema.fields().iter().map(|field| column(field)).collect()
}

fn hive_type(data_type: &DataType) -> Option<String> {
    use DataType::*;
    Some(match data_type {
        Boolean => "boolean".into(),
        Int8 => "tinyint".into(),
        Int16 => "smallint".into(),
        Int32 => "int".into(),
        Int64 => "bigint".into(),
        Float32 => "float".into(),
        Float64 => "double".into(),
        Decimal128(precision, scale) => format!("decimal({precision},{scale})"),
        Utf8 | LargeUtf8 | Utf8View => "string".into(),
        Binary | LargeBinary | BinaryView => "binary".into(),
        Date32 => "date".into(),
        Timestamp(..) => "timestamp".into(),
        List(item) | LargeList(item) => format!("array<{}>", hive_type(item.data_type())?),
        Map(entries, _) => {
            let Struct(parts) = entries.data_type() else { return None };
            let parts: Option<Vec<_>> = parts.iter().map(|it| hive_type(it.data_type())).collect();
            format!("map<{}>", parts?.join(","))
        }
        Struct(fields) if !fields.is_empty() => {
            let fields: Option<Vec<_>> = fields.iter().map(|field| nested_field(field)).collect();
            format!("struct<{}>", fields?.join(","))
        }
        _ => return None,
    })
}

/// Hive has no way to quote a name within a type, and engines fail on an entry that they cannot parse.
fn nested_field(field: &Field) -> Option<String> {
    let name = field.name().to_lowercase();
    let is_plain = name.starts_with(|it: char| !it.is_ascii_digit())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    Some(format!("{name}:{}", hive_type(field.data_type()).filter(|_| is_plain)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_types_are_spelt_unless_a_name_would_break_them() {
        let home = |name| {
            Field::new_struct("Home", vec![Field::new(name, DataType::Utf8View, true)], true)
        };
        let (key, value) = (
            Field::new("k", DataType::Int16, false),
            Field::new("v", DataType::Decimal128(9, 2), true),
        );
        let schema = Schema::new(vec![
            Field::new_list("Homes", home("City"), true),
            Field::new_map("prices", "entries", key, value, false, true),
            home("post code"),
            home(&"x".repeat(2000)),
        ]);
        let spelt =
            columns_of(&schema).into_iter().map(|it| format!("{} {}", it.name, it.hive_type));
        let expected = [
            "homes array<struct<city:string>>",
            "prices map<smallint,decimal(9,2)>",
            "home binary",
            "home binary",
        ];
        assert_eq!(Vec::from_iter(spelt), expected);
    }
}
