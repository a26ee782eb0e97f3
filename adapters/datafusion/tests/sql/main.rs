//! The adapter and its command, through their public faces.

mod applications;
mod cancellation;
mod collections;
mod command;
mod connections;
mod depth;
mod differential;
mod files;
mod formats;
mod histories;
mod memory;
mod plans;
mod postgres;
mod released;
mod schedules;
mod scripts;
mod support;
mod tpch;
