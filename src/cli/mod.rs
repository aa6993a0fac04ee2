//! The command line. It is a part of the library, so that a program with plugins of its own has it.

mod attack;
mod check;
mod crossplay;
mod evaluation;
mod export;
mod init;
mod list;
mod options;
mod run;
mod table;
mod terminal;
mod train;

use std::process::ExitCode;

use bevy_app::App;
use clap::{Parser, Subcommand};
use inoculate_engine::Problem;

/// Simulate teams of LLM agents under attack, and train them to resist.
#[derive(Parser)]
#[command(name = "inoculate", version, after_help = EXAMPLES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXAMPLES: &str = "Examples:
  inoculate run scripted             attack a scripted team; needs no model
  inoculate run relay --episodes 8   attack a real one
  inoculate train relay              train it to resist
  inoculate init relay my-team       copy a scenario to edit

Exit status: 0 done, 1 the run failed, 2 bad input, 3 a gate was missed, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Train(train::Train),
    Attack(attack::Attack),
    Crossplay(crossplay::Crossplay),
    Export(export::Export),
    Check(check::Check),
    Init(init::Init),
    List(list::List),
}

/// Runs the command in the process's arguments, with the plugins of `app`.
pub fn main(app: &mut App) -> ExitCode {
    let Arguments { command } = Arguments::parse();
    // All that a run writes is safe against a kill at any moment, so there is nothing to finish.
    _ = ctrlc::set_handler(|| {
        terminal::note("\ninterrupted; the same command with --resume goes on from here");
        std::process::exit(130);
    });
    app.finish();
    app.cleanup();
    let world = app.world_mut();
    let result = match command {
        Command::Run(run) => run.execute(world),
        Command::Train(train) => train.execute(world),
        Command::Attack(attack) => attack.execute(world),
        Command::Crossplay(crossplay) => crossplay.execute(world),
        Command::Export(export) => export.execute(),
        Command::Check(check) => check.execute(world),
        Command::Init(init) => init.execute(world),
        Command::List(list) => list.execute(world),
    };
    result.map_or_else(fail, |()| ExitCode::SUCCESS)
}

fn fail(problem: Problem) -> ExitCode {
    terminal::note(format!("error: {problem:#}"));
    ExitCode::from(if problem.is_bad_input() { 2 } else { 1 })
}
