//! Brings a table's columns in line with those of a batch, as far as the sink's options allow.

use arrow::datatypes::{DataType, Field, Fields, Schema};
use change_stream::{SOURCE_TYPE, column_id, position_of, same_name};

use super::NewColumns;
use super::binding::{Binding, bind};
use super::options::Options;
use crate::protocol::declarations::is_filled_in;
use crate::protocol::{Draft, Layout, SourceColumn};
use crate::schema::{
    as_stored, check_fits, fits, holding_both, map_fields, stored_name, type_name,
};
use crate::{Error, Result};

/// What a commit changes in its table's columns.
#[derive(Debug, Clone, Default)]
pub(super) struct ColumnChanges {
    pub(super) added: Vec<String>,
    /// A sentence for each other change.
    pub(super) notes: Vec<String>,
}

/// The name in data files of the column that each of a batch's columns goes into.
pub(super) type Destinations = Vec<Option<String>>;

pub(super) struct Follower<'a> {
    options: &'a Options,
    layout: &'a Layout,
    fields: &'a Fields,
    is_whole: bool,
    binding: Binding,
    draft: &'a mut Draft,
    changes: &'a mut ColumnChanges,
}

impl<'a> Follower<'a> {
    /// `draft` is of a table with `layout`, and has not been changed yet.
    pub(super) fn new(
        options: &'a Options,
        layout: &'a Layout,
        schema: &'a Schema,
        draft: &'a mut Draft,
        changes: &'a mut ColumnChanges,
    ) -> Result<Self> {
        // Shards learn of a change at different times, so the columns of one tell nothing.
        let is_alone = options.scope.is_none() && !options.is_brief;
        // A source that notes its types needs the record even to tell that it must stop.
        let has_notes = schema.fields().iter().any(|it| it.metadata().contains_key(SOURCE_TYPE));
        let is_whole =
            (options.follows() || has_notes) && is_alone && change_stream::is_whole(schema);
        let (fields, binding) =
            (schema.fields(), bind(options, layout, schema.fields(), is_whole)?);
        Ok(Self { options, layout, fields, is_whole, binding, draft, changes })
    }

    pub(super) fn follow(mut self) -> Result<Destinations> {
        let (fields, new) = (self.fields, self.new_fields()?);
        let mut destinations = vec![None; fields.len()];
        // Until columns are added or moved, the draft has them where the layout has.
        for (column, at) in self.bound() {
            destinations[at] = Some(stored_name(self.layout.field(column)).to_owned());
            self.fit_type(&[column], &fields[at])?;
        }
        self.follow_names(&new)?;
        if self.is_whole {
            self.follow_order();
        }
        for at in new {
            let place = self.place_after(&destinations[..at]);
            self.draft.add(&[], place, &fields[at].as_ref().clone().with_nullable(true))?;
            destinations[at] = Some(self.draft.stored_name(place).to_owned());
            self.changes.added.push(fields[at].name().clone());
        }
        if self.is_whole {
            self.record_source(&destinations);
        }
        Ok(destinations)
    }

    /// Each column of the table that the batch has, and where.
    fn bound(&self) -> Vec<(usize, usize)> {
        self.binding.iter().enumerate().filter_map(|(column, at)| Some((column, (*at)?))).collect()
    }

