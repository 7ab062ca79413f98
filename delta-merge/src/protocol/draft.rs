//! A table's next definition in the making: its properties, and its columns as a whole.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::Field;
use change_stream::same_name;
use deltalake::kernel::MetadataValue;
use uuid::Uuid;

use super::declarations::{IDENTITY_MARK, INVARIANT, is_filled_in};
use super::{ColumnHistory, Definition, Layout, Metadata, Protocol, properties};
use crate::schema::{
    Column, FIELD_ID, Mapping, PHYSICAL_NAME, as_stored, needs_mapping, to_arrow_field,
    to_delta_field,
};
use crate::{Error, Result};

#[derive(Debug)]
pub(crate) struct Draft {
    pub(super) protocol: Protocol,
    pub(super) earlier: Arc<Layout>,
    pub(super) metadata: Metadata,
    pub(crate) columns: Column,
    pub(crate) history: ColumnHistory,
    /// Whether column mapping may be switched on where a change needs it.
    pub(super) may_map: bool,
    /// Whether readers can no longer take the table's files for its columns.
    pub(crate) outdates_files: bool,
}

impl Definition {
    /// A table of `fields` and nothing more.
    pub(crate) fn plain(fields: &[Field]) -> Result<Self> {
        let mut draft = Draft::of(&Self::blank(0)?)?;
        draft.replace_columns(fields, &[])?;
        draft.finish()
    }

    /// The same table with `added` columns and `changed` properties, unless that changes nothing.
    pub(crate) fn altered(
        &self,
        added: &[Field],
        changed: &BTreeMap<String, String>,
    ) -> Result<Option<Self>> {
        let mut draft = Draft::of(self)?;
        draft.set_properties(changed)?;
        for field in added {
            draft.add(&[], draft.columns.children.len(), field)?;
        }
        draft.finish_if_changed()
    }
}

impl Draft {
    pub(crate) fn of(table: &Definition) -> Result<Self> {
        Ok(Self {
            protocol: table.protocol.clone(),
            earlier: table.layout.clone(),
            metadata: table.layout.metadata.clone(),
            columns: table.layout.columns.clone(),
            history: table.layout.history()?.clone(),
            may_map: false,
            outdates_files: false,
        })
    }

    pub(crate) fn mapping_if_needed(self, may_map: bool) -> Self {
        Self { may_map, ..self }
    }

    pub(crate) fn stored_name(&self, column: usize) -> &str {
        self.columns.children[column].stored_name(self.is_mapped())
    }

    pub(super) fn is_mapped(&self) -> bool {
        properties::mapping(&self.metadata.configuration) != Mapping::None
    }

    pub(crate) fn set_properties(&mut self, changed: &BTreeMap<String, String>) -> Result<()> {
        let configuration = &mut self.metadata.configuration;
        let before = properties::mapping(configuration);
        configuration.extend(changed.clone());
        if properties::is_enabled(configuration, properties::ROW_TRACKING) {
            for (property, start) in properties::ROW_ID_COLUMNS {
                configuration
                    .entry(property.into())
                    .or_insert(format!("{start}{}", Uuid::new_v4()));
            }
        }
        match (before, properties::mapping(configuration)) {
            (before, after) if before == after || self.columns.children.is_empty() => Ok(()),
            (Mapping::None, Mapping::ByName) => {
                self.map_columns(true);
                Ok(())
            }
            _ => Err(Error::InvalidOption(format!(
                "`{}` of a table that exists can only go from `none` to `name`",
                properties::MAPPING_MODE
            ))),
        }
    }

    /// Records `names` in a property that lists columns.
    pub(crate) fn list_columns(&mut self, property: &str, names: &[String]) -> Result<()> {
        let stored = |name: &String| {
            let stored = self.columns.child(name).map(|at| self.stored_name(at)).unwrap_or(name);
            match stored.contains(',') {
                true => Err(Error::column(name, "cannot be recorded as a key or sequence column")),
                false => Ok(stored.to_owned()),
            }
        };
        let mut list = names.iter().map(stored).collect::<Result<Vec<_>>>()?.join(",");
        if property == properties::SEQUENCE_COLUMNS {
            list = list.to_lowercase();
        }
        self.metadata.configuration.insert(property.to_owned(), list);
        Ok(())
    }

