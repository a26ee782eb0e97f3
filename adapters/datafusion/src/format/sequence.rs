//! A sequence's definition, and how far it has got. These are stored formats.
//!
//! ```text
//! position = value:i64le  is_used:u8
//! ```

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::plan_err;
use datafusion::error::Result;
use serde::{Deserialize, Serialize};

use super::json::{is_default, type_name};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Sequence {
    #[serde(rename = "type", with = "type_name")]
    pub data_type: DataType,
    pub start: i64,
    pub increment: i64,
    pub min: i64,
    pub max: i64,
    pub cycles: bool,
    /// Names its position, which is kept outside all transactions. A restart takes a new one, and so rolls back.
    pub counter: CounterId,
    /// The value that this counter gives first.
    pub first: i64,
    /// The column that it is dropped with.
    #[serde(default, skip_serializing_if = "is_default")]
    pub owner: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub table: String,
    pub column: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct CounterId(u64);

impl CounterId {
    pub fn random() -> Self {
        Self(RandomState::new().hash_one(SystemTime::now()))
    }

    pub fn to_key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Position {
    /// This value is the next.
    Before(i64),
    /// This value was the last.
    After(i64),
}

impl Position {
    pub fn to_bytes(self) -> Vec<u8> {
        let (Self::Before(value) | Self::After(value)) = self;
        [&value.to_le_bytes()[..], &[u8::from(matches!(self, Self::After(_)))]].concat()
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        match bytes.split_first_chunk()? {
            (value, [0]) => Some(Self::Before(i64::from_le_bytes(*value))),
            (value, [1]) => Some(Self::After(i64::from_le_bytes(*value))),
            _ => None,
        }
    }
}

impl Sequence {
    pub fn check(&self) -> Result<()> {
        let (min, max) = (self.min, self.max);
        match [self.start, self.first].into_iter().find(|value| !(min..=max).contains(value)) {
            _ if self.increment == 0 => plan_err!("a sequence's INCREMENT must not be zero"),
            _ if min >= max => plan_err!("a sequence's MINVALUE, {min}, must be below its MAXVALUE, {max}"),
            Some(value) => plan_err!("a sequence from {min} to {max} cannot start at {value}"),
            None => Ok(()),
        }
    }

    pub fn restart_at(&mut self, first: i64) {
        (self.counter, self.first) = (CounterId::random(), first);
    }

    /// The value that follows `position`, unless the sequence has run out.
    pub fn next(&self, position: Position) -> Option<i64> {
        let next = match position {
            Position::Before(value) => Some(value),
            Position::After(value) => value.checked_add(self.increment),
        };
        let again = if self.increment > 0 { self.min } else { self.max };
        next.filter(|next| (self.min..=self.max).contains(next)).or(self.cycles.then_some(again))
    }

    /// At most `wanted` values from `first` on, without passing the end. Gives their number and the last.
    pub fn stretch(&self, first: i64, wanted: u64) -> (u64, i64) {
        let end = if self.increment > 0 { self.max } else { self.min };
        let steps = (end.abs_diff(first) / self.increment.unsigned_abs()).min(wanted - 1);
        (steps + 1, (i128::from(first) + i128::from(steps) * i128::from(self.increment)) as i64)
    }
}
