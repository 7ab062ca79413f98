//! Changes to single columns and fields, each refused where it would lose values or break the table.

use arrow::datatypes::{DataType, Field};
use change_stream::same_name;
use deltalake::kernel::MetadataValue;
use serde_json::json;

use super::declarations::{GENERATION, Identity, constraints};
use super::{Draft, properties};
use crate::schema::{
    Column, DECLARED_TYPE, Mapping, Shape, spells_alike, to_arrow_field, to_delta_field, type_name,
    widens, widens_in_place,
};
use crate::sql::mentions;
use crate::{Error, Result};

const TYPE_CHANGES: &str = "delta.typeChanges";

/// A path is the positions that lead from the table to a column, or to a part of one.
impl Draft {
    /// Puts `field` at position `at` of the struct at `parent`. Old rows read NULL there.
    pub(crate) fn add(&mut self, parent: &[usize], at: usize, field: &Field) -> Result<()> {
        let new = Column::of(&to_delta_field(field)?);
        if self.struct_at(parent)?.child(&new.name).is_some() {
            return Err(Error::column(&new.name, "is in the table already"));
        }
        self.admit_names(&new)?;
        self.columns.at_mut(parent).children.insert(at, new);
        self.map_columns(false);
        Ok(())
    }

    pub(crate) fn drop(&mut self, path: &[usize]) -> Result<()> {
        let (parent, at) = self.place_of(path)?;
        self.check_is_unused(path, true, "dropped")?;
        let stored = self.stored_path(path);
        let is_listed = |property| {
            let list = self.metadata.configuration.get(property).map_or("", String::as_str);
            parent.is_empty() && list.split(',').any(|name| same_name(name.trim(), &stored[0]))
        };
        let obstacle = match () {
            () if is_listed(properties::PRIMARY_KEY) => Some("is in the key"),
            () if is_listed(properties::SEQUENCE_COLUMNS) => Some("is a sequence column"),
            () if self.partition_at(path).is_some() => Some("is a partition column"),
            () if self.earlier.clustering.iter().any(|it| it.starts_with(&stored)) => {
                Some("is a clustering column")
            }
            () => (self.columns.at(parent).children.len() == 1).then_some("has no sibling"),
        };
        if let Some(obstacle) = obstacle {
            return Err(self.refusal(path, format!("{obstacle}, so it cannot be dropped")));
        }
        self.start_mapping(&self.columns.spell(path), "can be dropped")?;
        self.columns.at_mut(parent).children.remove(at);
        self.respell_statistics_columns();
        Ok(())
    }

    /// It may leave two columns with one name, for the next rename to resolve.
    pub(crate) fn rename(&mut self, path: &[usize], name: &str) -> Result<()> {
        let (parent, at) = self.place_of(path)?;
        if name.is_empty() {
            return Err(self.refusal(path, "cannot be given an empty name"));
        }
        self.check_is_unused(path, true, "renamed")?;
        self.start_mapping(&self.columns.spell(path), "can be renamed")?;
        if let Some(partition) = self.partition_at(path) {
            name.clone_into(&mut self.metadata.partition_columns[partition]);
        }
        let former = std::mem::replace(&mut self.columns.at_mut(path).name, name.to_owned());
        if parent.is_empty() {
            let stored = self.stored_name(at).to_owned();
            self.history.former_names.insert(former.to_lowercase(), stored);
        }
        self.respell_statistics_columns();
        Ok(())
    }

    /// `at` counts its siblings without it.
    pub(crate) fn move_to(&mut self, path: &[usize], at: usize) -> Result<()> {
        let (parent, from) = self.place_of(path)?;
        let siblings = &mut self.columns.at_mut(parent).children;
        let column = siblings.remove(from);
        siblings.insert(at, column);
        Ok(())
    }

    pub(crate) fn allow_null(&mut self, path: &[usize]) -> Result<()> {
        if let [parent @ .., 0] = path
            && self.columns.at(parent).shape == Shape::Map
        {
            return Err(self.refusal(path, "is the key of a map, so it cannot be NULL"));
        }
        self.columns.at_mut(path).is_nullable = true;
        Ok(())
    }

    /// The type that the column at `path` is handled as.
    pub(crate) fn type_at(&self, path: &[usize]) -> Result<DataType> {
        Ok(to_arrow_field(&self.columns.at(path).to_field()?, Mapping::None)?.data_type().clone())
    }

    pub(crate) fn widen(&mut self, path: &[usize], to: &DataType) -> Result<()> {
        let wider = Field::new(&self.columns.at(path).name, to.clone(), true);
        self.widen_like(path, &Column::of(&to_delta_field(&wider)?))
    }

