//! The `inoculate` program.

use inoculate::prelude::*;

/// Episodes allocate on one core and free on another, which the system's allocator does slowly.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    inoculate::cli::main(App::new().add_plugins(DefaultPlugins))
}
