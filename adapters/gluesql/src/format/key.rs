//! Index keys whose bytes sort as GlueSQL sorts the values, with NULL last.
//!
//! ```text
//! key     = tag:u8  body
//! integer = (80 + n):u8  n bytes, big-endian      or, below zero,      (7f - n):u8  n bytes of two's complement
//! ```
//!
//! A key is one value, and Overspill terminates it, so text needs no escaping. Integers of all widths share a tag, and
//! so do floats.

use std::net::IpAddr;

use chrono::{Datelike, NaiveTime, Timelike};
use gluesql_core::data::{Interval, Key};

#[repr(u8)]
enum Tag {
    Bool = 1,
    Integer,
    Float,
    Decimal,
    Text,
    Bytes,
    Date,
    Timestamp,
    Time,
    Microseconds,
    Months,
    Uuid,
    Ipv4,
    Ipv6,
    Null = 0xff,
}

const MOST_DECIMAL_PLACES: u32 = 28;

pub(crate) fn encode(key: &Key) -> Vec<u8> {
    match key {
        Key::Bool(value) => start(Tag::Bool).bytes(&[u8::from(*value)]),
        Key::I8(value) => start(Tag::Integer).signed(*value),
        Key::I16(value) => start(Tag::Integer).signed(*value),
        Key::I32(value) => start(Tag::Integer).signed(*value),
        Key::I64(value) => start(Tag::Integer).signed(*value),
        Key::I128(value) => start(Tag::Integer).signed(*value),
        Key::U8(value) => start(Tag::Integer).unsigned(*value),
        Key::U16(value) => start(Tag::Integer).unsigned(*value),
        Key::U32(value) => start(Tag::Integer).unsigned(*value),
        Key::U64(value) => start(Tag::Integer).unsigned(*value),
        Key::U128(value) => start(Tag::Integer).unsigned(*value),
        Key::F32(value) => start(Tag::Float).float(value.0.into()),
        Key::F64(value) => start(Tag::Float).float(value.0),
        Key::Decimal(value) => {
            let (digits, one) = (value.mantissa(), 10_i128.pow(value.scale()));
            let fraction = digits.rem_euclid(one) * 10_i128.pow(MOST_DECIMAL_PLACES - value.scale());
            start(Tag::Decimal).signed(digits.div_euclid(one)).signed(fraction)
        }
        Key::Str(value) => start(Tag::Text).bytes(value.as_bytes()),
        Key::Bytea(value) => start(Tag::Bytes).bytes(value),
        Key::Date(value) => start(Tag::Date).signed(value.num_days_from_ce()),
        Key::Timestamp(value) => start(Tag::Timestamp).signed(value.num_days_from_ce()).time(value.time()),
        Key::Time(value) => start(Tag::Time).time(*value),
        Key::Interval(Interval::Microsecond(value)) => start(Tag::Microseconds).signed(*value),
        Key::Interval(Interval::Month(value)) => start(Tag::Months).signed(*value),
        Key::Uuid(value) => start(Tag::Uuid).bytes(&value.to_be_bytes()),
        Key::Inet(IpAddr::V4(value)) => start(Tag::Ipv4).bytes(&value.octets()),
        Key::Inet(IpAddr::V6(value)) => start(Tag::Ipv6).bytes(&value.octets()),
        Key::None => start(Tag::Null),
    }
    .0
}

struct Writer(Vec<u8>);

fn start(tag: Tag) -> Writer {
    Writer(Vec::with_capacity(24)).bytes(&[tag as u8])
}

impl Writer {
    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn unsigned(self, value: impl Into<u128>) -> Self {
        let value = value.into();
        let skipped = value.leading_zeros() as u8 / 8;
        self.bytes(&[0x80 + (16 - skipped)]).bytes(&value.to_be_bytes()[skipped.into()..])
    }

    fn signed(self, value: impl Into<i128>) -> Self {
        let value = value.into();
        if value >= 0 {
            return self.unsigned(value.unsigned_abs());
        }
        let skipped = value.leading_ones() as u8 / 8;
        self.bytes(&[0x7f - (16 - skipped)]).bytes(&value.to_be_bytes()[skipped.into()..])
    }

    /// Both zeros are one key, and so are all NaNs, which sort last.
    fn float(self, value: f64) -> Self {
        let bits = value.abs().to_bits();
        let ordered = match value {
            _ if value.is_nan() => u64::MAX,
            _ if value < 0.0 => !bits & (u64::MAX >> 1),
            _ => bits | 1 << 63,
        };
        self.bytes(&ordered.to_be_bytes())
    }

    fn time(self, time: NaiveTime) -> Self {
        self.unsigned(time.num_seconds_from_midnight()).unsigned(time.nanosecond())
    }
}
