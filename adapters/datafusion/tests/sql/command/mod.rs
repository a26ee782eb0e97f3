//! `overspill-sql`, run as a process in a temporary folder.

mod csv_files;
mod databases;
mod dumps;
mod input;
#[cfg(target_os = "linux")]
mod memory;
mod output;
mod run;
#[cfg(unix)]
mod terminal;
