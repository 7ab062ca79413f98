use std::{num::NonZeroU32, sync::Arc};

use pixels_metadata::{
    DEFAULT_BUCKET_COUNT, all_buckets,
    arrow::{
        array::{ArrayRef, Decimal128Array, Int32Array, StringArray, UInt8Array},
        compute::cast,
        datatypes::DataType,
    },
    bucket_ids, bucket_of, write_wire_value,
};

const HUNDRED: NonZeroU32 = NonZeroU32::new(100).unwrap();

fn ints(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_be_bytes()).collect()
}

#[test]
fn keys_land_where_the_server_puts_them() {
    for (key, of_128, of_100) in [
        (ints(&[0]), 94, 54),
        (ints(&[1]), 36, 92),
        (1_i64.to_be_bytes().to_vec(), 126, 86),
        (ints(&[1, 2, 3]), 35, 71),
        (b"abc".to_vec(), 6, 94),
        (ints(&[1_426_550_659]), 0, -48),
    ] {
        assert_eq!(bucket_of(&key, DEFAULT_BUCKET_COUNT), of_128);
        assert_eq!(bucket_of(&key, HUNDRED), of_100);
    }
}

#[test]
fn all_buckets_include_the_negative_queue() {
    assert_eq!(all_buckets(DEFAULT_BUCKET_COUNT), Vec::from_iter(0..128));
    assert_eq!(all_buckets(HUNDRED), Vec::from_iter((0..100).chain([-48])));
}

#[test]
fn stored_ids_are_never_negative_and_null_for_a_null_key() {
    let keys: ArrayRef = Arc::new(Int32Array::from(vec![Some(1), None, Some(1_426_550_659)]));
    let expected = Int32Array::from(vec![Some(92), None, Some(52)]);
    assert_eq!(bucket_ids(&[keys], HUNDRED).unwrap(), expected);
}

#[test]
fn every_form_of_a_string_has_one_bucket() {
    let plain = StringArray::from(vec!["abc"]);
    let dictionary = DataType::Dictionary(Box::new(DataType::Int8), Box::new(DataType::Utf8));
    for form in [DataType::Utf8, DataType::LargeUtf8, DataType::Utf8View, dictionary] {
        let keys = cast(&plain, &form).unwrap();
        assert_eq!(bucket_ids(&[keys], HUNDRED).unwrap().value(0), 94, "{form}");
    }
}

#[test]
fn a_decimal_is_as_wide_as_its_precision_needs() {
    for (precision, width) in [(18, 8), (19, 16)] {
        let column = Decimal128Array::from(vec![-1]).with_precision_and_scale(precision, 2);
        let mut bytes = Vec::new();
        write_wire_value(&column.unwrap(), 0, &mut bytes).unwrap();
        assert_eq!(bytes, vec![0xff_u8; width]);
    }
}

#[test]
fn a_foreign_type_or_missing_row_is_an_error() {
    assert!(write_wire_value(&UInt8Array::from(vec![1]), 0, &mut Vec::new()).is_err());
    assert!(write_wire_value(&Int32Array::from(vec![1]), 1, &mut Vec::new()).is_err());
}
