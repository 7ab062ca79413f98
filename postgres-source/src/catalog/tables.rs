//! The tables of a database, and whether each can be mirrored.

use change_stream::{Result, TableName};

use super::Session;
use crate::error::malformed;
use crate::rows::items_of;
use crate::wire::{Row, identifier, literal};

#[derive(Debug, Clone)]
pub(crate) struct Table {
    pub(crate) oid: u32,
    pub(crate) name: TableName,
    pub(crate) is_partitioned: bool,
    pub(crate) is_logged: bool,
    pub(crate) key_names: Vec<String>,
    pub(crate) key_numbers: Vec<i16>,
    /// An id of its place in the publication, which differs if it leaves and joins again.
    pub(crate) membership: Option<u32>,
    is_readable: bool,
    has_identity: bool,
    is_filtered: bool,
    hides_rows: bool,
}

impl Table {
    pub(crate) fn quoted(&self) -> String {
        format!("{}.{}", identifier(&self.name.schema), identifier(&self.name.table))
    }

    /// For a query of its own rows. Tables that inherit from it are mirrored on their own.
    pub(crate) fn own_rows(&self) -> String {
        if self.is_partitioned { self.quoted() } else { format!("ONLY {}", self.quoted()) }
    }

    /// Why `user` cannot mirror it, with the cure.
    pub(crate) fn refusal(&self, user: &str) -> Option<String> {
        let (name, table, user) = (&self.name, self.quoted(), identifier(user));
        Some(match () {
            () if !self.is_logged => {
                format!("`{name}` is unlogged; run: ALTER TABLE {table} SET LOGGED;")
            }
            () if self.key_names.is_empty() => format!(
                "`{name}` has no key, or one that is deferrable or generated; run: ALTER TABLE {table} ADD PRIMARY KEY (…);"
            ),
            () if !self.has_identity => format!(
                "`{name}` has no usable replica identity or is partly unlogged; run, for each partition too: ALTER TABLE {table} REPLICA IDENTITY DEFAULT, SET LOGGED;"
            ),
            () if !self.is_readable => format!(
                "`{name}` may not be read; run: GRANT USAGE ON SCHEMA {} TO {user}; GRANT SELECT ON {table} TO {user};",
                identifier(&name.schema)
            ),
            () if self.is_filtered => {
                format!("the publication filters the rows or columns of `{name}`; publish it whole")
            }
            () if self.hides_rows => {
                format!("`{name}` has row security; run: ALTER ROLE {user} BYPASSRLS;")
            }
            () => return None,
        })
    }

    fn read(row: &Row) -> Result<Self> {
        let list =
            |column| items_of(row.text(column).unwrap_or("{}")).into_iter().flatten().flatten();
        let numbers = list(6).map(|it| it.parse().map_err(|_| malformed("key")));
        Ok(Self {
            oid: row.get(0)?,
            name: TableName { schema: row.get(1)?, table: row.get(2)? },
            is_partitioned: row.is_true(3),
            is_logged: row.is_true(4),
            key_names: list(5).map(String::from).collect(),
            key_numbers: numbers.collect::<Result<_>>()?,
            membership: row.get(7).ok(),
            is_readable: row.is_true(8),
            has_identity: row.is_true(9),
            is_filtered: row.is_true(10),
            hides_rows: row.is_true(11),
        })
    }
}

/// All tables that users have made, by name. Partitions count as their table.
pub(crate) async fn list_tables(session: &Session, publication: &str) -> Result<Vec<Table>> {
    let publication = literal(publication);
    let sql = format!(
        "SELECT c.oid, n.nspname, c.relname, c.relkind = 'p', c.relpersistence = 'p', k.names, k.numbers,
            CASE WHEN (n.nspname, c.relname) IN
                (SELECT schemaname, tablename FROM pg_publication_tables WHERE pubname = {publication})
            THEN coalesce(r.oid, p.oid) END,
            has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'),
            NOT EXISTS (
                SELECT FROM (SELECT c.oid UNION SELECT relid::oid FROM pg_partition_tree(c.oid)) parts (oid)
                JOIN pg_class part USING (oid)
                WHERE part.relreplident = 'n' OR part.relpersistence <> 'p'
                    OR part.relreplident = 'i' AND c.relreplident <> 'i' OR part.relreplident = 'f'
                    AND EXISTS (SELECT FROM pg_attribute WHERE attrelid = part.oid AND attgenerated <> '')),
            coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') IS NOT NULL,
            row_security_active(c.oid)
        FROM pg_class c
        JOIN pg_namespace n ON n.oid = c.relnamespace
        LEFT JOIN pg_publication p ON p.pubname = {publication}
        LEFT JOIN pg_publication_rel r ON r.prpubid = p.oid AND r.prrelid = c.oid
        LEFT JOIN LATERAL (
            SELECT array_agg(a.attname::text ORDER BY place) AS names, array_agg(a.attnum ORDER BY place) AS numbers
            FROM pg_index i, unnest(i.indkey::int2[]) WITH ORDINALITY part (number, place), pg_attribute a
            WHERE i.indrelid = c.oid AND i.indimmediate AND i.indisvalid AND place <= i.indnkeyatts
                AND CASE c.relreplident WHEN 'i' THEN i.indisreplident ELSE i.indisprimary END
                AND a.attrelid = c.oid AND a.attnum = number
            HAVING bool_and(a.attgenerated = '')
        ) k ON true
        WHERE c.relkind IN ('r', 'p') AND NOT c.relispartition AND c.relpersistence <> 't'
            AND n.nspname NOT IN ('pg_catalog', 'information_schema')
            AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
        ORDER BY 2, 3"
    );
    session.query(sql).await?.iter().map(Table::read).collect()
}
