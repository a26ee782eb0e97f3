mod behaviour;
mod faults;
mod relief;
mod simulation;
mod world;
