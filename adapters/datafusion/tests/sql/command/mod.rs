//! `overspill-sql`, run as a process in a temporary folder.

mod csv_files;
mod databases;
mod dumps;
mod input;
mod output;
mod run;
#[cfg(unix)]
mod terminal;
