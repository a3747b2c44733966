//! The `hawsepipe` binary. The linker optimises the whole program at this crate's level, so the
//! commands, which are built for size, are in a crate of their own.

fn main() -> std::process::ExitCode {
    hawsepipe_cli::main()
}