    fn widen_like(&mut self, path: &[usize], wider: &Column) -> Result<()> {
        let column = self.columns.at(path);
        let names =
            |it: &Column| it.children.iter().map(|it| it.name.to_lowercase()).collect::<Vec<_>>();
        if !wider.children.is_empty()
            && column.shape == wider.shape
            && names(column) == names(wider)
        {
            let mut children = wider.children.iter().enumerate();
            return children
                .try_for_each(|(at, child)| self.widen_like(&[path, &[at]].concat(), child));
        }
        let from = self.type_at(path)?;
        let to = to_arrow_field(&wider.to_field()?, Mapping::None)?.data_type().clone();
        let (from_name, to_name) = (type_name(&from), type_name(&to));
        if !widens(&from, &to) {
            let problem = format!("is {from_name}, and {to_name} cannot hold all its values");
            return Err(self.refusal(path, problem));
        }
        if from == to {
            self.columns.at_mut(path).metadata.remove(DECLARED_TYPE);
            return Ok(());
        }
        self.check_declares_no_lengths(path)?;
        self.check_is_unused(path, false, "widened")?;
        if Identity::of(column)?.is_some() {
            return Err(self.refusal(path, "is an identity column, so it must stay long"));
        }
        let is_partition = self.partition_at(path).is_some();
        if is_partition && !spells_alike(&from, &to) {
            let problem = format!("is a partition column, whose values {to_name} spells otherwise");
            return Err(self.refusal(path, problem));
        }
        let has_feature = self.protocol.supports("typeWidening")
            && properties::is_enabled(&self.metadata.configuration, properties::TYPE_WIDENING);
        if has_feature && widens_in_place(&from, &to) {
            self.note_type_change(path, &from_name, &to_name);
        } else {
            // Files that others wrote may hold a partition column too.
            self.outdates_files = true;
        }
        self.columns.at_mut(path).shape = wider.shape.clone();
        Ok(())
    }

    /// Arrays and maps have no metadata, so it goes on the nearest struct field.
    fn note_type_change(&mut self, path: &[usize], from: &str, to: &str) {
        let is_field = |&len: &usize| self.columns.at(&path[..len - 1]).shape == Shape::Struct;
        let (field, within) = path.split_at((1..=path.len()).rfind(is_field).unwrap_or(1));
        let field = self.columns.at_mut(field);
        let mut change = json!({"fromType": from, "toType": to});
        if !within.is_empty() {
            change["fieldPath"] = field.spell(within).into();
        }
        let earlier = field.text(TYPE_CHANGES).and_then(|text| serde_json::from_str(&text).ok());
        let mut changes: Vec<serde_json::Value> = earlier.unwrap_or_default();
        changes.push(change);
        field.metadata.insert(TYPE_CHANGES.to_owned(), MetadataValue::Other(changes.into()));
    }

    /// The struct that has the field at `path`, and the field's position there.
    fn place_of<'a>(&self, path: &'a [usize]) -> Result<(&'a [usize], usize)> {
        let (&at, parent) = path.split_last().ok_or_else(|| self.refusal(path, "is the table"))?;
        self.struct_at(parent)?;
        Ok((parent, at))
    }

    fn struct_at(&self, path: &[usize]) -> Result<&Column> {
        self.check_declares_no_lengths(path)?;
        let column = Some(self.columns.at(path)).filter(|it| it.shape == Shape::Struct);
        column.ok_or_else(|| self.refusal(path, "is no struct, so it has no fields to change"))
    }

    /// Spark takes such a column's type from a text that spells all of it.
    fn check_declares_no_lengths(&self, path: &[usize]) -> Result<()> {
        let mut nested = self.columns.along(path).filter(|it| !it.children.is_empty());
        match nested.any(|it| it.metadata.contains_key(DECLARED_TYPE)) {
            true => Err(self.refusal(&path[..1], "holds CHAR or VARCHAR; alter it with Spark")),
            false => Ok(()),
        }
    }

    fn check_is_unused(&self, path: &[usize], by_constraints: bool, action: &str) -> Result<()> {
        let generated = self.columns.children.iter().filter_map(|column| {
            Some((format!("the generated column `{}`", column.name), column.text(GENERATION)?))
        });
        let constraints = constraints(&self.metadata.configuration, &self.columns)?.into_iter();
        let constraints =
            constraints.filter(|_| by_constraints).map(|it| (it.title, it.expression));
        let is_user = |(_, expression): &(String, String)| {
            self.columns.along(path).all(|column| mentions(expression, &column.name))
        };
        match generated.chain(constraints).find(is_user) {
            Some((user, _)) => {
                Err(self.refusal(path, format!("is used by {user}, so it cannot be {action}")))
            }
            None => Ok(()),
        }
    }

    fn partition_at(&self, path: &[usize]) -> Option<usize> {
        let name = Some(&self.columns.at(path).name).filter(|_| path.len() == 1)?;
        self.metadata.partition_columns.iter().position(|it| same_name(it, name))
    }

    fn stored_path(&self, path: &[usize]) -> Vec<String> {
        self.columns.along(path).map(|it| it.stored_name(self.is_mapped()).to_owned()).collect()
    }

    /// Spark refuses a table whose property names a column that it lacks.
    fn respell_statistics_columns(&mut self) {
        let Some(paths) = &self.earlier.statistics_paths else { return };
        let spell = |path: &Vec<String>| {
            let (mut column, mut names) = (&self.columns, Vec::new());
            for stored in path {
                column = column.children.iter().find(|it| it.stored_name(true) == stored)?;
                names.push(format!("`{}`", column.name.replace('`', "``")));
            }
            Some(names.join("."))
        };
        let list = paths.iter().filter_map(spell).collect::<Vec<_>>().join(",");
        let configuration = &mut self.metadata.configuration;
        match list.is_empty() {
            true => configuration.remove(properties::STATISTICS_COLUMNS),
            false => configuration.insert(properties::STATISTICS_COLUMNS.to_owned(), list),
        };
    }

    pub(crate) fn refusal(&self, path: &[usize], problem: impl Into<String>) -> Error {
        Error::column(self.columns.spell(path), problem)
    }
}
