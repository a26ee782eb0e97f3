//! `exchange FOLDER ROUND` checks the rounds before that one, writes it, and checks again.
//!
//! `.ci/released` builds it as an example of both releases, and lets them take turns on one folder of published results
//! and shards.

#[allow(dead_code)]
#[path = "../cluster/server.rs"]
mod server;
#[allow(dead_code)]
mod stores;

use std::path::Path;

use stores::{results, shards};

fn main() {
    let [_, folder, round] = &Vec::from_iter(std::env::args())[..] else { panic!("give a folder and a round") };
    let (folder, round): (_, u32) = (Path::new(folder), round.parse().unwrap());
    let check = |round| [results::check, shards::check].map(|check| check(folder, round));
    round.checked_sub(1).map(check);
    for write in [results::write, shards::write] {
        write(folder, round);
    }
    check(round);
}
