//! The `hubrun` command.

#[global_allocator]
static ALLOCATOR: hubrun::Allocator = hubrun::Allocator::new();

fn main() -> std::process::ExitCode {
    hubrun::cli_main()
}
