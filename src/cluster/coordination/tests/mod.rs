//! Nodes in a simulated world, whose clock, buckets and faults the tests control.

mod behaviour;
mod faults;
mod relief;
mod simulation;
mod world;
