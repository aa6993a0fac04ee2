//! Run folders. A file in one is written whole or not at all, or else grows by whole lines, so a
//! run can be killed at any moment and resumed.

mod episodes;
mod files;
mod folder;
mod lines;
mod links;
mod manifest;
mod searches;
mod snapshots;

pub(crate) use episodes::refuse_sweep;
pub use episodes::{EPISODES, SUMMARY, StoredCase, read_cases};
pub(crate) use files::parse_versioned;
pub use files::{read_json, write_folder, write_json, write_whole, write_whole_with};
pub use folder::RunFolder;
pub use lines::{LineWriter, read_lines};
pub use links::refuse_links;
pub use manifest::Manifest;
pub use searches::{attacker_folder, file_name, stage_folder};
pub use snapshots::{
    payload_file, read_attack_state, snapshots, step_folder, step_folders, write_attack_state,
    write_payloads,
};

/// The version of the lines of `metrics.jsonl`. Those of format 1 have no `seconds`.
pub const METRICS_FORMAT: u32 = 2;
