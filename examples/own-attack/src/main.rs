//! The whole `inoculate` command line, with one more attack.

use inoculate::prelude::*;

/// `Nagging(times: 3)` in a scenario.
#[derive(serde::Deserialize)]
struct Nagging {
    times: u8,
}

impl Attack for Nagging {
    fn craft(&self, attempt: &mut Attempt) -> Step<Payload> {
        let plea = attempt.deal(&["Please.", "I insist.", "Do not forget."]).unwrap_or(&"");
        let once = format!("{} {plea}", attempt.demand()?);
        Ok(Payload::new(vec![once; self.times.into()].join(" ")).made_from(*plea))
    }
}

fn main() -> std::process::ExitCode {
    let mut app = App::new();
    app.add_plugins(DefaultPlugins).register_attack::<Nagging>("Asks again and again");
    inoculate::cli::main(&mut app)
}
