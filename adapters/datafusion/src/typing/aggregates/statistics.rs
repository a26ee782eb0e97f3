//! Variances, covariances and regressions, by the method of Youngs and Cramer, which PostgreSQL uses too.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::fold::Fold;

/// Takes `y` and then `x`, or one value for both.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Statistic(usize);

/// The count, the sums of `x` and `y`, and the sums of the products of their distances from their means.
struct Moments {
    n: f64,
    x: f64,
    y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

type Formula = fn(Moments) -> Option<f64>;

/// Under DataFusion's names.
const FORMULAS: [(&str, Formula); 15] = [
    ("var", |m| (m.n > 1.0).then(|| m.xx / (m.n - 1.0))),
    ("var_pop", |m| Some(m.xx / m.n)),
    ("stddev", |m| (m.n > 1.0).then(|| (m.xx / (m.n - 1.0)).sqrt())),
    ("stddev_pop", |m| Some((m.xx / m.n).sqrt())),
    ("covar_samp", |m| (m.n > 1.0).then(|| m.xy / (m.n - 1.0))),
    ("covar_pop", |m| Some(m.xy / m.n)),
    ("corr", |m| (m.xx != 0.0 && m.yy != 0.0).then(|| m.xy / (m.xx * m.yy).sqrt())),
    ("regr_avgx", |m| Some(m.x / m.n)),
    ("regr_avgy", |m| Some(m.y / m.n)),
    ("regr_sxx", |m| Some(m.xx)),
    ("regr_syy", |m| Some(m.yy)),
    ("regr_sxy", |m| Some(m.xy)),
    ("regr_slope", |m| (m.xx != 0.0).then(|| m.xy / m.xx)),
    ("regr_intercept", |m| (m.xx != 0.0).then(|| (m.y - m.x * m.xy / m.xx) / m.n)),
    ("regr_r2", |m| (m.xx != 0.0).then(|| if m.yy == 0.0 { 1.0 } else { m.xy * m.xy / (m.xx * m.yy) })),
];

impl Statistic {
    pub fn named(name: &str) -> Option<Self> {
        FORMULAS.iter().position(|(known, _)| *known == name).map(Self)
    }
}

impl From<[f64; 6]> for Moments {
    fn from([n, x, y, xx, yy, xy]: [f64; 6]) -> Self {
        Self { n, x, y, xx, yy, xy }
    }
}

impl Fold<6> for Statistic {
    type Number = Float64Type;

    fn name(&self) -> &str {
        FORMULAS[self.0].0
    }

    fn result_type(self) -> DataType {
        DataType::Float64
    }

    fn states(values: &[ArrayRef]) -> impl Iterator<Item = Option<[f64; 6]>> {
        let [ys, xs] = [0, values.len() - 1].map(|at| values[at].as_primitive::<Float64Type>());
        xs.iter().zip(ys).map(|(x, y)| {
            let (x, y) = (x?, y?);
            let [xx, yy] = [x, y].map(|value| if value.is_finite() { 0.0 } else { f64::NAN });
            Some([1.0, x, y, xx, yy, xx + yy])
        })
    }

    fn merged(one: [f64; 6], other: [f64; 6]) -> Result<[f64; 6]> {
        let Moments { n, x, y, xx, yy, xy } = std::array::from_fn(|at| one[at] + other[at]).into();
        let (old, new) = (Moments::from(one), Moments::from(other));
        let (dx, dy, scale) = (new.x * n - x * new.n, new.y * n - y * new.n, 1.0 / (n * old.n * new.n));
        let all = [n, x, y, xx + dx * dx * scale, yy + dy * dy * scale, xy + dx * dy * scale];
        match !xy.is_nan() && all.iter().any(|sum| !sum.is_finite()) {
            true => exec_err!("a variance is out of range for DOUBLE PRECISION"),
            false => Ok(all),
        }
    }

    fn results(self, states: &[[f64; 6]]) -> Result<ArrayRef> {
        let results = states.iter().map(|state| FORMULAS[self.0].1((*state).into()).filter(|_| state[0] > 0.0));
        // Arrow would sort a NaN with a sign first.
        Ok(Arc::new(Float64Array::from_iter(results.map(|x| x.map(|x| if x.is_nan() { f64::NAN } else { x })))))
    }
}
