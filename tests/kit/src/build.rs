//! Builds the libraries that servers load.

use std::path::{Path, PathBuf};
use std::process::{self, Command};
use std::sync::LazyLock;
use std::{env, fs};

/// The commit of the latest release.
const RELEASE: &str = "4f239b6";

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

fn target() -> PathBuf {
    project_root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

#[track_caller]
fn succeed(command: &mut Command) {
    assert!(command.status().is_ok_and(|status| status.success()), "{command:?} failed");
}

fn cargo_build(folder: &Path) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    // The variables that cargo set for this program would make build scripts run again.
    let inherited = env::vars()
        .map(|(name, _)| name)
        .filter(|name| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"));
    inherited.for_each(|name| _ = cargo.env_remove(name));
    cargo.args(["build", "--quiet"]).current_dir(folder);
    cargo
}

/// Builds the module with these arguments to `cargo build`, and returns its path under `profile`.
pub fn build_module(arguments: &[&str], profile: &str) -> PathBuf {
    succeed(cargo_build(project_root()).args(arguments));
    target().join(profile).join("libredis_patterns.so")
}

/// The latest release's module, built once from this repository's history. A shallow clone lacks it.
pub fn released_module() -> PathBuf {
    static MODULE: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = target().join(format!("released-{RELEASE}"));
        let module = folder.join("target/debug/libredis_patterns.so");
        if !module.exists() {
            fs::create_dir_all(&folder).unwrap();
            let archive = folder.join("source.tar");
            succeed(Command::new("git").args(["archive", RELEASE, "-o"]).arg(&archive).current_dir(project_root()));
            succeed(Command::new("tar").arg("-xf").arg(archive).current_dir(&folder));
            let unoptimised = r#"profile.dev.package."*".opt-level=0"#;
            succeed(cargo_build(&folder).args(["--locked", "--target-dir", "target", "--config", unoptimised]));
        }
        module
    });
    MODULE.clone()
}

/// Compiles one Rust file of the project, which uses no crates, to a shared library.
pub fn compile_library(source: &str) -> PathBuf {
    let source = project_root().join(source);
    let library = target().join(source.file_name().unwrap()).with_extension("so");
    let changed = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    if changed(&library) < changed(&source) {
        // Renamed into place, since another run's server may be loading it.
        let draft = target().join(format!("draft-{}.so", process::id()));
        let options = ["--edition=2024", "--crate-type=cdylib", "-Copt-level=3", "-Cpanic=abort", "-o"];
        succeed(Command::new(Path::new(env!("CARGO")).with_file_name("rustc")).args(options).args([&draft, &source]));
        fs::rename(draft, &library).unwrap();
    }
    library
}
