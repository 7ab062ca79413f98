//! The key index: which rows of which files hold a key.
//!
//! Each data file has an index of its own, which is as immutable as the file. Whether a row still
//! counts is left to the file's deletion vector. So no commit, ours or another writer's, can put
//! an index out of date: it only brings files whose indexes are yet to be built.

mod dense_keys;
mod distinct_keys;
mod encoded;
mod file_index;
mod marks;
mod packed_keys;
mod packing;
mod repeats;
mod sorted_keys;
mod sorted_tags;
mod spill_file;
mod spilled;

pub use distinct_keys::{DistinctKeys, Hit};
pub use encoded::{Keys, is_mostly_distinct};
pub use file_index::FileIndex;
pub use repeats::{RepeatFinder, Repeats};
pub use sorted_keys::SortedKeys;

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array, StringViewArray};
    use roaring::RoaringTreemap;

    use super::*;
    use crate::MemoryBudget;

    fn keys(pairs: impl Iterator<Item = (String, String)>) -> Keys {
        let (a, b): (Vec<_>, Vec<_>) = pairs.unzip();
        let column = |texts| Arc::new(StringViewArray::from(texts)) as ArrayRef;
        Keys::of_columns(&[column(a), column(b)]).unwrap()
    }

    #[test]
    fn close_ascending_keys_take_under_a_byte_each_and_are_all_found() {
        let keys = |ids: &[i64]| Keys::of_columns(&[Arc::new(Int64Array::from(ids.to_vec()))]);
        for first in [i64::MIN, -700, i64::MAX - 2000] {
            let all: Vec<_> = (first..=first + 2000).collect();
            let is_stored = |id: &i64| id % 3 != 0 && !(100..200).contains(&(id - first));
            let stored: Vec<_> = all[5..1990].iter().copied().filter(is_stored).collect();
            let index = FileIndex::of(keys(&stored).unwrap(), &MemoryBudget::unlimited()).unwrap();
            assert!(index.memory_bytes() < stored.len());

            let hits = index.find(&DistinctKeys::new(keys(&all).unwrap())).unwrap();
            let expected =
                (0..).zip(&stored).map(|(row, id)| Hit { row, key: (id - first) as u32 });
            assert_eq!(hits, expected.collect::<Vec<_>>());
        }
    }

    #[test]
    fn repeats_are_found_across_runs_in_memory_and_on_disk() {
        let ids: Vec<u64> = (0..30_000).map(|n| n * n % 50_021).collect();
        let last_places: HashMap<_, _> = ids.iter().zip(0_u64..).collect();
        let is_earlier = |place: &u64| last_places[&ids[*place as usize]] != *place;
        let earlier: RoaringTreemap = (0..ids.len() as u64).filter(is_earlier).collect();
        let last: RoaringTreemap =
            earlier.iter().map(|it| last_places[&ids[it as usize]]).collect();
        assert!(last.len() > 1000);
        for memory in [MemoryBudget::unlimited(), MemoryBudget::new(0)] {
            let mut finder = RepeatFinder::new(memory);
            for (first, run) in (0..).step_by(26_000).zip(ids.chunks(26_000)) {
                let run_keys = keys(run.iter().map(|id| (id.to_string(), "x".repeat(40))));
                finder.add(run_keys, &Vec::from_iter(first..first + run.len() as u64)).unwrap();
            }
            let found = finder.finish().unwrap();
            assert_eq!((&found.earlier, &found.last), (&earlier, &last));
        }
    }

    #[test]
    fn keys_that_pack_into_the_same_words_stay_apart() {
        let keys =
            |texts: &[&str]| Keys::of_columns(&[Arc::new(StringViewArray::from(texts.to_vec()))]);
        let all = [
            "61616161-6161-6161-6161-616161616161",
            "aaaaaaaaaaaaaaaa",
            "61616161-6161-6161-6161-61616161610f",
            "61616161-6161-6161-6161-61616161610F",
            "aaaaaaaaaaaaaaa\x0f",
            "aaaaaaaaaaaaaaa",
            "61616161-6161-6161-6161-6161616161aB",
            "61616161-6161-6161-6161-6161616161Ab",
            "a",
            "a\0",
        ];
        let wanted = DistinctKeys::new(keys(&all).unwrap());
        for (a, b) in (0..all.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
            let index = FileIndex::of(keys(&[all[a], all[b]]).unwrap(), &MemoryBudget::unlimited());
            let mut hits = index.unwrap().find(&wanted).unwrap();
            hits.sort_by_key(|hit| hit.row);
            let hit = |row, at| Hit { row, key: wanted.number_at(at).unwrap() };
            assert_eq!(hits, [hit(0, a), hit(1, b)], "{} and {}", all[a], all[b]);
        }
    }

    #[test]
    fn uuids_in_text_take_under_24_bytes_each() {
        let uuid = |n: u128| uuid::Uuid::from_u128(n.wrapping_mul(u128::MAX / 12_347)).to_string();
        let column: ArrayRef = Arc::new(StringViewArray::from_iter_values((0..9000).map(uuid)));
        let keys = |from, len| Keys::of_columns(&[column.slice(from, len)]).unwrap();
        let index = FileIndex::of(keys(0, 8200), &MemoryBudget::unlimited()).unwrap();
        assert!(index.memory_bytes() < 8200 * 24);
        assert_eq!(index.find(&DistinctKeys::new(keys(7000, 2000))).unwrap().len(), 1200);
    }

    /// Unit tests run with a hash of one bit.
    #[test]
    fn colliding_keys_stay_apart_in_memory_and_on_disk() {
        // With the first prefix the keys are packed, and with the second they are too long for that.
        ["8 bytes:", "more than sixteen bytes:"].into_iter().for_each(check_collisions);
    }

    fn check_collisions(prefix: &str) {
        let key = |a: &str, b: &str| (format!("{prefix}{a}"), b.to_owned());
        let odd = [key("a", "bc"), key("ab", "c"), key("null", "x")];
        let stored = || odd.clone().into_iter().chain((0..5000).map(|n| key(&n.to_string(), "x")));
        let wanted = odd.clone().into_iter().rev().chain([key("abc", ""), odd[0].clone()]);
        let wanted = DistinctKeys::new(keys(wanted));
        assert_eq!(wanted.len(), 4);

        for (memory, is_on_disk) in
            [(MemoryBudget::unlimited(), false), (MemoryBudget::new(0), true)]
        {
            let index = FileIndex::of(keys(stored()), &memory).unwrap();
            assert_eq!(index.memory_bytes() < 5000, is_on_disk);
            let mut hits = index.find(&wanted).unwrap();
            hits.sort_by_key(|hit| hit.row);
            let expected =
                [0, 1, 2].map(|row| Hit { row, key: wanted.number_at(2 - row as usize).unwrap() });
            assert_eq!(hits, expected);
        }
    }
}
