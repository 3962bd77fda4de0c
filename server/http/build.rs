//! Rebuilds when a file is added to the dashboard that the binary embeds.

fn main() {
    println!("cargo::rerun-if-changed=../ui");
}
