//! Definitions as SQL, which PostgreSQL takes too.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use datafusion::error::Result;
use overspill::Uniqueness;

use crate::format::{
    Check, Column, Definition, ForeignKey, Identity, IndexDefinition, IndexRole, KeyPart, Matching, OnCommit, Position,
    Reaction, Sequence, Timing, Validity, ViewDefinition,
};
use crate::session::{Stored, Tables};
use crate::statement::context::Context;
use crate::statement::stored_sql::{name_sql, sequence_literal, sequences_in};
use crate::statement::views;
use crate::table::{Store, StoredTable};
use crate::values::SqlType;

/// The statements that make a database's tables, sequences and views again. None ends in a semicolon.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct SchemaScript {
    /// Sequences, and tables with their own keys and checks. Rows that are then inserted must override the identities.
    pub before_rows: Vec<String>,
    /// Each table's name, and the names of the columns that are not generated.
    pub tables: Vec<(String, Vec<String>)>,
    /// Indexes, foreign keys, the positions of sequences, and views.
    pub after_rows: Vec<String>,
}

fn list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    Vec::from_iter(names.into_iter().map(|name| name_sql(name.as_ref()))).join(", ")
}

fn temporary(store: Store) -> &'static str {
    if store == Store::Temporary { "TEMPORARY " } else { "" }
}

fn sequence_options(Sequence { start, increment, min, max, cycles, .. }: &Sequence) -> String {
    format!(
        "START WITH {start} INCREMENT BY {increment} MINVALUE {min} MAXVALUE {max}{}",
        if *cycles { " CYCLE" } else { "" }
    )
}

/// The name and the definition of the sequence of `column`, if that is an identity. It blocks.
pub(super) fn identity_sequence(tables: &Tables, store: Store, column: &Column) -> Result<Option<(String, Stored)>> {
    let default = column.default.as_deref().filter(|_| column.identity.is_some());
    let Some(name) = default.map(sequences_in).transpose()?.and_then(|mut names| names.pop()) else { return Ok(None) };
    Ok(tables.relations.find_in(store, &name)?.map(|stored| (name, stored)))
}

fn column_sql(tables: &Tables, store: Store, column: &Column) -> Result<String> {
    let mut sql = format!("{} {}", name_sql(&column.name), column.sql_type());
    let _ = match (identity_sequence(tables, store, column)?, &column.generated, &column.default) {
        (Some((name, Stored::Sequence(_, sequence))), ..) => {
            let when = if column.identity == Some(Identity::Always) { "ALWAYS" } else { "BY DEFAULT" };
            write!(
                sql,
                " GENERATED {when} AS IDENTITY (SEQUENCE NAME {} {})",
                name_sql(&name),
                sequence_options(&sequence)
            )
        }
        (_, Some(value), _) => write!(sql, " GENERATED ALWAYS AS ({value}) STORED"),
        // PostgreSQL takes only a narrow kind of expression here without brackets.
        (.., Some(value)) if value.contains(' ') && !value.starts_with('(') => write!(sql, " DEFAULT ({value})"),
        (.., Some(value)) => write!(sql, " DEFAULT {value}"),
        _ => Ok(()),
    };
    Ok(if column.nullable { sql } else { sql + " NOT NULL" })
}

fn parts_sql(table: &Definition, index: &IndexDefinition) -> String {
    let parts = index.parts.iter().map(|part| match part {
        KeyPart::Column(_) => name_sql(table.part_name(part)),
        KeyPart::Expression { sql, data_type: _ } => format!("({sql})"),
    });
    Vec::from_iter(parts).join(", ")
}

fn nulls(index: &IndexDefinition) -> &'static str {
    if index.uniqueness == Uniqueness::UniqueNullsNotDistinct { " NULLS NOT DISTINCT" } else { "" }
}

fn check_sql(check: &Check) -> String {
    format!("CONSTRAINT {} CHECK ({})", name_sql(&check.name), check.condition)
}

fn foreign_key_sql(key: &ForeignKey) -> String {
    let (name, own, parent, named) =
        (name_sql(&key.name), list(&key.columns), name_sql(&key.parent), list(&key.parent_columns));
    let mut sql = format!("CONSTRAINT {name} FOREIGN KEY ({own}) REFERENCES {parent} ({named})");
    sql += if key.matching == Matching::Full { " MATCH FULL" } else { "" };
    for (event, reaction) in [("UPDATE", key.on_update), ("DELETE", key.on_delete)] {
        let action = match reaction {
            Reaction::NoAction => continue,
            Reaction::Restrict => "RESTRICT",
            Reaction::Cascade => "CASCADE",
            Reaction::SetNull => "SET NULL",
            Reaction::SetDefault => "SET DEFAULT",
        };
        sql.extend([" ON ", event, " ", action]);
    }
    if !key.reset_columns.is_empty() {
        sql.extend([" (", &list(&key.reset_columns), ")"]);
    }
    sql + match key.timing {
        Timing::NotDeferrable => "",
        Timing::Immediate => " DEFERRABLE",
        Timing::Deferred => " DEFERRABLE INITIALLY DEFERRED",
    }
}

/// One table's statements, in the order in which they can run.
pub(super) struct TableScript {
    pub create: String,
    pub indexes: Vec<String>,
    /// Foreign keys, and checks that are NOT VALID.
    pub constraints: Vec<String>,
}

