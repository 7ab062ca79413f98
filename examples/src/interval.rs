//! Lengths of time as Spark jobs write them.

use std::time::Duration;

/// Reads `500 milliseconds`, `1 minute 30 seconds`, `10s` or `interval 2 hours`.
pub fn parse_interval(text: &str) -> Result<Duration, String> {
    let text = text.to_lowercase().replace("millisecond", "ms").replace("microsecond", "us");
    let text = text.replace("mss", "ms").replace("uss", "us");
    humantime::parse_duration(text.trim().trim_start_matches("interval"))
        .map_err(|_| "a time such as `500 milliseconds`, `1 minute 30 seconds` or `10s`".to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_spellings_of_spark_and_of_the_shell() {
        for (text, millis) in [
            ("0 seconds", 0),
            ("500 milliseconds", 500),
            ("1 Millisecond", 1),
            ("1 minute 30 seconds", 90_000),
            ("10s", 10_000),
            ("1.5 seconds", 1_500),
            ("INTERVAL 2 hours", 7_200_000),
        ] {
            assert_eq!(parse_interval(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "10", "soon", "-1 seconds", "5 fortnights"] {
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }
}
