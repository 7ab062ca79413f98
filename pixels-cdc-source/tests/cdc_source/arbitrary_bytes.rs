//! The decoder and the spool's reader on mangled input. `LONG_TESTS=1` tries a hundred times more.

use pixels_cdc_source::*;
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::support::{Shop, drain, insert, reply, table};

fn seeds() -> std::ops::Range<u64> {
    0..if std::env::var("LONG_TESTS").is_ok() { 1_000_000 } else { 10_000 }
}

fn mangle(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut random, mut bytes) = (Xoshiro256PlusPlus::seed_from_u64(seed), original.to_vec());
    for _ in 0..random.random_range(1..4) {
        let at = random.random_range(0..=bytes.len());
        match random.random_range(0..5) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.random()),
            2 => drop(bytes.splice(at..at, [0xff; 9])),
            _ => bytes
                .get_mut(at)
                .into_iter()
                .for_each(|byte| *byte ^= 1 << random.random_range(0..8)),
        }
    }
    bytes
}

const TYPES: [&str; 13] = [
    "bigint",
    "string",
    "decimal(10,2)",
    "boolean",
    "date",
    "timestamp",
    "tinyint",
    "float",
    "double",
    "time",
    "binary(8)",
    "decimal(38,38)",
    "decimal",
];

#[test]
fn a_mangled_reply_gives_valid_rows_or_a_bad_record() {
    let columns: Vec<_> = ["a", "b", "c", "d", "e", "f"].into_iter().zip(TYPES).collect();
    let decoder = Decoder::new(table(&columns), DecodeOptions::default()).unwrap();
    let mut accepted = 0;
    for seed in seeds() {
        match decoder.decode(&mangle(include_bytes!("../wire/poll-response.bin"), seed)) {
            Ok(rows) => {
                rows.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
                accepted += 1;
            }
            Err(error) => assert!(matches!(error, Error::BadRecord { .. }), "seed {seed}: {error}"),
        }
    }
    assert!(0 < accepted && accepted < seeds().end);
}

#[test]
fn any_bytes_in_any_column_give_a_row_or_a_bad_record() {
    let decoder = |declared| {
        Decoder::new(table(&[("id", "int"), ("value", declared)]), DecodeOptions::default())
    };
    let decoders = TYPES.map(|declared| decoder(declared).unwrap());
    for seed in seeds() {
        let value =
            mangle([&b"-12.5e+30"[..], &[0x7f; 8], &[0x80; 16], b"true"][seed as usize % 4], seed);
        match decoders[seed as usize % TYPES.len()].decode(&reply(&[insert(&[&[1], &value])])) {
            Ok(rows) => assert_eq!(rows.num_rows(), 1),
            Err(error) => assert!(matches!(error, Error::BadRecord { .. }), "seed {seed}: {error}"),
        }
    }
}

#[tokio::test]
async fn a_mangled_segment_gives_its_first_records_unchanged_or_an_error() {
    let (shop, folder) =
        (Shop::with(Simulator::builder().max_reply_records(2)).await, tempfile::tempdir().unwrap());
    shop.publish_in_order(0..6).await;
    drain(shop.source().spool(folder.path()), None).await.unwrap();
    let segment =
        std::fs::read(folder.path().join("spool/shop/item/segments/00000000000000000001.seg"))
            .unwrap();
    let records = scan_segment(1, &segment).unwrap();
    assert_eq!(records.len(), 6);
    for seed in seeds() {
        if let Ok(found) = scan_segment(1, &mangle(&segment, seed)) {
            assert!(records.starts_with(&found), "seed {seed}");
        }
    }
}
