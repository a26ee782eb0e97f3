//! Dropping things, with what depends on them.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::DropBehavior;

use super::draft::Draft;
use crate::format::{ForeignKey, KeyPart, Relation};
use crate::statement::stored_sql::{columns_in, sequences_in};

/// What becomes of the views, foreign keys and so on that need what is dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Dependents {
    Refuse,
    Drop,
}

impl From<Option<DropBehavior>> for Dependents {
    fn from(behavior: Option<DropBehavior>) -> Self {
        match behavior {
            Some(DropBehavior::Cascade) => Self::Drop,
            Some(DropBehavior::Restrict) | None => Self::Refuse,
        }
    }
}

impl Dependents {
    fn allow(self, dependent: &str, name: &str, on: &str) -> Result<()> {
        match self {
            Self::Drop => Ok(()),
            Self::Refuse => plan_err!("the {dependent} {name:?} depends on {on:?}; drop it first, or use CASCADE"),
        }
    }
}

pub(super) fn reads(sql: &str, column: &str) -> bool {
    columns_in(sql).is_ok_and(|columns| columns.iter().any(|read| read == column))
}

impl Draft {
    /// What is dropped together may depend on one another.
    pub fn drop_relations(&mut self, mut names: Vec<String>, dependents: Dependents) -> Result<()> {
        while !names.is_empty() {
            let owned = self
                .sequences()
                .filter(|(_, sequence)| sequence.owner.as_ref().is_some_and(|owner| names.contains(&owner.table)));
            let owned = Vec::from_iter(owned.map(|(name, _)| name.clone()));
            names.extend(owned);
            names.iter().for_each(|name| self.remove(name));
            let mut views = Vec::new();
            for name in &names {
                self.drop_foreign_keys(name, dependents, |_, key| key.parent == *name)?;
                for column in self.tables().flat_map(|(_, table)| &mut table.columns) {
                    if column
                        .default
                        .as_deref()
                        .is_some_and(|sql| sequences_in(sql).is_ok_and(|used| used.contains(name)))
                    {
                        dependents.allow("default of", &column.name, name)?;
                        column.default = None;
                    }
                }
                for (view, _) in self.views().filter(|(_, view)| view.source(name).is_some()) {
                    dependents.allow("view", view, name)?;
                    views.push(view.clone());
                }
            }
            names = views;
        }
        Ok(())
    }

    /// Those that `need` what is called `on`.
    fn drop_foreign_keys(
        &mut self,
        on: &str,
        dependents: Dependents,
        need: impl Fn(&str, &ForeignKey) -> bool,
    ) -> Result<()> {
        for (name, table) in self.tables() {
            for key in table.foreign_keys.extract_if(.., |key| need(name, key)) {
                dependents.allow("foreign key", &key.name, on)?;
            }
        }
        Ok(())
    }

    /// After `table` has lost what is called `lost`, with some of its unique indexes.
    fn drop_unsupported_foreign_keys(&mut self, table: &str, lost: &str, dependents: Dependents) -> Result<()> {
        let parent = self.table(table)?.clone();
        let is_key = |columns: Vec<usize>| {
            parent.indexes.iter().any(|index| index.role.is_declared() && index.is_key_of(&columns))
        };
        self.drop_foreign_keys(lost, dependents, |_, key| {
            key.parent == table && !parent.positions(&key.parent_columns).is_some_and(is_key)
        })
    }

    pub fn drop_index(&mut self, table: &str, index: &str, dependents: Dependents) -> Result<()> {
        self.table(table)?.indexes.retain(|known| known.name != index);
        self.drop_unsupported_foreign_keys(table, index, dependents)
    }

    /// The table's own indexes and constraints on the column go with it. No row is written.
    pub fn drop_column(&mut self, table_name: &str, column: &str, dependents: Dependents) -> Result<()> {
        let generated = self
            .table(table_name)?
            .columns
            .iter()
            .filter(|other| other.generated.as_deref().is_some_and(|sql| reads(sql, column)));
        for name in Vec::from_iter(generated.map(|other| other.name.clone())) {
            dependents.allow("generated column", &name, column)?;
            self.drop_column(table_name, &name, dependents)?;
        }
        let (at, table) = (self.column(table_name, column)?, self.table(table_name)?);
        if table.columns.len() == 1 {
            return plan_err!("a table needs a column, and {column:?} is the last of {table_name:?}");
        }
        let is_of_it = |part: &KeyPart| match part {
            KeyPart::Column(position) => *position == at,
            KeyPart::Expression { sql, data_type: _ } => reads(sql, column),
        };
        table.indexes.retain(|index| {
            !index.parts.iter().any(is_of_it) && !index.predicate.as_deref().is_some_and(|sql| reads(sql, column))
        });
        table.checks.retain(|check| !reads(&check.condition, column));
        table.foreign_keys.retain(|key| !key.columns.iter().any(|own| own == column));
        let place = table.cell_places().nth(at);
        table.dropped_cells.extend(place);
        table.columns.remove(at);
        for part in table.indexes.iter_mut().flat_map(|index| &mut index.parts) {
            if let KeyPart::Column(position) = part {
                *position -= usize::from(*position > at);
            }
        }
        self.drop_unsupported_foreign_keys(table_name, column, dependents)?;

        let mut gone = Vec::new();
        for (name, entry) in &self.entries {
            match &entry.relation {
                Relation::View(view) if view.uses_column(table_name, column) => {
                    dependents.allow("view", name, column)?
                }
                Relation::Sequence(sequence)
                    if sequence
                        .owner
                        .as_ref()
                        .is_some_and(|owner| owner.table == table_name && owner.column == column) => {}
                _ => continue,
            }
            gone.push(name.clone());
        }
        self.drop_relations(gone, dependents)
    }
}
