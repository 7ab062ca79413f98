//! The id that a table gets each time that its rows are replaced as a whole.

/// A random id that also tells when it was made: a UUID of version 7.
pub(crate) fn new_generation(now_millis: i64) -> String {
    let id = uuid::Builder::from_unix_timestamp_millis(
        now_millis.max(0).cast_unsigned(),
        &rand::random(),
    );
    id.into_uuid().to_string()
}

/// When `generation` was made. The first release made ids that do not tell.
pub(crate) fn generation_time(generation: &str) -> Option<std::time::SystemTime> {
    let (seconds, nanos) = generation.parse::<uuid::Uuid>().ok()?.get_timestamp()?.to_unix();
    std::time::UNIX_EPOCH.checked_add(std::time::Duration::new(seconds, nanos))
}
