//! The `overspill` command, run as a user runs it.

mod bad_rows;
mod damage;
mod encryption;
mod forms;
mod frozen;
mod keyspaces;
mod loading;
mod maintenance;
mod output;
#[cfg(target_os = "linux")]
mod processes;
mod queries;
mod races;
mod ranges;
mod replacing;
mod shell;
mod types;
mod upgrade;
mod wrapped;
