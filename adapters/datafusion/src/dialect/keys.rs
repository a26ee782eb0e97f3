//! The keys of GROUP BY and DISTINCT ON. SQL lets them repeat, or be positions, where DataFusion does not.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, OrderBy, OrderByExpr, OrderByKind, Select, SelectItem,
};

use super::names::{Names, is_star, position_in, value_of};
use super::nodes::{bare, nested};

/// As in PostgreSQL. Each doubles the number of sets.
const MOST_KEYS_OF_CUBE: usize = 12;

fn without_repeats(keys: impl IntoIterator<Item = Expr>) -> Vec<Expr> {
    keys.into_iter().fold(Vec::new(), |mut kept, key| {
        kept.extend((!kept.iter().any(|earlier| bare(earlier) == bare(&key))).then_some(key));
        kept
    })
}

/// `ROLLUP (a, b)` becomes `GROUPING SETS ((a, b), (a), ())`, and `(a, b)` two keys.
pub(super) fn list_grouping_sets(select: &mut Select) -> Result<()> {
    let GroupByExpr::Expressions(keys, _) = &mut select.group_by else { return Ok(()) };
    for key in std::mem::take(keys) {
        let sets = match key {
            Expr::Rollup(parts) => (0..=parts.len()).rev().map(|count| parts[..count].concat()).collect(),
            Expr::Cube(parts) if parts.len() > MOST_KEYS_OF_CUBE => {
                return plan_err!("CUBE takes at most {MOST_KEYS_OF_CUBE} keys");
            }
            Expr::Cube(parts) => parts.iter().fold(vec![Vec::new()], |sets, part| {
                sets.into_iter().flat_map(|set| [[&set[..], part].concat(), set]).collect()
            }),
            Expr::GroupingSets(sets) => sets,
            Expr::Tuple(none) if none.is_empty() => vec![none],
            Expr::Tuple(several) => {
                keys.extend(several);
                continue;
            }
            key => {
                keys.push(key);
                continue;
            }
        };
        keys.push(Expr::GroupingSets(sets.into_iter().map(without_repeats).collect()));
    }
    Ok(())
}

/// DataFusion would take a position for a constant in these places.
fn positional_keys<'s>(distinct: &'s mut Option<Distinct>, groups: &'s mut GroupByExpr) -> Vec<&'s mut Expr> {
    let mut keys = Vec::new();
    if let Some(Distinct::On(on)) = distinct {
        keys.extend(on);
    }
    if let GroupByExpr::Expressions(groups, _) = groups {
        for group in groups {
            if let Expr::GroupingSets(sets) = group {
                keys.extend(sets.iter_mut().flatten());
            }
        }
    }
    keys.retain(|key| position_in(key).is_some());
    keys
}

/// Whether it takes the columns of a `*` to tell what some key means.
pub(super) fn has_position_among_stars(select: &mut Select) -> bool {
    select.projection.iter().any(is_star) && !positional_keys(&mut select.distinct, &mut select.group_by).is_empty()
}

pub(super) fn resolve_positions(select: &mut Select) -> Result<()> {
    for key in positional_keys(&mut select.distinct, &mut select.group_by) {
        let items = position_in(key).and_then(|position| select.projection.get(..=position));
        match items.filter(|items| !items.iter().any(is_star)).and_then(|items| value_of(items.last()?)) {
            Some(item) => *key = nested(item.clone()),
            None => return plan_err!("the select list has no item at the position {key}"),
        }
    }
    Ok(())
}

impl Names {
    /// DataFusion wants ORDER BY to start with the keys of DISTINCT ON, in their order. SQL takes them in any, and
    /// lets ORDER BY end before they do.
    pub(super) fn align_distinct_keys(&self, select: &mut Select, order: &mut Option<OrderBy>) {
        let (Some(Distinct::On(keys)), Some(OrderBy { kind: OrderByKind::Expressions(sorts), interpolate: _ })) =
            (&mut select.distinct, order)
        else {
            return;
        };
        let (items, mut aligned) = (&select.projection, Vec::new());
        let mut waiting = without_repeats(std::mem::take(keys));
        while let Some(sort) = sorts.get(aligned.len()).filter(|_| !waiting.is_empty()) {
            let is_it = |key: &Expr| self.is_same(self.meant(key, items), self.meant(&sort.expr, items));
            match waiting.iter().position(is_it) {
                Some(at) => aligned.push(waiting.remove(at)),
                None if sorts[..aligned.len()].iter().any(|earlier| earlier.expr == sort.expr) => {
                    sorts.remove(aligned.len());
                }
                None => break,
            }
        }
        if aligned.len() == sorts.len() {
            let ascending =
                |key: &Expr| OrderByExpr { expr: key.clone(), options: Default::default(), with_fill: None };
            sorts.extend(waiting.iter().map(ascending));
        }
        *keys = [aligned, waiting].concat();
    }

    fn meant<'e>(&self, key: &'e Expr, items: &'e [SelectItem]) -> &'e Expr {
        self.position(key, items, |_, _| false).and_then(|at| value_of(items.get(at)?)).unwrap_or(key)
    }
}
