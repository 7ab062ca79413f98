//! Generates the gRPC stubs. `protox` parses the schema, so that nobody needs `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    tonic_prost_build::configure()
        .build_server(std::env::var_os("CARGO_FEATURE_SIMULATOR").is_some())
        .compile_fds(protox::compile(["metadata.proto"], ["proto"])?)?;
    Ok(())
}
