//! Aggregates that DataFusion lacks, or takes for too few types. These only let a call be planned; typing replaces them.

use std::sync::{Arc, LazyLock};

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};

use crate::typing::operators::ANY_ARGUMENTS;
use crate::values::{Class, INTERVAL, NUMERIC};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Pending {
    Average,
    Mode,
    DiscretePercentile,
}

pub(in crate::typing) fn pending_aggregates() -> [Arc<AggregateUDF>; 3] {
    [Pending::Average, Pending::Mode, Pending::DiscretePercentile].map(|pending| Arc::new(pending.into()))
}

impl AggregateUDFImpl for Pending {
    fn name(&self) -> &str {
        match self {
            Self::Average => "avg",
            Self::Mode => "mode",
            Self::DiscretePercentile => "percentile_disc",
        }
    }

    fn aliases(&self) -> &[String] {
        static OF_AVERAGE: LazyLock<[String; 1]> = LazyLock::new(|| ["mean".to_owned()]);
        if *self == Self::Average { &*OF_AVERAGE } else { &[] }
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn supports_within_group_clause(&self) -> bool {
        *self != Self::Average
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        match (self, types) {
            (Self::Average, [value]) => Ok(match Class::of(value) {
                Class::Interval => INTERVAL,
                Class::Decimal => NUMERIC,
                _ => DataType::Float64,
            }),
            (Self::Mode, [value]) | (Self::DiscretePercentile, [value, _]) => Ok(value.clone()),
            (Self::Average, _) => plan_err!("avg takes one argument"),
            (Self::Mode, _) => plan_err!("write mode() WITHIN GROUP (ORDER BY value)"),
            (Self::DiscretePercentile, _) => plan_err!("write percentile_disc(fraction) WITHIN GROUP (ORDER BY value)"),
        }
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        not_impl_err!("{} with OVER", self.name())
    }
}
