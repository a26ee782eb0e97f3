use super::*;

fn assign(strategy: &dyn Strategy, workers: usize, partitions: &[Partition], before: &[usize]) -> Vec<usize> {
    let names: Vec<WorkerId> = (0..workers).map(|n| format!("worker-{n}").into()).collect();
    let current: Vec<_> = (0..partitions.len()).map(|p| before.get(p).copied().filter(|&w| w < workers)).collect();
    let owners = strategy.assign(&names, partitions, &current);
    assert!(owners.len() == partitions.len() && owners.iter().all(|&owner| owner < workers));
    owners
}

fn numbered(count: usize) -> Vec<Partition> {
    (0..count).map(|n| Partition::new(format!("p{n}"))).collect()
}

fn spread(workers: usize, partitions: &[Partition], owners: &[usize]) -> u64 {
    let mut loads = vec![0; workers];
    owners.iter().zip(partitions).for_each(|(&owner, partition)| loads[owner] += partition.weight());
    loads.iter().max().unwrap() - loads.iter().min().unwrap()
}

fn moved(before: &[usize], after: &[usize]) -> usize {
    before.iter().zip(after).filter(|(a, b)| a != b).count()
}

#[test]
fn sticky_is_even_and_moves_only_the_surplus() {
    for count in [0, 1, 7, 256, 1000] {
        let partitions = numbered(count);
        let mut owners = assign(&Sticky, 1, &partitions, &[]);
        for workers in 2..40 {
            let grown = assign(&Sticky, workers, &partitions, &owners);
            assert!(spread(workers, &partitions, &grown) <= 1);
            assert_eq!(moved(&owners, &grown), count / workers);
            let shrunk = assign(&Sticky, workers - 1, &partitions, &grown);
            assert_eq!(moved(&grown, &shrunk), grown.iter().filter(|&&owner| owner == workers - 1).count());
            owners = grown;
        }
    }
}

#[test]
fn from_five_to_six_workers_most_partitions_stay() {
    let partitions = numbered(256);
    let kept = |strategy: &dyn Strategy| {
        let before = assign(strategy, 5, &partitions, &[]);
        100 * (256 - moved(&before, &assign(strategy, 6, &partitions, &before))) / 256
    };
    assert!(kept(&Sticky) > 80 && kept(&Weighted) > 80 && kept(&ConsistentHash::default()) > 75);
    assert!(kept(&RoundRobin) < 25);
    assert_eq!(spread(6, &partitions, &assign(&RoundRobin, 6, &partitions, &[])), 1);
}

#[test]
fn the_ring_moves_partitions_only_to_a_new_worker() {
    let (ring, partitions) = (ConsistentHash::default(), numbered(4096));
    let (before, after) = (assign(&ring, 5, &partitions, &[]), assign(&ring, 6, &partitions, &[]));
    assert!(before.iter().zip(&after).all(|(a, b)| a == b || *b == 5));
    assert!(spread(6, &partitions, &after) < 4096 / 6 / 2);
}

#[test]
fn weighted_loads_differ_by_little_more_than_one_partition() {
    let mut random = fastrand::Rng::with_seed(1);
    let partitions: Vec<_> = numbered(300).into_iter().map(|p| p.with_weight(random.u64(1..=100))).collect();
    let mut owners = Vec::new();
    for workers in [3, 4, 9, 5, 2] {
        owners = assign(&Weighted, workers, &partitions, &owners);
        assert!(spread(workers, &partitions, &owners) <= 200);
    }
    let huge: Vec<_> = numbered(4).into_iter().map(|p| p.with_weight(u64::MAX)).collect();
    assert_eq!(assign(&Weighted, 2, &huge, &[]), [0, 1, 0, 1]);
}

#[test]
fn weighted_gives_a_new_worker_its_share_among_many() {
    let partitions = numbered(4096);
    let before = assign(&Weighted, 199, &partitions, &[]);
    let after = assign(&Weighted, 200, &partitions, &before);
    assert_eq!((spread(200, &partitions, &after), moved(&before, &after)), (1, 20));
}
