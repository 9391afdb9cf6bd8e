//! Third-party programs that tests check Fleetward against.
//!
//! Each is taken from `PATH`, or else installed once into the user's cache, which blocks.

use std::path::PathBuf;

use crate::{
    Result, Search,
    install::{Bundle, Pin, Registry, debian},
};

const BY_HAND: &str = "put the program on PATH";

/// The command-line gRPC client.
pub fn grpcurl() -> Result<PathBuf> {
    from_conda_forge(&[("grpcurl", "1.9.3")], "grpcurl")
}

/// The protobuf linter.
pub fn buf() -> Result<PathBuf> {
    from_conda_forge(&[("buf", "1.66.0")], "buf")
}

/// The installer of charts.
pub fn helm() -> Result<PathBuf> {
    from_conda_forge(&[("kubernetes-helm", "4.2.0")], "helm")
}

/// The builder of plain manifests.
pub fn kustomize() -> Result<PathBuf> {
    from_conda_forge(&[("kustomize", "5.8.1")], "kustomize")
}

/// Node.js, which comes with npm, for parsers that exist only in JavaScript.
pub fn node() -> Result<PathBuf> {
    from_conda_forge(&[("nodejs", "26.10.0")], "node")
}

/// The Prometheus server.
pub fn prometheus() -> Result<PathBuf> {
    from_conda_forge(&[("prometheus", "2.34.0")], "prometheus")
}

/// Prometheus's checker of metrics and rules. It is Debian's, since conda-forge's package omits it.
pub fn promtool() -> Result<PathBuf> {
    locate(&["promtool"], |search| {
        debian::provide("promtool", "prometheus", search)
    })
}

/// An OCI registry. It is Debian's, since conda-forge has none.
pub fn registry() -> Result<PathBuf> {
    const NAME: &str = "docker-registry";
    locate(&[NAME], |search| debian::provide(NAME, NAME, search))
}

/// A Chromium that can run headless. Conda-forge has none, so the one that is installed is Debian's.
pub fn chromium() -> Result<PathBuf> {
    const SHELL: &str = "chromium-headless-shell";
    let names = [SHELL, "google-chrome", "chromium", "chromium-browser"];
    locate(&names, |search| {
        debian::provide_linked(SHELL, "usr/lib/chromium", search)
    })
}

/// Jaeger in one process. It is the only release on conda-forge, and predates OTLP.
pub fn jaeger_all_in_one() -> Result<PathBuf> {
    from_conda_forge(&[("jaeger-all-in-one", "1.31.0")], "jaeger-all-in-one")
}

/// An OTLP collector: the native program inside the `rotel` wheel, which needs no Python to run.
pub fn rotel() -> Result<PathBuf> {
    let bundle = Bundle {
        name: "rotel",
        registry: Registry::PyPi,
        packages: &[("rotel", "0.0.1a15")],
        by_hand: BY_HAND,
    };
    locate(&["rotel-agent", "rotel"], |search| {
        bundle.provide("rotel-agent", search)
    })
}

/// The folder to put on `PYTHONPATH` for gRPC and its compiler of `.proto` files.
pub fn python_grpc() -> Result<PathBuf> {
    let bundle = Bundle {
        name: "grpc_tools",
        registry: Registry::PyPi,
        packages: &[
            ("grpcio", "1.86.1"),
            ("grpcio-tools", "1.86.0"),
            ("protobuf", "7.37.1"),
            ("typing-extensions", "4.16.0"),
        ],
        by_hand: "put python3 on PATH",
    };
    // The path leads through a link to the package, which is in the environment beside that link.
    let module = bundle.provide("protoc.py", &Search::from_env())?;
    let package = module.parent().expect("a file is in a folder");
    Ok(package.with_file_name("env"))
}

fn from_conda_forge(package: &'static [Pin; 1], program: &str) -> Result<PathBuf> {
    let [(name, _)] = package;
    let bundle = Bundle {
        name,
        registry: Registry::CondaForge,
        packages: package,
        by_hand: BY_HAND,
    };
    locate(&[program], |search| bundle.provide(program, search))
}

/// The first of `names` that is on `PATH`, or else what `install` provides.
fn locate(names: &[&str], install: impl FnOnce(&Search) -> Result<PathBuf>) -> Result<PathBuf> {
    let search = Search::from_env();
    let found = names.iter().find_map(|name| search.on_path(name));
    found.map_or_else(|| install(&search), Ok)
}
