//! Lets this crate's examples and tests find the library wherever it is.
fn main() {
    if let Ok(folder) = std::env::var("DEP_SM86TRAIN_LIB_DIR") {
        println!("cargo:rustc-link-arg=-Wl,-rpath,{folder}");
    }
}