/// In PostgreSQL no two indexes have one name, so one that is among `index_names` is left for it to choose. It blocks.
pub(super) fn table_script(
    tables: &Tables,
    table: &StoredTable,
    index_names: &mut BTreeSet<String>,
) -> Result<TableScript> {
    let (definition, name, mut indexes) = (&table.definition, name_sql(&table.name), Vec::new());
    let mut lines =
        definition.columns.iter().map(|column| column_sql(tables, table.store, column)).collect::<Result<Vec<_>>>()?;
    for index in definition.indexes.iter().filter(|index| index.role.is_declared()) {
        let (own_name, parts) =
            (index_names.insert(index.name.clone()).then(|| name_sql(&index.name) + " "), parts_sql(definition, index));
        if index.role == IndexRole::Index {
            let (unique, own_name) = (if index.is_unique() { "UNIQUE " } else { "" }, own_name.unwrap_or_default());
            let predicate = index.predicate.as_ref().map(|predicate| format!(" WHERE {predicate}")).unwrap_or_default();
            indexes.push(format!("CREATE {unique}INDEX {own_name}ON {name} ({parts}){}{predicate}", nulls(index)));
        } else {
            let own_name = own_name.map(|name| format!("CONSTRAINT {name}")).unwrap_or_default();
            lines.push(format!(
                "{own_name}{}{} ({parts})",
                if index.role.is_primary() { "PRIMARY KEY" } else { "UNIQUE" },
                nulls(index)
            ));
        }
    }
    let (valid, not_valid): (Vec<_>, Vec<_>) =
        definition.checks.iter().partition(|check| check.validity == Validity::Valid);
    lines.extend(valid.into_iter().map(check_sql));
    let later = not_valid.into_iter().map(|check| (check_sql(check), check.validity));
    let later = later.chain(definition.foreign_keys.iter().map(|key| (foreign_key_sql(key), key.validity)));
    let on_commit = match definition.on_commit {
        OnCommit::PreserveRows => "",
        OnCommit::DeleteRows => " ON COMMIT DELETE ROWS",
        OnCommit::Drop => " ON COMMIT DROP",
    };
    Ok(TableScript {
        create: format!("CREATE {}TABLE {name} (\n    {}\n){on_commit}", temporary(table.store), lines.join(",\n    ")),
        indexes,
        constraints: later
            .map(|(sql, validity)| {
                format!(
                    "ALTER TABLE {name} ADD {sql}{}",
                    if validity == Validity::NotValid { " NOT VALID" } else { "" }
                )
            })
            .collect(),
    })
}

/// The statement that makes it, and the one that ties it to its column, if it has one.
pub(super) fn sequence_script(name: &str, store: Store, sequence: &Sequence) -> (String, Option<String>) {
    let (name, data_type) = (name_sql(name), SqlType::from(sequence.data_type.clone()));
    let owner = sequence
        .owner
        .as_ref()
        .map(|owner| format!("ALTER SEQUENCE {name} OWNED BY {}.{}", name_sql(&owner.table), name_sql(&owner.column)));
    (format!("CREATE {}SEQUENCE {name} AS {data_type} {}", temporary(store), sequence_options(sequence)), owner)
}

/// It blocks.
pub(super) fn view_sql(tables: &Tables, name: &str, store: Store, view: &ViewDefinition) -> Result<String> {
    Ok(format!(
        "CREATE {}VIEW {} ({}) AS {}",
        temporary(store),
        name_sql(name),
        list(&view.columns),
        views::current_sql(tables, view)?
    ))
}

pub(crate) async fn schema_script(context: &Context<'_>) -> Result<SchemaScript> {
    let counters = context.host.sequences.counters.clone();
    let write = move |tables: &Tables| {
        let tables = &tables.only_durable();
        let (all, mut script) = (tables.relations.all_in(Store::Durable)?, SchemaScript::default());
        let mut taken = BTreeSet::from_iter(all.iter().map(|(name, _)| name.clone()));
        let (mut creates, mut constraints, mut identities, mut views) =
            (Vec::new(), Vec::new(), BTreeSet::new(), BTreeMap::new());
        for (name, stored) in &all {
            let Stored::Table(table) = stored else { continue };
            let own = table_script(tables, table, &mut taken)?;
            creates.push(own.create);
            script.after_rows.extend(own.indexes);
            constraints.extend(own.constraints);
            for column in &table.definition.columns {
                identities.extend(identity_sequence(tables, Store::Durable, column)?.map(|(name, _)| name));
            }
            let given = table.definition.columns.iter().filter(|column| column.generated.is_none());
            script.tables.push((name.clone(), given.map(|column| column.name.clone()).collect()));
        }
        script.after_rows.extend(constraints);
        for (name, stored) in &all {
            match stored {
                Stored::Sequence(store, sequence) => {
                    if !identities.contains(name) {
                        let (create, owner) = sequence_script(name, *store, sequence);
                        script.before_rows.push(create);
                        creates.extend(owner);
                    }
                    let position @ (Position::Before(value) | Position::After(value)) = counters.position(sequence)?;
                    let is_used = matches!(position, Position::After(_));
                    script.after_rows.push(format!("SELECT setval({}, {value}, {is_used})", sequence_literal(name)));
                }
                Stored::View(_, view) => views.extend([(name, view)]),
                Stored::Table(_) | Stored::Collection(_) => {}
            }
        }
        script.before_rows.extend(creates);
        let is_ready = |views: &BTreeMap<&String, _>, view: &ViewDefinition| {
            !view.sources.iter().any(|source| views.contains_key(&source.relation.current))
        };
        while let Some((&name, &view)) =
            views.iter().find(|(_, view)| is_ready(&views, view)).or(views.first_key_value())
        {
            script.after_rows.push(view_sql(tables, name, Store::Durable, view)?);
            views.remove(name);
        }
        Ok(script)
    };
    context.read(write).await
}
