//! Functions that put texts into a template or into quotes. `format` looks at NULL, which no [`super::builtin`] does.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::Typer;
use super::operators::{ANY_ARGUMENTS, invoke};
use super::typed::Typed;
use crate::values::{TEXT, format, quoted_literal, quoted_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Texts {
    Format,
    /// Quotes its text for SQL.
    Literal,
    Name,
}

impl Typer<'_> {
    pub(super) fn of_texts(&self, function: Texts, args: Vec<Typed>) -> Result<Expr> {
        let args = args.into_iter().map(|arg| Ok(self.cast(arg, &TEXT)?.expr));
        Ok(ScalarUDF::from(function).call(args.collect::<Result<_>>()?))
    }
}

impl ScalarUDFImpl for Texts {
    fn name(&self) -> &str {
        match self {
            Self::Format => "format",
            Self::Literal => "quote_literal",
            Self::Name => "quote_ident",
        }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(TEXT)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| {
            let columns = call.args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?;
            let columns = Vec::from_iter(columns.iter().map(|column| column.as_string_view()));
            let results = (0..rows).map(|row| {
                let args = columns.iter().map(|column| column.is_valid(row).then(|| column.value(row)));
                self.of(&Vec::from_iter(args))
            });
            Ok(Arc::new(results.collect::<Result<StringViewArray>>()?))
        })
    }
}

impl Texts {
    fn of(self, args: &[Option<&str>]) -> Result<Option<String>> {
        Ok(match (self, args) {
            (Self::Format, [Some(template), values @ ..]) => Some(format(template, values)?),
            _ if args.contains(&None) => None,
            (Self::Literal, [Some(text)]) => Some(quoted_literal(text)),
            (Self::Name, [Some(name)]) => Some(quoted_name(name)),
            _ => return internal_err!("{self:?} of {args:?}"),
        })
    }
}
