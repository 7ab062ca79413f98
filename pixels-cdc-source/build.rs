//! Generates the gRPC stubs. `protox` parses the schema, so that nobody needs `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        // The client is written by hand, because it must not decode a reply before it is spooled.
        .build_client(false)
        .build_server(std::env::var_os("CARGO_FEATURE_SIMULATOR").is_some())
        .bytes(".")
        .compile_fds(protox::compile(["polling.proto"], ["proto"])?)?;
    Ok(())
}
