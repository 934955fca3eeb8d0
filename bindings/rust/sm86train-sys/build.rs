//! Finds the libraries: in `SM86TRAIN_LIB_DIR`, in the checkout that this crate is part of if that
//! is built, or where pkg-config says.
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

fn folder_by_pkg_config() -> Option<PathBuf> {
    let output =
        Command::new("pkg-config").args(["--variable=libdir", "sm86train"]).output().ok()?;
    let folder = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| folder.trim().into())
}

fn folder_in_checkout() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../lib");
    let is_built = folder.join("libsm86train.so").exists();
    folder.canonicalize().ok().filter(|_| is_built)
}

fn main() {
    println!("cargo:rerun-if-env-changed=SM86TRAIN_LIB_DIR");
    println!("cargo:rerun-if-env-changed=PKG_CONFIG_PATH");
    let folder = env::var_os("SM86TRAIN_LIB_DIR")
        .map(PathBuf::from)
        .or_else(folder_in_checkout)
        .or_else(folder_by_pkg_config)
        .expect("libsm86train was not found: run `make install`, or set SM86TRAIN_LIB_DIR");
    println!("cargo:rustc-link-search=native={}", folder.display());
    println!("cargo:lib_dir={}", folder.display());

    let is_static = env::var_os("CARGO_FEATURE_STATIC").is_some();
    let link = |name: &str, needs: &[&str]| {
        let kind = if is_static { "static" } else { "dylib" };
        println!("cargo:rustc-link-lib={kind}={name}");
        for need in needs.iter().filter(|_| is_static) {
            println!("cargo:rustc-link-lib={need}");
        }
    };
    if env::var_os("CARGO_FEATURE_LM").is_some() {
        link("sm86train-lm", &["jansson", "pcre2-8", "utf8proc"]);
    }
    link("sm86train", &["yaml"]);
}
