use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::*;

type Clusters = BTreeMap<ClusterName, Layout>;

fn workers(count: u32) -> BTreeMap<WorkerName, Availability> {
    (0..count)
        .map(|n| (format!("w{n}").into(), Availability::Open))
        .collect()
}

/// Clusters whose sizes follow Zipf's law.
fn clusters(count: u32, instances: u32) -> Clusters {
    let shares: Vec<u32> = (1..=count).map(|rank| 100_000 / rank).collect();
    let total: u32 = shares.iter().sum();
    let layout = |(n, share): (usize, &u32)| {
        let mut layout = Layout::default();
        for instance in 0..instances * share / total {
            layout.instances[Slot::of("Jaeger", "apps", &format!("{n}-{instance}"))] += 1;
        }
        (format!("c{n}").into(), layout)
    };
    shares.iter().enumerate().map(layout).collect()
}

fn placed(workers: &BTreeMap<WorkerName, Availability>, clusters: &Clusters) -> Clusters {
    let mut clusters = clusters.clone();
    place(workers, &mut clusters);
    clusters
}

fn slots(clusters: &Clusters) -> impl Iterator<Item = (Option<&str>, u32)> {
    let all = clusters
        .values()
        .flat_map(|layout| layout.owners.values().zip(layout.instances.values()));
    all.map(|(owner, instances)| (owner.as_ref().map(WorkerName::as_str), *instances))
}

fn load(clusters: &Clusters, worker: &str) -> u32 {
    slots(clusters)
        .filter(|(owner, _)| *owner == Some(worker))
        .map(|(_, instances)| instances)
        .sum()
}

/// The old and the new owner of each slot that moved.
fn moves<'a>(before: &'a Clusters, after: &'a Clusters) -> Vec<(Option<&'a str>, Option<&'a str>)> {
    slots(before)
        .zip(slots(after))
        .map(|((old, _), (new, _))| (old, new))
        .filter(|(old, new)| old != new)
        .collect()
}

#[test]
fn loads_stay_within_their_bounds_and_small_clusters_stay_whole() {
    for (cluster_count, instances, worker_count) in [(1, 3000, 8), (200, 10_000, 10)] {
        let workers = workers(worker_count);
        let clusters = placed(&workers, &clusters(cluster_count, instances));
        let mean = slots(&clusters)
            .map(|(_, instances)| instances)
            .sum::<u32>()
            / worker_count;
        for worker in workers.keys() {
            let percent = load(&clusters, worker.as_str()) * 100 / mean;
            assert!(
                (75..=125).contains(&percent),
                "{worker} has {percent}% of the mean"
            );
        }
        let pairs: usize = clusters
            .values()
            .map(|layout| layout.owners.values().collect::<BTreeSet<_>>().len())
            .sum();
        assert!(
            pairs <= (cluster_count + cluster_count / 4 + worker_count) as usize,
            "{pairs} pairs"
        );
    }
}

#[test]
fn a_joining_worker_takes_about_its_share() {
    let before = placed(&workers(10), &clusters(200, 10_000));
    let after = placed(&workers(11), &before);
    assert!(
        (750..1050).contains(&load(&after, "w10")),
        "{}",
        load(&after, "w10")
    );
    assert!(
        moves(&before, &after)
            .iter()
            .all(|(_, to)| *to == Some("w10"))
    );
}

#[test]
fn a_leaving_worker_moves_only_its_own_slots() {
    let before = placed(&workers(10), &clusters(200, 10_000));
    let after = placed(&workers(9), &before);
    assert_eq!(load(&after, "w9"), 0);
    assert!(
        moves(&before, &after)
            .iter()
            .all(|(from, to)| *from == Some("w9") && to.is_some())
    );
}

#[test]
fn one_instance_moves_no_slot() {
    let mut before = placed(&workers(3), &clusters(3, 0));
    before.values_mut().next().unwrap().instances[Slot::of("Jaeger", "apps", "first")] = 1;
    assert_eq!(moves(&before, &placed(&workers(3), &before)), []);
}

#[test]
fn a_worker_that_is_away_neither_gives_nor_takes() {
    let before = placed(&workers(2), &clusters(4, 400));
    let mut workers = workers(4);
    workers.insert("w0".into(), Availability::Away);
    workers.insert("w3".into(), Availability::Away);
    let after = placed(&workers, &before);
    assert!(load(&after, "w2") > 0);
    assert!(
        moves(&before, &after)
            .iter()
            .all(|moved| *moved == (Some("w1"), Some("w2")))
    );
}

#[test]
fn a_frozen_cluster_keeps_its_owners_but_replaces_lost_ones() {
    let mut before = placed(&workers(2), &clusters(1, 400));
    before.get_mut("c0").unwrap().frozen = true;
    assert_eq!(placed(&workers(5), &before), before);
    assert_eq!(load(&placed(&workers(1), &before), "w0"), 400);
}

#[test]
fn an_excluded_worker_keeps_a_cluster_only_if_nobody_else_can_take_it() {
    let mut clusters = placed(&workers(2), &clusters(1, 400));
    clusters.get_mut("c0").unwrap().excluded = ["w0".into()].into();
    assert_eq!(load(&placed(&workers(2), &clusters), "w0"), 0);
    assert_eq!(load(&placed(&workers(1), &clusters), "w0"), 400);
}

#[test]
fn from_any_start_every_slot_gets_an_owner_and_placing_again_moves_nothing() {
    for seed in 0..100 {
        let mut rng = StdRng::seed_from_u64(seed);
        let workers = workers(rng.random_range(1..7));
        let mut start = clusters(rng.random_range(1..6), rng.random_range(0..300));
        for layout in start.values_mut() {
            layout.owners =
                PerSlot::from_fn(|_| Some(format!("w{}", rng.random_range(0..8)).into()));
        }
        let first = placed(&workers, &start);
        assert!(
            slots(&first).all(|(owner, _)| owner.is_some_and(|owner| workers.contains_key(owner))),
            "seed {seed}"
        );
        assert_eq!(moves(&first, &placed(&workers, &first)), [], "seed {seed}");
    }
}

#[test]
fn a_small_cluster_lands_whole_although_a_large_one_fills_the_workers() {
    for small in ["a", "b", "d", "e", "f"] {
        let mut fleet = clusters(1, 45);
        fleet.insert(small.into(), clusters(1, 2).into_values().next().unwrap());
        let fleet = placed(&workers(3), &fleet);
        let owners: BTreeSet<_> = fleet[small].owners.values().collect();
        assert_eq!(owners.len(), 1, "{small}");
    }
}
