//! `LIKE` in CREATE TABLE.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::GeneratedAs;

use super::draft::Draft;
use super::keys::Key;
use super::script::identity_sequence;
use crate::format::{Check, Column, Identity, Validity};
use crate::session::Stored;
use crate::statement::context::Context;
use crate::statement::parse::{Like, LikePart, SequenceOption};
use crate::statement::stored_sql::parse_expr;

impl Draft {
    /// Gives `table`, which has no columns yet, those of another. Foreign keys are never copied.
    pub async fn copy_columns(&mut self, context: &Context<'_>, table: &str, like: &Like) -> Result<()> {
        let (original, includes) = (context.target(&like.table).await?, |part| like.included.contains(&part));
        for (at, column) in original.definition.columns.iter().enumerate() {
            self.table(table)?.columns.push(Column {
                nullable: column.nullable,
                generated: column.generated.clone().filter(|_| includes(LikePart::Generated)),
                ..Column::new(column.name.clone(), column.sql_type())
            });
            let (store, owned) = (original.store, column.clone());
            match (context.read(move |tables| identity_sequence(tables, store, &owned)).await?, &column.default) {
                (Some((_, Stored::Sequence(_, sequence))), _) if includes(LikePart::Identity) => {
                    let options = vec![
                        SequenceOption::Start(sequence.start),
                        SequenceOption::Increment(sequence.increment),
                        SequenceOption::Min(Some(sequence.min)),
                        SequenceOption::Max(Some(sequence.max)),
                        SequenceOption::Cycle(sequence.cycles),
                    ];
                    let is_always = column.identity == Some(Identity::Always);
                    let kind = if is_always { GeneratedAs::Always } else { GeneratedAs::ByDefault };
                    self.add_identity(context, table, at, kind, options)?;
                }
                (None, Some(default)) if includes(LikePart::Defaults) => {
                    self.set_default(context, table, at, &parse_expr(default)?)?;
                }
                _ => {}
            }
        }
        if includes(LikePart::Constraints) {
            let checks = original.definition.checks.iter().cloned();
            self.table(table)?.checks.extend(checks.map(|check| Check { validity: Validity::Valid, ..check }));
        }
        let declared = original.definition.indexes.iter().filter(|index| index.role.is_declared());
        for index in declared.filter(|_| includes(LikePart::Indexes)) {
            self.add_key(context, table, Key::like(&original.definition, index)?)?;
        }
        Ok(())
    }
}
