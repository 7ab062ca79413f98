//! What the service's replies mean.

use crate::{Column, Error, Result, TableDefinition, proto};

/// The table that a reply is about.
#[derive(Clone, Copy, Debug)]
pub(super) struct Lookup<'a> {
    pub(super) database: &'a str,
    pub(super) table: &'a str,
}

impl Lookup<'_> {
    /// Turns the failure that a header reports into an error.
    pub(super) fn check(self, header: Option<proto::ResponseHeader>) -> Result<()> {
        let header = header.unwrap_or_default();
        let (database, table) = (self.database.to_owned(), self.table.to_owned());
        Err(match header.error_code {
            0 => return Ok(()),
            proto::NO_SCHEMA => Error::SchemaNotFound { database },
            proto::NO_TABLE => Error::TableNotFound { database, table },
            proto::NO_COLUMNS => Error::NoColumns { database, table },
            proto::NO_PRIMARY_INDEX => Error::NoPrimaryKey { database, table },
            code => Error::Service { code, message: header.error_msg },
        })
    }

    pub(super) fn definition(
        self,
        columns: &[proto::Column],
        index: Option<proto::SinglePointIndex>,
    ) -> Result<TableDefinition> {
        let key = match index {
            Some(index) => key_names(columns, &index)
                .map_err(|reason| Error::InvalidDefinition { table: self.full_name(), reason })?,
            None => Vec::new(),
        };
        let columns = columns.iter().map(|column| self.column(column)).collect::<Result<_>>()?;
        TableDefinition::new(self.database, self.table, columns, key)
    }

    fn column(self, column: &proto::Column) -> Result<Column> {
        let pixels_type = column.r#type.parse().map_err(|_| Error::UnsupportedType {
            table: self.full_name(),
            column: column.name.clone(),
            declared: column.r#type.clone(),
        })?;
        Ok(Column::new(&column.name, pixels_type))
    }

    fn full_name(self) -> String {
        format!("{}.{}", self.database, self.table)
    }
}

fn key_names<'a>(
    columns: &'a [proto::Column],
    index: &proto::SinglePointIndex,
) -> Result<Vec<&'a str>, String> {
    if !index.unique {
        return Err("its primary index is not unique; create a unique one".to_owned());
    }
    let key: proto::KeyColumns = serde_json::from_str(&index.key_columns)
        .map_err(|error| format!("its key `{}` is malformed: {error}", index.key_columns))?;
    let name_of = |id: u64| match columns.iter().find(|column| column.id == id) {
        Some(column) => Ok(column.name.as_str()),
        None => Err(format!("its key names the column id {id}, which it does not have")),
    };
    key.ids.into_iter().map(name_of).collect()
}

/// Against messages that Google's protobuf runtime encoded from the upstream schema, since our
/// client and our simulator could share a mistake.
#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    const ITEM: Lookup<'static> = Lookup { database: "shop", table: "item" };

    fn recorded(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/tests/wire/{name}.bin", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    fn decoded<M: Message + Default>(name: &str) -> M {
        M::decode(recorded(name).as_slice()).unwrap()
    }

    fn columns() -> Vec<proto::Column> {
        decoded::<proto::GetColumnsResponse>("get-columns-response").columns
    }

    fn with_index(key_columns: &str, unique: bool) -> Result<TableDefinition> {
        let index = proto::SinglePointIndex {
            key_columns: key_columns.to_owned(),
            unique,
            ..Default::default()
        };
        ITEM.definition(&columns(), Some(index))
    }

    #[test]
    fn a_request_matches_the_recording() {
        let request = proto::GetTableRequest {
            header: Some(proto::RequestHeader { token: "t".into() }),
            schema_name: "shop".into(),
            table_name: "item".into(),
        };
        assert_eq!(request.encode_to_vec(), recorded("get-table-request"));
    }

    #[test]
    fn recorded_replies_give_the_definition() {
        let reply: proto::GetTableResponse = decoded("get-table-response");
        ITEM.check(reply.header).unwrap();
        assert_eq!(reply.table.unwrap().id, 41);

        let reply: proto::GetPrimaryIndexResponse = decoded("get-primary-index-response");
        let table = ITEM.definition(&columns(), reply.index).unwrap();
        let described: Vec<_> = table
            .columns()
            .iter()
            .map(|column| format!("{} {}", column.name(), column.pixels_type()))
            .collect();
        assert_eq!(
            described.join(", "),
            "id bigint, name string, price decimal(10,2), active boolean, added date, seen timestamp"
        );
        assert_eq!(table.primary_key(), ["id"]);
    }

    #[test]
    fn failures_in_the_header_are_typed() {
        let reply: proto::GetPrimaryIndexResponse = decoded("no-primary-index-response");
        assert!(matches!(ITEM.check(reply.header), Err(Error::NoPrimaryKey { .. })));

        let failure = |error_code| {
            ITEM.check(Some(proto::ResponseHeader { error_code, ..Default::default() }))
        };
        assert!(matches!(failure(10004), Err(Error::NoColumns { .. })));
        assert!(matches!(failure(7), Err(Error::Service { code: 7, .. })));
    }

    #[test]
    fn the_key_follows_column_ids_in_key_order() {
        let table = with_index(r#"{"keyColumnIds":[305,301]}"#, true).unwrap();
        assert_eq!(table.primary_key(), ["added", "id"]);
        assert_eq!(table.key_positions(), [4, 0]);
    }

    #[test]
    fn an_unusable_index_is_refused() {
        for (key, unique) in
            [(r#"{"keyColumnIds":[301]}"#, false), (r#"{"keyColumnIds":[0]}"#, true), ("301", true)]
        {
            assert!(matches!(with_index(key, unique), Err(Error::InvalidDefinition { .. })));
        }
    }

    #[test]
    fn a_vector_is_refused_by_column_name() {
        let mut columns = columns();
        columns[1].r#type = "vector(256)".into();
        let error = ITEM.definition(&columns, None).unwrap_err();
        assert!(matches!(error, Error::UnsupportedType { column, .. } if column == "name"));
    }
}
