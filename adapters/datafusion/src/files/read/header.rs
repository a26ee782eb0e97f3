//! What COPY ... FROM makes of a file's header.

use datafusion::arrow::datatypes::Fields;
use datafusion::common::plan_err;
use datafusion::error::Result;
use overspill::command::names::loose;

use crate::files::options::Options;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Header {
    Unstated,
    Absent,
    Present,
    /// It must name the columns.
    Matching,
}

impl Header {
    pub fn take(options: &mut Options) -> Result<Self> {
        let is_matching = options.take_if("header", |value| value.eq_ignore_ascii_case("match"));
        Ok(match (options.flag("header")?, options.flag("has_header")?) {
            (None, None) if is_matching => Self::Matching,
            (None, None) => Self::Unstated,
            (Some(flag), None) | (None, Some(flag)) if !is_matching => {
                if flag {
                    Self::Present
                } else {
                    Self::Absent
                }
            }
            _ => return plan_err!("header and has_header are one option"),
        })
    }
}

/// The field that each of `names` stands for: the one so spelled, or else the only one alike but for case, spaces and
/// underscores. The error is the first name that has none to itself.
pub(crate) fn places_by_name<N: AsRef<str>>(fields: &Fields, names: impl Iterator<Item = N>) -> Result<Vec<usize>, N> {
    let (loose_names, mut places) = (Vec::from_iter(fields.iter().map(|field| loose(field.name()))), Vec::new());
    for name in names {
        let wanted = loose(name.as_ref());
        let mut alike = (0..fields.len()).filter(|place| loose_names[*place] == wanted);
        let place = fields
            .find(name.as_ref())
            .map(|(place, _)| place)
            .or_else(|| alike.next().filter(|_| alike.next().is_none()));
        places.push(place.filter(|place| !places.contains(place)).ok_or(name)?);
    }
    Ok(places)
}
