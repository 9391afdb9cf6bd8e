//! Generates the API from `proto/` with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    // Source info carries the comments, which reflection clients show.
    compiler.include_imports(true).include_source_info(true);
    compiler.open_files(
        ["coordinator", "fleet", "worker"].map(|file| format!("fleetward/v1/{file}.proto")),
    )?;
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(
        out.join("descriptors.bin"),
        compiler.encode_file_descriptor_set(),
    )?;

    let mut config = tonic_prost_build::Config::new();
    config.enable_type_names();
    // These carry credentials, so their `Debug` is written by hand.
    config.skip_debug(
        [
            "Orders",
            "Endpoint",
            "Tenants",
            "Inquiry",
            "PlanRolloutRequest",
        ]
        .map(|name| format!(".fleetward.v1.{name}")),
    );
    tonic_prost_build::configure()
        .compile_fds_with_config(compiler.file_descriptor_set(), config)?;
    Ok(())
}
