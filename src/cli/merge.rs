//! `inoculate merge`.

use std::path::PathBuf;

use clap::Args;
use inoculate_core::Problem;
use inoculate_records::store::{self, SUMMARY};

use super::{report, terminal};

/// Join the shards of a run or a sweep into what one machine would have written
#[derive(Args)]
#[command(after_help = "Example:
  inoculate run scripted --shard 1/2 --out a && inoculate run scripted --shard 2/2 --out b
  inoculate merge a b --out whole")]
pub struct Merge {
    /// The folders of all shards, in any order
    #[arg(required = true)]
    shards: Vec<PathBuf>,
    /// The folder to write
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Print summary.json, and nothing else, on standard output
    #[arg(long)]
    json: bool,
}

impl Merge {
    pub fn execute(self) -> Result<(), Problem> {
        inoculate_experiments::merge(&self.shards, &self.out)?;
        if self.json {
            let path = self.out.join(SUMMARY);
            terminal::show_json(&store::read_json::<serde_json::Value>(&path, u32::MAX)?)?;
        }
        report::announce(&self.out)
    }
}
