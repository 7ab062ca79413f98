//! A Delta schema as a tree that can be edited.

use std::collections::HashMap;

use change_stream::same_name;
use deltalake::kernel::{ArrayType, DataType, MapType, MetadataValue, StructField, StructType};

use super::PHYSICAL_NAME;
use crate::{Error, Result};

/// A table, a column, or a part of one. An array has the child `element`, and a map `key` and
/// `value`, as in Spark's paths.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) is_nullable: bool,
    pub(crate) metadata: HashMap<String, MetadataValue>,
    pub(crate) shape: Shape,
    pub(crate) children: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Shape {
    Leaf(DataType),
    Struct,
    Array,
    Map,
}

impl Column {
    pub(crate) fn table(children: Vec<Self>) -> Self {
        let (name, metadata) = Default::default();
        Self { name, is_nullable: false, metadata, shape: Shape::Struct, children }
    }

    pub(crate) fn of(field: &StructField) -> Self {
        let metadata = field.metadata.clone();
        Self { metadata, ..Self::part(&field.name, &field.data_type, field.nullable) }
    }

    fn part(name: &str, data_type: &DataType, is_nullable: bool) -> Self {
        let (shape, children) = match data_type {
            DataType::Struct(fields) => (Shape::Struct, fields.fields().map(Self::of).collect()),
            DataType::Array(it) => {
                (Shape::Array, vec![Self::part("element", &it.element_type, it.contains_null)])
            }
            DataType::Map(it) => {
                let value = Self::part("value", &it.value_type, it.value_contains_null);
                (Shape::Map, vec![Self::part("key", &it.key_type, false), value])
            }
            leaf => (Shape::Leaf(leaf.clone()), Vec::new()),
        };
        Self { name: name.to_owned(), is_nullable, metadata: HashMap::new(), shape, children }
    }

    pub(crate) fn to_field(&self) -> Result<StructField> {
        let field = StructField::new(&self.name, self.data_type()?, self.is_nullable);
        Ok(StructField { metadata: self.metadata.clone(), ..field })
    }

    pub(crate) fn data_type(&self) -> Result<DataType> {
        Ok(match (&self.shape, &self.children[..]) {
            (Shape::Leaf(leaf), _) => leaf.clone(),
            (Shape::Array, [element]) => {
                ArrayType::new(element.data_type()?, element.is_nullable).into()
            }
            (Shape::Map, [key, value]) => {
                MapType::new(key.data_type()?, value.data_type()?, value.is_nullable).into()
            }
            (_, fields) => {
                let is_repeat = |&at: &usize| self.child(&fields[at].name) != Some(at);
                if let Some(at) = (0..fields.len()).find(is_repeat) {
                    let problem = "appears twice; Delta ignores letter case in names";
                    return Err(Error::column(&fields[at].name, problem));
                }
                let fields = fields.iter().map(Self::to_field).collect::<Result<Vec<_>>>()?;
                StructType::try_new(fields).map_err(crate::error::from_kernel)?.into()
            }
        })
    }

    pub(crate) fn text(&self, key: &str) -> Option<String> {
        self.metadata.get(key).map(MetadataValue::to_string)
    }

    /// Its name in data files.
    pub(crate) fn stored_name(&self, is_mapped: bool) -> &str {
        match self.metadata.get(PHYSICAL_NAME) {
            Some(MetadataValue::String(name)) if is_mapped => name,
            _ => &self.name,
        }
    }

    pub(crate) fn child(&self, name: &str) -> Option<usize> {
        self.children.iter().position(|child| same_name(&child.name, name))
    }

    /// The positions that lead to `path`, such as `home.city`. A name may stand in backticks, and a
    /// whole name wins over a dot in it.
    pub(crate) fn find(&self, path: &str) -> Option<Vec<usize>> {
        let named = |name: &str| self.child(name).or_else(|| self.child(unquoted(name)));
        if let Some(at) = named(path) {
            return Some(vec![at]);
        }
        path.match_indices('.').find_map(|(dot, _)| {
            let at = named(&path[..dot])?;
            Some([vec![at], self.children[at].find(&path[dot + 1..])?].concat())
        })
    }

    /// The columns on the way down `path`.
    pub(crate) fn along<'a>(&'a self, path: &[usize]) -> impl Iterator<Item = &'a Self> {
        path.iter().scan(self, |column, &at| {
            *column = &column.children[at];
            Some(*column)
        })
    }

    pub(crate) fn at(&self, path: &[usize]) -> &Self {
        self.along(path).last().unwrap_or(self)
    }

    pub(crate) fn at_mut(&mut self, path: &[usize]) -> &mut Self {
        path.iter().fold(self, |column, &at| &mut column.children[at])
    }

    /// Such as `home.city`, for a message.
    pub(crate) fn spell(&self, path: &[usize]) -> String {
        self.along(path).map(|it| it.name.as_str()).collect::<Vec<_>>().join(".")
    }

    /// Every struct field below this, parents first.
    pub(crate) fn fields(&self) -> Vec<&Self> {
        let mut fields = Vec::new();
        for child in &self.children {
            fields.extend((self.shape == Shape::Struct).then_some(child));
            fields.extend(child.fields());
        }
        fields
    }

    pub(crate) fn edit_fields(&mut self, edit: &mut impl FnMut(&mut Self)) {
        for child in &mut self.children {
            if self.shape == Shape::Struct {
                edit(child);
            }
            child.edit_fields(edit);
        }
    }
}

pub(crate) fn unquoted(name: &str) -> &str {
    name.strip_prefix('`').and_then(|it| it.strip_suffix('`')).unwrap_or(name)
}