    fn known(&self, column: usize) -> Option<&'a SourceColumn> {
        self.layout.history().ok()?.of_column(stored_name(self.layout.field(column)))
    }

    /// The columns that the source has had until now and that the batch lacks.
    fn missing(&self) -> Vec<usize> {
        let has_record = self.layout.history().is_ok_and(|history| !history.source.is_empty());
        let is_missing = |&column: &usize| match self.known(column) {
            _ if self.binding[column].is_some() => false,
            Some(known) => !known.is_dropped,
            None => {
                let field = self.layout.field(column);
                let is_own = self.options.fills_in(field.name())
                    || is_filled_in(&self.layout.columns.children[column]);
                !(has_record || is_own || field.data_type().is_null())
            }
        };
        self.layout.all_columns().into_iter().filter(is_missing).collect()
    }

    /// The batch's columns that the table is to gain.
    fn new_fields(&self) -> Result<Vec<usize>> {
        // A column with no type has no value to lose.
        let is_new = |&at: &usize| {
            self.options.is_data_column(self.fields[at].name())
                && !self.binding.contains(&Some(at))
                && !self.fields[at].data_type().is_null()
        };
        let new: Vec<_> = (0..self.fields.len()).filter(is_new).collect();
        let Some(first) = new.first().map(|&at| &self.fields[at]) else { return Ok(new) };
        let has_ids = new.iter().all(|&at| column_id(&self.fields[at]).is_some());
        let may_be_renamed = |&column: &usize| {
            !(self.is_whole && has_ids && self.known(column).is_some_and(|it| it.id.is_some()))
        };
        match (self.options.new_columns(), self.missing().into_iter().find(may_be_renamed)) {
            (NewColumns::Ignore, _) => Ok(Vec::new()),
            (NewColumns::Refuse, _) => Err(Error::UnknownColumn {
                column: first.name().clone(),
                known: self.layout.column_names(),
            }),
            (NewColumns::Add, Some(old)) if self.options.follows() => Err(Error::MaybeRenamed {
                old: self.layout.field(old).name().clone(),
                new: first.name().clone(),
            }),
            (NewColumns::Add, _) => Ok(new),
        }
    }

    /// Makes the column or field at `path` hold the values of `source`.
    fn fit_type(&mut self, path: &[usize], source: &Field) -> Result<()> {
        let own = match path {
            &[column] => self.layout.field(column).data_type().clone(),
            _ => self.draft.type_at(path)?,
        };
        let child = |at: usize| [path, &[at]].concat();
        match (source.data_type(), &own) {
            (DataType::Struct(fields), DataType::Struct(own)) => {
                return self.fit_struct(path, fields, own);
            }
            (
                DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _),
                DataType::List(_),
            ) => {
                return self.fit_part(&child(0), item);
            }
            (DataType::Map(entries, _), DataType::Map(..))
                if let Some((key, value)) = map_fields(entries) =>
            {
                return self
                    .fit_type(&child(0), key)
                    .and_then(|()| self.fit_part(&child(1), value));
            }
            (given, own) if given == own || fits(given, own) => return Ok(()),
            _ => {}
        }
        let name = self.draft.columns.spell(path);
        let wider = holding_both(&own, as_stored(source)?.data_type());
        let Some(wider) = wider.filter(|_| self.options.follows()) else {
            return check_fits(source, &Field::new(name, own, true));
        };
        self.draft.widen(path, &wider)?;
        self.changes.notes.push(format!("widened `{name}` to {}", type_name(&wider)));
        Ok(())
    }

    fn fit_part(&mut self, path: &[usize], source: &Field) -> Result<()> {
        if source.is_nullable() {
            self.allow_null(path)?;
        }
        self.fit_type(path, source)
    }

    fn allow_null(&mut self, path: &[usize]) -> Result<()> {
        if self.options.follows() && !self.draft.columns.at(path).is_nullable {
            self.draft.allow_null(path)?;
            self.changes
                .notes
                .push(format!("allowed NULL in `{}`", self.draft.columns.spell(path)));
        }
        Ok(())
    }

    fn fit_struct(&mut self, path: &[usize], fields: &Fields, own: &Fields) -> Result<()> {
        let name = self.draft.columns.spell(path);
        let spell = |field: &Field| format!("{name}.{}", field.name());
        let mut missing = None;
        for (at, field) in own.iter().enumerate() {
            let path = [path, &[at]].concat();
            match position_of(fields, field.name()) {
                Some(given) => self.fit_part(&path, &fields[given])?,
                None => {
                    missing = missing.or(Some(field).filter(|it| !it.data_type().is_null()));
                    self.allow_null(&path)?;
                }
            }
        }
        let mut place = 0;
        for field in fields {
            match (self.draft.columns.at(path).child(field.name()), missing) {
                (Some(at), _) => place = at + 1,
                (None, _) if field.data_type().is_null() => {}
                (None, _) if self.options.new_columns() != NewColumns::Add => {
                    let known: Vec<_> = own.iter().map(|it| spell(it)).collect();
                    return Err(Error::UnknownColumn {
                        column: spell(field),
                        known: known.join(", "),
                    });
                }
                (None, Some(old)) => {
                    return Err(Error::MaybeRenamed { old: spell(old), new: spell(field) });
                }
                (None, None) => {
                    self.draft.add(path, place, &field.as_ref().clone().with_nullable(true))?;
                    self.changes.added.push(spell(field));
                    place += 1;
                }
            }
        }
        Ok(())
    }

    /// Renames the columns that the source has renamed, and makes way for those and the `new` ones.
    fn follow_names(&mut self, new: &[usize]) -> Result<()> {
        let mut wanted: Vec<_> = new.iter().map(|&at| self.fields[at].name()).collect();
        for (column, at) in self.bound() {
            let (name, own) = (self.fields[at].name(), self.layout.field(column));
            if same_name(name, own.name()) {
                continue;
            }
            let known = self.known(column).filter(|it| self.is_whole && it.id.is_some());
            if known
                .is_some_and(|it| it.id.as_ref() == column_id(&self.fields[at]) && it.name != *name)
            {
                self.rename(column, name)?;
                self.changes.notes.push(format!("renamed `{}` to `{name}`", own.name()));
                wanted.push(name);
            } else {
                // Another engine may have renamed it, which the next run would not know.
                self.draft
                    .history
                    .former_names
                    .insert(name.to_lowercase(), stored_name(own).to_owned());
            }
        }
        let in_the_way =
            wanted.into_iter().filter_map(|name| Some((name, self.layout.position(name)?)));
        let in_the_way: Vec<_> =
            in_the_way.filter(|(_, column)| self.binding[*column].is_none()).collect();
        for (name, column) in in_the_way {
            let numbered = (2..).map(|number| format!("{name}_dropped_{number}"));
            let mut names = [format!("{name}_dropped")].into_iter().chain(numbered);
            let is_free = |it: &String| {
                self.draft.columns.child(it).is_none() && position_of(self.fields, it).is_none()
            };
            let aside = names.find(is_free).unwrap_or_default();
            self.rename(column, &aside)?;
            self.changes
                .notes
                .push(format!("the source has a new `{name}`, so the old one is now `{aside}`"));
        }
        Ok(())
    }

    fn rename(&mut self, column: usize, name: &str) -> Result<()> {
        if self.layout.shuns_mapping() {
            let problem = format!(
                "must be renamed to `{name}` to follow the source, and this partitioned table has no \
                 column mapping; alter the table to rename it, which rewrites its files"
            );
            return Err(self.draft.refusal(&[column], problem));
        }
        self.draft.rename(&[column], name)
    }

    /// An order that the user gave the table stays until the source's changes.
    fn follow_order(&mut self) {
        let Ok(history) = self.layout.history() else { return };
        let rank = |column| {
            history.source.iter().position(|it| it.column == stored_name(self.layout.field(column)))
        };
        let slots = self.bound();
        let mut wanted = slots.clone();
        wanted.sort_by_key(|&(_, at)| at);
        if wanted == slots || wanted.iter().filter_map(|&(column, _)| rank(column)).is_sorted() {
            return;
        }
        let columns = self.draft.columns.children.clone();
        for ((slot, _), (column, _)) in slots.into_iter().zip(wanted) {
            self.draft.columns.children[slot] = columns[column].clone();
        }
        self.changes.notes.push("put the columns in the source's order".to_owned());
    }

    /// Where a new column goes that has the `earlier` ones before it in its batch.
    fn place_after(&self, earlier: &[Option<String>]) -> usize {
        let count = self.draft.columns.children.len();
        if !self.options.follows() {
            return count;
        }
        let last = earlier.iter().flatten().next_back();
        (0..count)
            .position(|at| last.is_some_and(|it| it == self.draft.stored_name(at)))
            .map_or(0, |at| at + 1)
    }

    fn record_source(&mut self, destinations: &Destinations) {
        let sent = destinations.iter().zip(self.fields).filter_map(|(column, field)| {
            let (name, id) = (field.name().clone(), column_id(field).cloned());
            let source_type = field.metadata().get(SOURCE_TYPE).cloned();
            Some(SourceColumn { column: column.clone()?, name, id, source_type, is_dropped: false })
        });
        let mut source: Vec<_> = sent.collect();
        let earlier = self.draft.history.source.iter().filter(|it| it.is_dropped);
        let still_dropped =
            earlier.filter(|it| !destinations.iter().flatten().any(|column| *column == it.column));
        source.extend(still_dropped.cloned());
        for column in self.missing() {
            let (field, known) = (self.layout.field(column), self.known(column));
            let name = known.map_or(field.name(), |it| &it.name).clone();
            self.changes.notes.push(format!(
                "the source has dropped `{name}`; the table keeps the column and its values until you drop it too"
            ));
            let (column, id) = (stored_name(field).to_owned(), known.and_then(|it| it.id.clone()));
            source.push(SourceColumn { column, name, id, source_type: None, is_dropped: true });
        }
        self.draft.history.source = source;
    }
}
