//! Published results, in a local folder and on a real MinIO.
#![cfg(feature = "publish")]

/// Runs each named function of a `&Place` as two tests.
macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod in_a_folder {
            $(#[test]
            fn $test() {
                super::$test(&crate::place::Place::folder());
            })*
        }
        mod on_minio {
            $(#[test]
            fn $test() {
                super::$test(&crate::place::Place::minio());
            })*
        }
    };
}

#[cfg(feature = "cli")]
mod commands;
mod damage;
mod databases;
mod heap;
mod layouts;
mod memory;
mod minio;
mod names;
mod network;
mod place;
mod processes;
mod proxy;
mod records;
mod retention;
mod retries;
#[cfg(feature = "cli")]
mod roles;
#[cfg(feature = "cli")]
mod shell;
mod uploads;