    pub(crate) fn set_identity_mark(&mut self, column: usize, mark: i64) {
        let metadata = &mut self.columns.children[column].metadata;
        metadata.insert(IDENTITY_MARK.to_owned(), MetadataValue::Number(mark));
    }

    /// Gives the table other columns altogether, for when all its rows are replaced. A column that
    /// stays keeps its comment and its constraints, and one that the table fills in always stays.
    pub(crate) fn replace_columns(
        &mut self,
        fields: &[Field],
        partitions: &[String],
    ) -> Result<()> {
        let mut columns = Vec::new();
        for field in fields {
            let new = Column::of(&to_delta_field(field)?);
            self.admit_names(&new)?;
            columns.push(new);
        }
        for (new, field) in columns.iter_mut().zip(fields) {
            if let Some(at) = self.columns.child(&new.name) {
                *new = successor(&self.columns.children[at], new, field)?;
            }
        }
        for (at, old) in self.columns.children.iter().enumerate() {
            let is_given = columns.iter().any(|new| same_name(&new.name, &old.name));
            if !is_given && is_filled_in(old) {
                columns.insert(at.min(columns.len()), old.clone());
            }
        }
        self.columns.children = columns;
        self.metadata.partition_columns = partitions.to_vec();
        self.history.source.clear();
        self.map_columns(false);
        Ok(())
    }

    /// Switches column mapping on if a name in the `new` column needs it.
    pub(super) fn admit_names(&mut self, new: &Column) -> Result<()> {
        let names = [new].into_iter().chain(new.fields()).map(|it| &it.name);
        match names.into_iter().find(|name| needs_mapping(name)) {
            Some(name) => self.start_mapping(name, "has a name that Delta allows"),
            None => Ok(()),
        }
    }

    pub(super) fn start_mapping(&mut self, column: &str, need: &str) -> Result<()> {
        match (self.is_mapped(), self.may_map) {
            (true, _) => Ok(()),
            (false, true) => {
                self.set_properties(&[(properties::MAPPING_MODE.into(), "name".into())].into())
            }
            (false, false) => {
                let property = properties::MAPPING_MODE;
                let advice = format!("set the table property `{property}=name`");
                Err(Error::column(column, format!("{need} only with column mapping; {advice}")))
            }
        }
    }

    /// Gives ids and stored names to the fields that lack them. If mapping `is_starting`, all fields
    /// get them, and keep the names that their files have.
    pub(super) fn map_columns(&mut self, is_starting: bool) {
        if !self.is_mapped() {
            return;
        }
        let configuration = &mut self.metadata.configuration;
        let ids = self.columns.fields().into_iter().filter_map(|field| field.text(FIELD_ID));
        let ids = ids.chain(configuration.get(properties::MAX_COLUMN_ID).cloned());
        let mut last_id = ids.filter_map(|id| id.parse::<i32>().ok()).max().map_or(0, i64::from);
        self.columns.edit_fields(&mut |field| {
            if is_starting || !field.metadata.contains_key(FIELD_ID) {
                last_id += 1;
                let name = match is_starting {
                    true => field.name.clone(),
                    false => format!("col-{}", Uuid::new_v4()),
                };
                field.metadata.insert(FIELD_ID.to_owned(), MetadataValue::Number(last_id));
                field.metadata.insert(PHYSICAL_NAME.to_owned(), MetadataValue::String(name));
            }
        });
        configuration.insert(properties::MAX_COLUMN_ID.to_owned(), last_id.to_string());
    }

