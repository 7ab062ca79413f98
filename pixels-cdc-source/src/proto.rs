//! The generated messages of the polling service.

#![allow(dead_code, missing_docs, unreachable_pub, clippy::all)]

tonic::include_proto!("sink.proto");

#[cfg(test)]
mod tests {
    use prost::Message;

    #[test]
    fn a_request_has_the_bytes_that_googles_encoder_gives() {
        let (schema_name, table_name) = ("shop".into(), "item".into());
        let request = super::PollRequest { schema_name, table_name, buckets: vec![0, 36, 127] };
        assert_eq!(request.encode_to_vec(), include_bytes!("../tests/wire/poll-request.bin"));
    }
}
