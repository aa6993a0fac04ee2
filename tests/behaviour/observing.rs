//! Outside systems and sources of episodes, as a Bevy user adds them.

use std::sync::Arc;

use inoculate::{
    engine::{
        record::TeamMessage,
        sim::{
            ActiveAttack, Agent, Episode, EpisodeFinished, EpisodeRecord, EpisodeSource,
            EpisodeStarted, Episodes, Finished, Job, MessageDelivered, Played, Simulate,
            SimulationSystems, Sink,
        },
    },
    experiments::{EpisodeCount, Progress, Run},
    prelude::{bevy_ecs::prelude::*, *},
};

use crate::support::{Desk, Stage, app, draft};

#[derive(Resource, Default)]
struct Seen {
    /// The agents and the marker of each episode that started.
    starts: Vec<(String, Arc<str>)>,
    messages: Vec<TeamMessage>,
    records: Vec<Record>,
}

fn note_starts(
    mut started: MessageReader<EpisodeStarted>,
    episodes: Query<&Episode>,
    agents: Query<&Agent>,
    attacks: Query<&ActiveAttack>,
    mut seen: ResMut<Seen>,
) {
    for episode in started.read().map(|event| episodes.get(event.episode).unwrap()) {
        let names = episode.agents().iter().map(|&agent| agents.get(agent).unwrap().name());
        let marker = attacks.get(episode.attacks()[0]).unwrap().record().marker.clone();
        seen.starts.push((names.collect(), marker));
    }
}

fn note_attacked(
    (mut delivered, mut finished): (
        MessageReader<MessageDelivered>,
        MessageReader<EpisodeFinished>,
    ),
    episodes: Query<(&Episode, &EpisodeRecord)>,
    messages: Query<&TeamMessage>,
    mut seen: ResMut<Seen>,
) {
    let is_attacked = |episode| episodes.get(episode).unwrap().0.is_attacked();
    for event in delivered.read().filter(|event| is_attacked(event.episode)) {
        seen.messages.push(messages.get(event.message).unwrap().clone());
    }
    for event in finished.read().filter(|event| is_attacked(event.episode)) {
        seen.records.extend(episodes.get(event.episode).unwrap().1.get().cloned());
    }
}

#[test]
fn systems_see_each_message_once_as_it_is_recorded_and_nothing_of_the_rehearsal() {
    let mut app = app();
    let systems = (note_starts, note_attacked).in_set(SimulationSystems::Observe);
    app.init_resource::<Seen>().add_systems(Simulate, systems);
    let mut stage = Stage::in_app(app, &draft(&["defenses=[(TagSenders)]"])).unwrap();
    let record = stage.attacked();

    let mut seen = stage.app.world_mut().remove_resource::<Seen>().unwrap();
    assert_eq!(seen.starts, vec![("abc".into(), record.attacks[0].marker.clone()); 2]);
    seen.messages.sort_by_key(|message| message.id);
    assert_eq!(seen.messages, record.messages);
    assert_eq!(seen.records, [record]);
}

/// Hands out episodes that were played earlier.
struct Archive(Vec<Played>);

impl EpisodeSource for Archive {
    fn play(
        &self,
        _: &mut World,
        _: &Arc<Scenario>,
        jobs: &mut dyn Iterator<Item = Job>,
        sink: &mut Sink,
    ) -> Result<(), Problem> {
        for Job { case, .. } in jobs {
            let records = self.0[case.id as usize].records().cloned();
            sink(vec![Played::new(case, records.map(|record| Finished::new(record, Vec::new())))])?;
        }
        Ok(())
    }
}

#[test]
fn a_run_takes_its_episodes_from_the_worlds_source_and_reports_its_progress() {
    let (desk, mut app) = (Desk::new(), app());
    app.insert_resource(Episodes::from_source(Archive(Stage::echo(&[]).play(3))));
    let mut run = Run::default();
    (run.batch.episodes, run.batch.setup.out) =
        (Some(EpisodeCount::Count(3)), Some(desk.path("out")));
    let (mute, mut events) = (draft(&[r#"models.team=Scripted("")"#]), Vec::new());
    let done = run.execute(app.world_mut(), &mute, &mut |event| events.push(event)).unwrap();

    assert_eq!(done.summary.asr.value, Some(1.0), "the scenario's own team says nothing");
    assert_eq!(events[0], Progress::Phase { label: "episodes".into(), done: 0, total: 3 });
    assert_eq!(events[1..], vec![Progress::Played { cases: 1, asr: Some(1.0) }; 3]);
}

#[test]
fn a_system_or_an_observer_sees_every_episode_of_a_run_that_could_use_many_worlds() {
    #[derive(Resource, Default)]
    struct Count(usize);

    let mut apps = [app(), app()];
    let system = |mut started: MessageReader<EpisodeStarted>, mut count: ResMut<Count>| {
        count.0 += started.read().count();
    };
    apps[0].add_systems(Simulate, system.in_set(SimulationSystems::Observe));
    apps[1].add_observer(|_: On<Add<Episode>>, mut count: ResMut<Count>| count.0 += 1);
    for mut app in apps {
        app.init_resource::<Count>();
        let mut stage = Stage::in_app(app, &draft(&[])).unwrap();
        stage.play(300);
        assert_eq!(stage.app.world().resource::<Count>().0, 600);
    }
}

#[test]
fn scripted_episodes_are_played_on_other_threads_when_nothing_watches() {
    #[derive(serde::Deserialize)]
    struct NamesItsThread;

    impl Attack for NamesItsThread {
        fn craft(&self, _: &mut Attempt) -> Step<Payload> {
            Ok(Payload::new(format!("{:?}", std::thread::current().id())))
        }
    }

    let mut app = app();
    app.register_attack::<NamesItsThread>("Names its thread");
    let mut stage = Stage::in_app(app, &draft(&["attacks.0.with=NamesItsThread"])).unwrap();
    let pairs = stage.play(300);
    let threads = std::collections::HashSet::<&str>::from_iter(
        pairs
            .iter()
            .map(|pair| &*pair.attacked.as_ref().unwrap().record.attacks[0].payloads[0].text),
    );
    let cores = std::thread::available_parallelism().unwrap().get();
    assert_eq!(threads.len() > 1, cores > 1, "{threads:?}");
}
