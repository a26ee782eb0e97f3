//! `overspill-sql`, run as a process in a temporary folder.

mod csv_files;
mod input;
mod output;
mod run;
