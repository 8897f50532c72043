//! Only committed transactions are read.

use crate::support::{Cache, Producer, Shop, shop};

#[test]
fn an_aborted_transaction_evicts_nothing() {
    let shop = Shop::open();
    let _worker = shop.evictd.worker();
    shop.fill(0..9);

    let transaction = Producer::in_transaction(&shop.kafka);
    shop.topic.publish_with(&transaction, shop::changes(0..9));
    transaction.abort();
    shop.round_trip(9..18);

    shop.cache.assert_cached(&shop::keys(0..9));
}

#[test]
fn an_open_transaction_waits_for_its_commit() {
    let shop = Shop::open();
    let _worker = shop.evictd.worker();
    shop.fill(0..2);

    // Two records leave the third partition free to show that the worker has read as far as it may.
    let transaction = Producer::in_transaction(&shop.kafka);
    shop.topic.publish_with(&transaction, shop::changes(0..2));
    shop.round_trip(2..3);
    shop.cache.assert_cached(&shop::keys(0..2));

    transaction.commit();
    shop.wait_settled(0..3);
    // The markers are committed too, or an idle group would show lag for ever.
    assert_eq!(shop.committed(), 5);
}
