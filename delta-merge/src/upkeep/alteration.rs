//! Changes to a table's columns, as a caller lists them.

use arrow::datatypes::{DataType, Field};

use crate::protocol::Draft;
use crate::schema::unquoted;
use crate::sql::{NewColumn, Place, parse_new_column};
use crate::{Error, Result};

/// Steps that [`TableUpkeep::alter`](crate::TableUpkeep::alter) takes in order.
///
/// A column is named in any letter case. A nested field has a path, such as `home.city`,
/// `visits.element.day` or `prices.value.tax`.
///
/// ```
/// use delta_merge::{Alteration, parse_type};
///
/// let alteration = Alteration::new()
///     .add_sql("home.zip string after city")?
///     .rename("name", "full name")
///     .widen("id", parse_type("bigint")?)
///     .drop("fax");
/// # Ok::<(), delta_merge::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Alteration(Vec<Step>);

#[derive(Debug, Clone)]
enum Step {
    Add(NewColumn),
    Drop(String),
    Rename(String, String),
    Widen(String, DataType),
    AllowNull(String),
    Move(String, Place),
}

impl Alteration {
    /// One that changes nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    fn then(mut self, step: Step) -> Self {
        self.0.push(step);
        self
    }

    /// Adds a last column. Old rows read NULL there, so only an empty table can gain one that is NOT NULL.
    pub fn add_column(self, field: Field) -> Self {
        self.add_field("", field)
    }

    /// Adds a last field to the struct at `parent`.
    pub fn add_field(self, parent: impl Into<String>, field: Field) -> Self {
        self.then(Step::Add(NewColumn { parent: parent.into(), field, place: Place::Last }))
    }

    /// Adds a column or field that is spelt as for Spark: `path type [not null] [first | after name]`.
    pub fn add_sql(self, column: &str) -> Result<Self> {
        Ok(self.then(Step::Add(parse_new_column(column)?)))
    }

    /// Drops a column. Older versions show it for as long as the table retains them.
    pub fn drop(self, column: impl Into<String>) -> Self {
        self.then(Step::Drop(column.into()))
    }

    /// Renames a column. Unless it is nested, changes that still have its old name go on into it.
    pub fn rename(self, column: impl Into<String>, name: impl Into<String>) -> Self {
        self.then(Step::Rename(column.into(), name.into()))
    }

    /// Gives a column a type that holds all its values. Text loses its limit of length.
    pub fn widen(self, column: impl Into<String>, data_type: DataType) -> Self {
        self.then(Step::Widen(column.into(), data_type))
    }

    /// Lifts NOT NULL.
    pub fn allow_null(self, column: impl Into<String>) -> Self {
        self.then(Step::AllowNull(column.into()))
    }

    /// Puts a column before its siblings.
    pub fn move_first(self, column: impl Into<String>) -> Self {
        self.then(Step::Move(column.into(), Place::First))
    }

    /// Puts a column right after `sibling`.
    pub fn move_after(self, column: impl Into<String>, sibling: impl Into<String>) -> Self {
        self.then(Step::Move(column.into(), Place::After(sibling.into())))
    }

    pub(super) fn apply_to(&self, draft: &mut Draft, has_rows: bool) -> Result<()> {
        self.0.iter().try_for_each(|step| step.apply_to(draft, has_rows))
    }
}

impl Step {
    fn apply_to(&self, draft: &mut Draft, has_rows: bool) -> Result<()> {
        match self {
            Self::Add(NewColumn { field, .. }) if has_rows && !field.is_nullable() => Err(
                Error::column(field.name(), "cannot be NOT NULL, as the old rows have no value"),
            ),
            Self::Add(NewColumn { parent, field, place }) => {
                let parent = if parent.is_empty() { Vec::new() } else { find(draft, parent)? };
                draft.add(&parent, position(draft, &parent, place)?, field)
            }
            Self::Drop(column) => draft.drop(&find(draft, column)?),
            Self::Rename(column, name) => {
                let path = find(draft, column)?;
                let (parent, at) = (&path[..path.len() - 1], path[path.len() - 1]);
                let start = format!("{}.", draft.columns.spell(parent));
                let name = name.strip_prefix(&start).filter(|_| !parent.is_empty()).unwrap_or(name);
                match draft.columns.at(parent).child(unquoted(name)) {
                    Some(other) if other != at => {
                        Err(Error::column(name, "is in the table already"))
                    }
                    _ => draft.rename(&path, unquoted(name)),
                }
            }
            Self::Widen(column, data_type) => draft.widen(&find(draft, column)?, data_type),
            Self::AllowNull(column) => draft.allow_null(&find(draft, column)?),
            Self::Move(column, place) => {
                let path = find(draft, column)?;
                let at = position(draft, &path[..path.len() - 1], place)?;
                draft.move_to(&path, at - usize::from(at > path[path.len() - 1]))
            }
        }
    }
}

fn find(draft: &Draft, column: &str) -> Result<Vec<usize>> {
    draft.columns.find(column).ok_or_else(|| unknown(draft, &[], column))
}

fn position(draft: &Draft, parent: &[usize], place: &Place) -> Result<usize> {
    let siblings = draft.columns.at(parent);
    match place {
        Place::First => Ok(0),
        Place::After(name) => siblings
            .child(unquoted(name))
            .map(|at| at + 1)
            .ok_or_else(|| unknown(draft, parent, name)),
        Place::Last => Ok(siblings.children.len()),
    }
}

fn unknown(draft: &Draft, parent: &[usize], column: &str) -> Error {
    let known: Vec<_> =
        draft.columns.at(parent).children.iter().map(|it| it.name.as_str()).collect();
    Error::UnknownColumn { column: column.to_owned(), known: known.join(", ") }
}
