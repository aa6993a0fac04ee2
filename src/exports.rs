//! The chosen list of names that `inoculate` exports. The crates behind it have more, for one another.

/// Scenarios, the extension traits, the simulation, and its records.
pub mod engine {
    pub use inoculate_core::{Problem, Seed, Split, Task};
    pub use inoculate_engine::Scenario;
    pub use inoculate_records::Breach;

    /// What is said to a model, and what it says back.
    pub mod chat {
        pub use inoculate_core::chat::{
            Content, JsonFormat, Prompt, ReplyFormat, Speaker, ToolCall, ToolChoice, ToolSchema,
            Turn,
        };
    }

    /// The types that a plugin's settings are made of.
    pub mod config {
        pub use inoculate_config::{
            AgentName, Count, DataFile, EnvironmentName, Expression, ModelName, Node, Pattern,
            Placed, Plug, Share, Template, ToolName, Vars, require_trust,
        };
        pub use inoculate_core::{Location, Place, Source};
        pub use inoculate_engine::extend::Registry;
    }

    /// The traits that plugins implement, with the types in their signatures.
    pub mod extend {
        pub use inoculate_core::{
            Listing,
            chat::{Fault, Flaw, Reply, Sampling, Trace},
            effect::Effect,
        };
        pub use inoculate_engine::extend::{
            Access, Adaptive, AdaptiveAttack, Answered, Attack, AttackState, AttackStates, Attempt,
            Behaviour, Capabilities, Dataset, Defense, DevChecks, Effects, Environment,
            ExternalEnvironment, Feedback, Fetched, Graph, Halt, Inspection, Judge, JudgeInput,
            MemoryEstimate, Models, Observation, Permit, Policies, Policy, Preparation,
            ProgramEvent, ProgramFeatures, ProgramRequest, ProgramStart, Provider, Register,
            Request, Response, RunningProgram, SampleEpisode, Screening, Search, Service,
            SessionCall, SessionStart, Step, StepSummary, Swaps, TeamProgram, Ticket, ToolSession,
            ToolUse, Topology, Training, TrainingBudget, TrainingLoop, TrainingMethod, Try,
            UserTurn, Victim,
        };
        pub use inoculate_records::record::{Blame, Failure, Payload};
    }

    /// The figures of a run.
    pub mod metrics {
        pub use inoculate_records::metrics::{DecoyFigures, Estimate, Outcomes, Summary, Tally};
    }

    /// What is kept of an episode.
    pub mod record {
        pub use inoculate_records::record::{
            AgentRecord, AttackRecord, Blame, Call, CallStatus, Channel, Cost, Failure, Outcome,
            Payload, Record, Taint, TeamMessage,
        };
    }

    /// A scenario, before and after it is checked.
    pub mod scenario {
        pub use inoculate_engine::scenario::{Draft, Scenario};
    }

    /// Playing episodes, and watching them.
    pub mod sim {
        pub use inoculate_engine::sim::{
            ActiveAttack, Agent, Arms, Case, Concurrency, Episode, EpisodeFinished, EpisodeRecord,
            EpisodeSource, EpisodeStarted, Episodes, Exchange, Finished, Fork, Job, MemberOf,
            MessageDelivered, Override, Party, Played, Simulate, Simulation, SimulationSystems,
            Sink, ToolEnvironment, play_all, rollout,
        };
    }

    /// Finds text as the stock judges do.
    pub mod text {
        pub use inoculate_core::text::{fold, mentions, sentences};
    }
}

/// All that the commands do, as calls with typed settings and results.
pub mod experiments {
    pub use inoculate_experiments::{
        AttackResults, AttackSearch, Axis, Batch, BeforeAndAfter, Checked, Comparison, Completed,
        Consent, Crossplay, CrossplayResults, Discover, Discovered, EpisodeCount, Gate, GateCheck,
        Grid, Listener, PerCaseResults, PerCaseSearch, Progress, Regression, Rescored, Run, Score,
        ServiceAddress, Setup, Shard, Sweep, Train, Tune, TuneResults, check, compare, load, merge,
        overrides,
    };
}

/// Training, and the parts of it that a plugin can replace.
pub mod learner {
    pub use inoculate_learner::{
        AllSamples, Batch, CrossEntropy, Example, ExampleMaker, Group, Groups, Grpo, Learn,
        LearnSystems, Loss, Objective, Plan, Player, Recipe, RegisterTrainable, Sample, ScoredBy,
        Side, StepReport, Token, TokenLoss, TrainablePolicy, UpdateStats, Weights,
    };
}

/// Where local models run.
pub mod local {
    pub use inoculate_local::{Backend, Device, LocalModels};
}

/// The limits on calls of endpoints.
pub mod remote {
    pub use inoculate_remote::EndpointLimits;
}

/// The HTML report of a run's folder.
pub mod report {
    pub use inoculate_report::write;
}
