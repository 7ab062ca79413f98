//! The transforms that make a partition's value of a column's.

use chrono::{Datelike, NaiveDate};
use iceberg::spec::{PrimitiveType, Transform};

use super::Scalar;

const MICROS_PER_HOUR: i128 = 3_600_000_000;

/// `value` is of the type `kind`, which `transform` takes. `None` for a time too far from today to count its hours.
pub(crate) fn transformed(
    transform: Transform,
    kind: &PrimitiveType,
    value: Scalar,
) -> Option<Scalar> {
    let in_micros = |time: i128| match kind {
        PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs => time.div_euclid(1000),
        _ => time,
    };
    Some(match (transform, value) {
        (Transform::Void, _) | (_, Scalar::Null) => Scalar::Null,
        (Transform::Identity, value) => value,
        (Transform::Bucket(count), value) => {
            let bytes = match (value, kind) {
                (digits, PrimitiveType::Decimal { .. }) => digits.to_bytes(kind),
                (Scalar::Integer(number), _) => (in_micros(number) as i64).to_le_bytes().into(),
                (other, _) => other.to_bytes(kind),
            };
            let hash = murmur3::murmur3_32(&mut &bytes[..], 0).ok()?;
            Scalar::Integer((hash & i32::MAX.cast_unsigned()).checked_rem(count)?.into())
        }
        (Transform::Truncate(width), Scalar::Integer(number)) => {
            let floor = number - number.checked_rem_euclid(width.into())?;
            let is_too_low = match *kind {
                PrimitiveType::Int => floor < i32::MIN.into(),
                PrimitiveType::Long => floor < i64::MIN.into(),
                _ => false,
            };
            (!is_too_low).then_some(Scalar::Integer(floor))?
        }
        (Transform::Truncate(width), Scalar::Bytes(mut bytes)) => {
            bytes.truncate(match kind {
                PrimitiveType::String => str::from_utf8(&bytes)
                    .ok()?
                    .char_indices()
                    .nth(width as usize)
                    .map_or(usize::MAX, |it| it.0),
                _ => width as usize,
            });
            Scalar::Bytes(bytes)
        }
        (_, Scalar::Integer(time)) => {
            let hours = if *kind == PrimitiveType::Date {
                time * 24
            } else {
                in_micros(time).div_euclid(MICROS_PER_HOUR)
            };
            let hours = i32::try_from(hours).ok()?;
            let date = NaiveDate::from_epoch_days(hours.div_euclid(24))?;
            Scalar::Integer(i128::from(match transform {
                Transform::Hour => hours,
                Transform::Day => hours.div_euclid(24),
                Transform::Month => (date.year() - 1970) * 12 + date.month0().cast_signed(),
                Transform::Year => date.year() - 1970,
                _ => return None,
            }))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use PrimitiveType::*;
    use Scalar::{Bytes, Integer};

    use super::*;

    #[test]
    fn buckets_have_the_hashes_of_the_specification() {
        for (kind, value, hash) in [
            (Int, Integer(34), 2_017_239_379),
            (Decimal { precision: 4, scale: 2 }, Integer(1420), -500_754_589),
            (Date, Integer(17_486), -653_330_422),
            (Timestamp, Integer(1_510_871_468_000_000), -2_047_944_441),
            (TimestampNs, Integer(1_510_871_468_000_001_001), -1_207_196_810),
            (String, Bytes(b"iceberg".into()), 1_210_000_089),
            (Binary, Bytes(vec![0, 1, 2, 3]), -188_683_207),
        ] {
            let expected = Integer(((hash & i32::MAX) % 1_000_003).into());
            assert_eq!(
                transformed(Transform::Bucket(1_000_003), &kind, value),
                Some(expected),
                "{kind}"
            );
        }
    }

    #[test]
    fn times_before_1970_round_down_and_endless_ones_have_no_partition() {
        let of =
            |transform, micros: i64| transformed(transform, &Timestamp, Integer(micros.into()));
        let late_on_december_30 = -86_400_500_000;
        for (transform, expected) in [
            (Transform::Hour, -25),
            (Transform::Day, -2),
            (Transform::Month, -1),
            (Transform::Year, -1),
        ] {
            assert_eq!(of(transform, late_on_december_30), Some(Integer(expected)));
            assert_eq!([of(transform, i64::MAX), of(transform, i64::MIN)], [None, None]);
        }
    }
}
