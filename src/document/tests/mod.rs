//! Tests of values and their two byte forms, and the generators that they share.

mod conversion;
mod dictionary;
mod keys;
mod rows;
mod typed_keys;

use fastrand::Rng;

use super::{Document, Integer, Value};

fn document(json: &str) -> Document {
    serde_json::from_str(json).unwrap()
}

/// A document of `levels` levels: itself, then arrays and objects in turn.
fn nested(levels: usize) -> Document {
    let wrap =
        |value, level| if level % 2 == 0 { Value::Array(vec![value]) } else { Document::new().with("a", value).into() };
    Document::new().with("a", (1..levels).fold(Value::Null, wrap))
}

/// Few enough distinct values that equal and neighbouring ones meet often.
fn random_value(rng: &mut Rng, levels: u32) -> Value {
    let near_power = |rng: &mut Rng| ((1 << rng.u32(..66)) + rng.i128(-2..=2)) * if rng.bool() { 1 } else { -1 };
    match rng.u32(..if levels == 0 { 10 } else { 12 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i32(-3..70).into(),
        3 => Integer::new(near_power(rng)).into(),
        4 => (near_power(rng) as f64).into(),
        5 => (f64::from(rng.i32(-12..12)) / 4.0).into(),
        6 => f64::from_bits(rng.u64(..)).into(),
        7 => rng.choice([-0.0, f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 5e-324, -5e-324]).into(),
        8 => random_text(rng).repeat(if rng.u8(..8) == 0 { 16 } else { 1 }).into(),
        9 => (0..rng.u32(..3)).filter_map(|_| rng.choice([0_u8, 1, 2, 3, 255])).collect::<Vec<_>>().into(),
        10 => Value::Array((0..rng.u32(..3)).map(|_| random_value(rng, levels - 1)).collect()),
        _ => random_document(rng, levels - 1).into(),
    }
}

fn random_text(rng: &mut Rng) -> String {
    (0..rng.u32(..3)).filter_map(|_| rng.choice(['\0', '\u{1}', '\u{2}', '\u{3}', 'a', '.', '\\', 'é'])).collect()
}

fn random_document(rng: &mut Rng, levels: u32) -> Document {
    (0..rng.u32(..4)).map(|_| (random_text(rng), random_value(rng, levels))).collect()
}
