//! The shape of the crate. `.ci/api` compares its public items with `listing.txt`.

mod cycles;
mod layers;
mod source;
mod threads;
