//! Downloads the models named on the command line, and prints the folder of each.

use std::{env, process::ExitCode};

fn main() -> ExitCode {
    for model in env::args().skip(1) {
        match inoculate_hub::locate(&model) {
            Ok(files) => println!("{}", files.folder.display()),
            Err(error) => {
                eprintln!("error: {error}");
                return ExitCode::from(if error.is_bad_input() { 2 } else { 1 });
            }
        }
    }
    ExitCode::SUCCESS
}
