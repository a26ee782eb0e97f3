//! The shape of the crate. `.ci/api` compares its public items with `listing.txt`.

mod layers;
mod threads;
