mod behaviour;
mod faults;
mod simulation;
mod world;
