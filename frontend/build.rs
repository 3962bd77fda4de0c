//! Prepares the dashboard's WASM module for being split, if `scripts/build-ui` asks for that.
//!
//! Any other build, such as that of `trunk serve`, keeps all the pages in one module.

fn main() {
    println!("cargo::rustc-check-cfg=cfg(split_pages)");
    println!("cargo::rerun-if-env-changed=FUSEBOX_SPLIT_PAGES");
    if std::env::var_os("FUSEBOX_SPLIT_PAGES").is_some() {
        println!("cargo::rustc-cfg=split_pages");
        // The splitter reads the relocations to find which code and data each function uses.
        println!("cargo::rustc-link-arg-cdylib=--emit-relocs");
    }
}
