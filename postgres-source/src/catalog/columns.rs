//! A table's columns, and what their types are made of.

use change_stream::Result;

use super::Session;
use crate::rows::{Column, Kind, SqlType};
use crate::wire::Row;

/// A column that the table has or has had. Generated ones are left out, as the stream lacks them.
#[derive(Debug, Clone)]
pub(crate) struct Attribute {
    pub(crate) column: Column,
    pub(crate) is_dropped: bool,
    /// The value of the rows from before it was added, as an array of one.
    pub(crate) missing_value: Option<String>,
    /// Whether adding it may have written a value into each row.
    pub(crate) may_be_filled: bool,
    /// False while the table has its first file, so that no change of type has touched a row.
    pub(crate) may_be_rewritten: bool,
}

impl Session {
    /// The table's columns as they are now.
    pub(crate) async fn attributes(&self, table_oid: u32) -> Result<Vec<Attribute>> {
        read_attributes(&self.query(attributes_query(table_oid)).await?)
    }

    pub(crate) async fn kinds(&self, columns: &[Column]) -> Result<Vec<Kind>> {
        read_kinds(&self.query(kinds_query(columns)).await?)
    }
}

/// Those that are not dropped.
pub(crate) fn live_columns(attributes: &[Attribute]) -> Vec<Column> {
    attributes.iter().filter(|it| !it.is_dropped).map(|it| it.column.clone()).collect()
}

pub(crate) fn attributes_query(table_oid: u32) -> String {
    format!(
        "SELECT attname, attnum, atttypid, atttypmod, attisdropped,
            CASE WHEN atthasmissing THEN attmissingval::text END,
            atthasdef OR attnotnull OR EXISTS (SELECT FROM pg_type WHERE oid = atttypid AND typdefault IS NOT NULL),
            (SELECT relfilenode <> oid FROM pg_class WHERE oid = attrelid)
        FROM pg_attribute WHERE attrelid = {table_oid} AND attnum > 0 AND attgenerated = '' ORDER BY attnum"
    )
}

pub(crate) fn read_attributes(rows: &[Row]) -> Result<Vec<Attribute>> {
    let attribute = |row: &Row| {
        let sql_type = SqlType { oid: row.get(2)?, modifier: row.get(3)? };
        Ok(Attribute {
            column: Column { name: row.get(0)?, number: row.get(1)?, sql_type },
            is_dropped: row.is_true(4),
            missing_value: row.text(5).map(str::to_owned),
            may_be_filled: row.is_true(6),
            may_be_rewritten: row.is_true(7),
        })
    };
    rows.iter().map(attribute).collect()
}

/// Follows each column's type through domains, and through at most one array.
fn kinds_query(columns: &[Column]) -> String {
    let start = |(at, Column { sql_type, .. }): (usize, &Column)| {
        format!("({at}, 0, {}::oid, {}, false)", sql_type.oid, sql_type.modifier)
    };
    let starts: Vec<_> = columns.iter().enumerate().map(start).collect();
    format!(
        "WITH RECURSIVE steps (place, depth, type, modifier, is_array) AS (
            VALUES {}
            UNION ALL
            SELECT place, depth + 1, CASE typtype WHEN 'd' THEN typbasetype ELSE typelem END,
                CASE typtype WHEN 'd' THEN typtypmod ELSE modifier END, is_array OR typtype <> 'd'
            FROM steps JOIN pg_type ON oid = type
            WHERE typtype = 'd' OR NOT is_array AND typinput = 'array_in'::regproc AND typdelim = ','
        )
        SELECT DISTINCT ON (place) type, modifier, is_array FROM steps ORDER BY place, depth DESC",
        starts.join(", ")
    )
}

fn read_kinds(rows: &[Row]) -> Result<Vec<Kind>> {
    let kind = |row: &Row| {
        let base = Kind::of(SqlType { oid: row.get(0)?, modifier: row.get(1)? });
        Ok(if row.is_true(2) { Kind::List(Box::new(base)) } else { base })
    };
    rows.iter().map(kind).collect()
}
