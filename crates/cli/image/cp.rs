//! The image's `cp`, for the init container with which F5's chart copies nginx's files to a volume.
//!
//! hawsepipe needs none of those files, so nothing is copied. This cannot be a link to the binary,
//! which has a file capability: that container drops all capabilities, and so may not run it. The
//! Dockerfile compiles this file by itself.

use std::process::ExitCode;

fn main() -> ExitCode {
    if std::env::args_os().any(|argument| argument == "/etc/nginx/.") {
        return ExitCode::SUCCESS;
    }
    eprintln!("this image has no cp; it only skips the copy of /etc/nginx/.");
    ExitCode::FAILURE
}
