//! Nothing is lost when workers crash, join and leave, under either group protocol.

use std::sync::Arc;

use evictd::kafka::{Access, Member, Signal};
use serde_json::json;

use crate::support::{Cache, Kafka, PATIENCE, Shop, Worker, eventually, shop, unique, wait_until};

fn kip_848() -> Shop {
    let mut shop = Shop::open();
    shop.evictd.set("kafka.properties", json!({ "group.protocol": "consumer" }));
    shop
}

#[track_caller]
fn wait_shared(workers: &[&Worker]) {
    eventually("the workers share the partitions", || {
        let shares: Vec<f64> = workers.iter().map(|worker| worker.metric("evictd_assigned_partitions")).collect();
        let even = shares.iter().sum::<f64>() == 3.0 && !shares.contains(&0.0);
        even.then_some(()).ok_or(format!("{shares:?}"))
    });
}

/// Waits until the worker has handled more records, so that the next fault finds it busy.
#[track_caller]
fn wait_busy(worker: &Worker) {
    worker.wait_metric("evictd_records_total", worker.metric("evictd_records_total") + 20.0);
}

fn crash_with_deletes_unsent(shop: Shop) {
    let worker = shop.evictd.worker();
    shop.round_trip(0..30);
    shop.fill(30..300);
    shop.cache.run("CLIENT PAUSE 600000 WRITE");
    shop.publish(30..300);
    worker.wait_stalled();

    worker.kill();
    shop.cache.run("CLIENT KILL TYPE normal");
    shop.cache.run("CLIENT UNPAUSE");
    shop.cache.assert_cached(&shop::keys(30..300));
    assert_eq!(shop.committed(), 30);

    let _successor = shop.evictd.worker();
    shop.wait_settled(0..300);
}

#[test]
fn kill_9_with_deletes_unsent() {
    crash_with_deletes_unsent(Shop::open());
}

#[test]
fn kill_9_with_deletes_unsent_under_kip_848() {
    crash_with_deletes_unsent(kip_848());
}

fn join_leave_and_crash(shop: Shop) {
    let first = shop.evictd.worker();
    shop.under_load(|| {
        for end in [Worker::stop, |worker: &Worker| worker.kill()] {
            let second = shop.evictd.worker();
            wait_shared(&[&first, &second]);
            wait_busy(&second);
            end(&second);
            wait_shared(&[&first]);
        }
    });
}

#[test]
fn a_second_replica_joins_leaves_and_crashes() {
    join_leave_and_crash(Shop::open());
}

#[test]
fn a_second_replica_joins_leaves_and_crashes_under_kip_848() {
    join_leave_and_crash(kip_848());
}

fn restart_in_turn(shop: Shop) {
    let mut workers = [(); 3].map(|()| shop.evictd.spawn_worker());
    shop.under_load(|| {
        for turn in 0..3 {
            wait_shared(&workers.each_ref());
            wait_busy(&workers[turn]);
            workers[turn].stop();
            workers[turn] = shop.evictd.worker();
        }
    });
}

#[test]
fn rolling_restarts_of_three_workers() {
    restart_in_turn(Shop::open());
}

#[test]
fn rolling_restarts_of_three_workers_under_kip_848() {
    restart_in_turn(kip_848());
}

#[test]
fn a_worker_that_wakes_after_losing_its_partitions_rejoins() {
    let shop = Shop::open();
    let (steady, sleeper) = (shop.evictd.worker(), shop.evictd.worker());
    shop.under_load(|| {
        wait_shared(&[&steady, &sleeper]);
        wait_busy(&sleeper);
        sleeper.signal("STOP");
        wait_shared(&[&steady]);
        sleeper.signal("CONT");
        wait_shared(&[&steady, &sleeper]);
        wait_busy(&sleeper);
    });
}

#[test]
fn a_rebalance_during_an_outage_hands_over_nothing_unacknowledged() {
    let shop = Shop::open();
    let first = shop.evictd.worker();
    shop.round_trip(0..30);
    shop.fill(30..60);
    shop.cache.run("CONFIG SET min-replicas-to-write 1");
    shop.publish(30..60);
    first.wait_stalled();

    let second = shop.evictd.spawn_worker();
    wait_shared(&[&first, &second]);
    assert_eq!(shop.committed(), 30);

    shop.cache.run("CONFIG SET min-replicas-to-write 0");
    shop.wait_settled(0..60);
}

#[test]
fn a_static_member_takes_its_partitions_back_without_waiting_out_the_session() {
    let mut shop = Shop::open();
    shop.evictd.property("group.instance.id", "worker-0").property("session.timeout.ms", "240000");
    let worker = shop.evictd.worker();
    shop.round_trip(0..30);

    worker.kill();
    let _successor = shop.evictd.worker();

    shop.round_trip(30..60);
}

fn spare_replicas_are_ready(shop: Shop) {
    let workers = [(); 3].map(|()| shop.evictd.worker());
    wait_shared(&workers.each_ref());

    let spare = shop.evictd.worker();

    assert!(spare.is_ready());
    shop.round_trip(0..30);
}

#[test]
fn a_replica_with_no_partition_is_ready() {
    spare_replicas_are_ready(Shop::open());
}

#[test]
fn a_replica_with_no_partition_is_ready_under_kip_848() {
    spare_replicas_are_ready(kip_848());
}

/// Otherwise its client would outlive a reload that lets a cache go.
#[test]
fn a_member_that_stops_in_the_middle_of_a_handover_still_closes() {
    let kafka = Kafka::shared();
    let (topic, access) = (kafka.topic(2), Access::new(&kafka.brokers, &Default::default()));
    let mut member = Member::new(&access, &unique("group"), Arc::default()).unwrap();
    member.subscribe(std::slice::from_ref(&topic.name)).unwrap();
    let is_assignment = |signal: &Signal| matches!(signal, Signal::Assigned(partitions) if !partitions.is_empty());
    wait_until("it has partitions", || member.poll().iter().any(is_assignment));

    member.subscribe(&[]).unwrap();
    wait_until("they are revoked", || member.poll().iter().any(|signal| matches!(signal, Signal::Revoked { .. })));

    assert!(member.close(PATIENCE));
}