    /// Has `columns` of a new table stored under their own names where they can be, so that the
    /// properties which list them still hold if another engine switches mapping off.
    pub(crate) fn store_as_named(&mut self, columns: &[String]) {
        for column in &mut self.columns.children {
            if columns.iter().any(|name| same_name(name, &column.name))
                && !needs_mapping(&column.name)
            {
                let stored = column.metadata.get_mut(PHYSICAL_NAME);
                stored.into_iter().for_each(|it| *it = MetadataValue::String(column.name.clone()));
            }
        }
    }

    /// `mapped` as it would be without column mapping, under `protocol`, unless a name needs mapping.
    /// Its files must then be written anew.
    pub(crate) fn unmapped(mapped: &Definition, protocol: &Protocol) -> Result<Option<Definition>> {
        let (layout, mut draft) = (&mapped.layout, Self::of(mapped)?);
        if draft.columns.fields().iter().any(|field| needs_mapping(&field.name)) {
            return Ok(None);
        }
        draft.protocol = protocol.clone();
        draft.columns.edit_fields(&mut |field| {
            field.metadata.retain(|key, _| ![FIELD_ID, PHYSICAL_NAME].contains(&key.as_str()));
        });
        for property in [properties::MAPPING_MODE, properties::MAX_COLUMN_ID] {
            draft.metadata.configuration.remove(property);
        }
        let lists = [
            (properties::PRIMARY_KEY, layout.recorded_key()),
            (properties::SEQUENCE_COLUMNS, layout.recorded_sequence()),
        ];
        for (property, names) in lists {
            names.map(|names| draft.list_columns(property, &names)).transpose()?;
        }
        let ColumnHistory { former_names, source } = &mut draft.history;
        for stored in former_names.values_mut().chain(source.iter_mut().map(|it| &mut it.column)) {
            if let Some(at) = layout.stored_position(stored) {
                stored.clone_from(layout.field(at).name());
            }
        }
        draft.finish().map(Some)
    }

    pub(crate) fn finish_if_changed(self) -> Result<Option<Definition>> {
        let is_changed = self.columns != self.earlier.columns
            || self.metadata != self.earlier.metadata
            || self.history != *self.earlier.history()?;
        is_changed.then(|| self.finish()).transpose()
    }

    pub(crate) fn finish(mut self) -> Result<Definition> {
        for name in &mut self.metadata.partition_columns {
            if let Some(at) = self.columns.child(name) {
                name.clone_from(&self.columns.children[at].name);
            }
        }
        let stored: Vec<_> =
            (0..self.columns.children.len()).map(|at| self.stored_name(at).to_owned()).collect();
        self.history.former_names.retain(|_, column| stored.contains(column));
        self.history.source.retain(|it| stored.contains(&it.column));
        if self.history != *self.earlier.history()? {
            let history = self.history.to_property()?;
            self.metadata.configuration.insert(properties::COLUMN_HISTORY.to_owned(), history);
        }
        self.metadata.schema_string = serde_json::to_string(&self.columns.data_type()?)
            .map_err(|cause| Error::Data(cause.into()))?;
        let clustering = self.earlier.clustering.clone();
        let layout = Layout::new(self.metadata, &self.protocol, clustering, Some(&self.earlier))?;
        Definition::checked(&self.protocol, layout)
    }
}

fn successor(old: &Column, new: &Column, field: &Field) -> Result<Column> {
    let old_field = to_arrow_field(&old.to_field()?, Mapping::None)?;
    let keeps_type = as_stored(field)?.data_type() == old_field.data_type() || is_filled_in(old);
    let mut column = if keeps_type { old.clone() } else { new.clone() };
    let is_lasting = |key: &str| ["comment", INVARIANT, FIELD_ID, PHYSICAL_NAME].contains(&key);
    column.metadata.extend(old.metadata.clone().into_iter().filter(|(key, _)| is_lasting(key)));
    (column.name, column.is_nullable) = (new.name.clone(), new.is_nullable && old.is_nullable);
    Ok(column)
}
