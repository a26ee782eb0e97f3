//! Ways to share partitions among workers.
//!
//! When C joins A and B, who have six partitions between them:
//!
//! ```text
//! before        A A A B B B
//! Sticky        A A C B B C      two move
//! RoundRobin    A B C A B C      four move
//! ```

#[cfg(test)]
mod tests;

use std::cmp::Reverse;

use siphasher::sip::SipHasher13;

use super::{Partition, WorkerId};

/// Decides who owns each partition. Only the leader calls it, and it should return quickly.
pub trait Strategy: Send + Sync {
    /// For each partition, the index of its worker. `workers` is never empty, both lists are sorted, and `current`
    /// has each partition's present owner, if that is still among the workers.
    fn assign(&self, workers: &[WorkerId], partitions: &[Partition], current: &[Option<usize>]) -> Vec<usize>;
}

/// The default: counts within 1 of each other, moving as few partitions as that allows. Weights are ignored.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sticky;

impl Strategy for Sticky {
    fn assign(&self, workers: &[WorkerId], partitions: &[Partition], current: &[Option<usize>]) -> Vec<usize> {
        let mut counts = vec![0_usize; workers.len()];
        current.iter().flatten().for_each(|&worker| counts[worker] += 1);
        // The odd places go to those who have most, so that they give up least.
        let mut fullest_first: Vec<usize> = (0..workers.len()).collect();
        fullest_first.sort_by_key(|&worker| Reverse(counts[worker]));
        let mut room = vec![partitions.len() / workers.len(); workers.len()];
        fullest_first[..partitions.len() % workers.len()].iter().for_each(|&worker| room[worker] += 1);

        let mut keep = |owner: &Option<usize>| owner.filter(|&worker| room[worker] > 0).inspect(|&w| room[w] -= 1);
        let kept: Vec<Option<usize>> = current.iter().map(&mut keep).collect();
        let mut places = room.iter().enumerate().flat_map(|(worker, &room)| std::iter::repeat_n(worker, room));
        kept.into_iter().filter_map(|owner| owner.or_else(|| places.next())).collect()
    }
}

/// Balances the sum of weights. A partition stays while its worker is within an even share; the rest go, heaviest
/// first, to whoever has least.
#[derive(Clone, Copy, Debug, Default)]
pub struct Weighted;

impl Strategy for Weighted {
    fn assign(&self, workers: &[WorkerId], partitions: &[Partition], current: &[Option<usize>]) -> Vec<usize> {
        let weight = |partition: usize| u128::from(partitions[partition].weight().max(1));
        // Rounded down, or many workers that each keep a little too much would leave a new one nothing.
        let share = (0..partitions.len()).map(weight).sum::<u128>() / workers.len() as u128;
        let mut homeless: Vec<usize> = (0..partitions.len()).collect();
        homeless.sort_by_key(|&partition| Reverse(weight(partition)));

        let mut loads = vec![0; workers.len()];
        let mut owners = vec![0; partitions.len()];
        homeless.retain(|&partition| match current[partition] {
            Some(worker) if loads[worker] == 0 || loads[worker] + weight(partition) <= share => {
                loads[worker] += weight(partition);
                owners[partition] = worker;
                false
            }
            _ => true,
        });
        for partition in homeless {
            let stays = |worker| current[partition] == Some(worker);
            let lightest = (0..workers.len()).min_by_key(|&worker| (loads[worker], !stays(worker))).unwrap_or(0);
            loads[lightest] += weight(partition);
            owners[partition] = lightest;
        }
        owners
    }
}

/// Deals partitions out in turn. Even, but a change of workers moves most of them.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundRobin;

impl Strategy for RoundRobin {
    fn assign(&self, workers: &[WorkerId], partitions: &[Partition], _: &[Option<usize>]) -> Vec<usize> {
        (0..workers.len()).cycle().take(partitions.len()).collect()
    }
}

/// A hash ring. The result depends on the names alone, never on history, and is only roughly even.
#[derive(Clone, Copy, Debug)]
pub struct ConsistentHash {
    virtual_nodes: u16,
}

impl ConsistentHash {
    /// A ring on which each worker has this many points (at least 1). The default is 150.
    pub fn new(virtual_nodes: u16) -> Self {
        Self { virtual_nodes: virtual_nodes.max(1) }
    }
}

impl Default for ConsistentHash {
    fn default() -> Self {
        Self::new(150)
    }
}

impl Strategy for ConsistentHash {
    fn assign(&self, workers: &[WorkerId], partitions: &[Partition], _: &[Option<usize>]) -> Vec<usize> {
        let point = |name: &str, node: u16| SipHasher13::new_with_keys(node.into(), 0).hash(name.as_bytes());
        let mut ring = Vec::new();
        for (index, worker) in workers.iter().enumerate() {
            ring.extend((1..=self.virtual_nodes).map(|node| (point(worker.as_str(), node), index)));
        }
        ring.sort_unstable();
        let owner = |at: u64| ring[ring.partition_point(|&(point, _)| point < at) % ring.len()].1;
        partitions.iter().map(|partition| owner(point(partition.id(), 0))).collect()
    }
}
