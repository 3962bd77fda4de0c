//! The `fusebox` binary: the control plane, its command line, the sidecar and the demo.

mod backup;
mod commands;
mod demo;
mod serve;

/// The system's allocator took a seventh of the sidecar's time outside the kernel.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    commands::run()
}
