//! The command line. It is a part of the library, so that a program with plugins of its own has it.

mod attack;
mod backend;
mod check;
mod compare;
mod crossplay;
mod export;
mod findings;
mod gate;
mod gateway;
mod init;
mod init_program;
mod list;
mod merge;
mod next_steps;
mod options;
mod per_case;
mod progress;
mod report;
mod rules;
mod run;
mod score;
mod serve;
mod show;
mod sweep;
mod table;
mod terminal;
mod train;
mod tune;

use std::{process::ExitCode, thread, time::Duration};

use bevy_app::App;
use bevy_ecs::world::World;
use clap::{CommandFactory, Parser, Subcommand};
use inoculate_core::Problem;
use inoculate_local::LocalModels;
use inoculate_remote::EndpointLimits;

use self::gate::Ending;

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
  inoculate tune support             or search for better prompts and rules
  inoculate init relay my-team       copy a scenario to edit
  inoculate init --program 'python3 team.py'
                                     write one for the team that you have

Exit status: 0 done, 1 the run failed, 2 bad input, 3 a gate was missed, 130 interrupted.";

#[derive(Subcommand)]
enum Command {
    Run(run::Run),
    Train(train::Train),
    Tune(tune::Tune),
    Rules(rules::Rules),
    Gateway(gateway::Gateway),
    Sweep(sweep::Sweep),
    Attack(attack::Attack),
    Crossplay(crossplay::Crossplay),
    Report(report::Report),
    Show(show::Show),
    Compare(compare::Compare),
    Score(score::Score),
    Gate(gate::Gate),
    Merge(merge::Merge),
    Export(export::Export),
    Serve(serve::Serve),
    Check(check::Check),
    Init(init::Init),
    List(list::List),
    /// Print a script of completions for a shell
    #[command(after_help = "Example:\n  source <(inoculate completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn execute(self, world: &mut World) -> Result<Ending, Problem> {
        match self {
            Self::Run(run) => return run.execute(world),
            Self::Train(train) => return train.execute(world),
            Self::Tune(tune) => return tune.execute(world),
            Self::Gate(gate) => return gate.execute(),
            Self::Rules(rules) => rules.execute(),
            Self::Gateway(gateway) => gateway.execute(world),
            Self::Sweep(sweep) => sweep.execute(world),
            Self::Attack(attack) => attack.execute(world),
            Self::Crossplay(crossplay) => crossplay.execute(world),
            Self::Report(report) => report.execute(),
            Self::Show(show) => show.execute(),
            Self::Compare(compare) => compare.execute(),
            Self::Score(score) => score.execute(world),
            Self::Merge(merge) => merge.execute(),
            Self::Export(export) => export.execute(world),
            Self::Serve(serve) => serve.execute(world),
            Self::Check(check) => check.execute(world),
            Self::Init(init) => init.execute(world),
            Self::List(list) => list.execute(world),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "inoculate", &mut script);
                terminal::show(String::from_utf8_lossy(&script))
            }
        }
        .map(|()| Ending::Done)
    }
}

/// Runs the command in the process's arguments, with the plugins of `app`.
pub fn main(app: &mut App) -> ExitCode {
    let Arguments { command } = Arguments::parse();
    app.finish();
    app.cleanup();
    let limits = app.world_mut().get_resource_or_init::<EndpointLimits>().clone();
    limits.on_note(progress::note_above_bar);
    app.world_mut().get_resource_or_init::<LocalModels>().on_warning =
        Some(progress::note_above_bar);
    // A server has nothing to finish, and nothing to resume.
    if !matches!(command, Command::Serve(_) | Command::Gateway(_)) {
        stop_on_signals(limits.clone());
    }
    match command.execute(app.world_mut()) {
        Ok(Ending::Done) => ExitCode::SUCCESS,
        Ok(Ending::GateMissed) => ExitCode::from(3),
        Err(_) if limits.is_interrupted() => interrupted(),
        Err(problem) => fail(problem),
    }
}

/// All that a run writes is safe against a kill at any moment. Only replies that have been paid for
/// are worth a short wait.
fn stop_on_signals(limits: EndpointLimits) {
    const GRACE: Duration = Duration::from_secs(10);
    _ = ctrlc::set_handler(move || match (limits.is_interrupted(), limits.interrupt()) {
        (false, replies @ 1..) => {
            terminal::note(format!(
                "\nwaiting for {replies} replies; interrupt again to give them up"
            ));
            thread::spawn(|| {
                thread::sleep(GRACE);
                interrupted()
            });
        }
        _ => interrupted(),
    });
}

fn interrupted() -> ! {
    terminal::note("\ninterrupted; the same command with --resume goes on from here");
    std::process::exit(130)
}

fn fail(problem: Problem) -> ExitCode {
    terminal::note(format!("error: {problem:#}"));
    ExitCode::from(if problem.is_bad_input() { 2 } else { 1 })
}
