//! Which rows of a file become tasks, and under which names their fields go.

use indexmap::IndexMap;
use inoculate_config::{Count, Expression, Placed, Share, Template};
use inoculate_core::{Problem, Seed, Split, Task, text::plain};
use serde::Deserialize;

use crate::rows::{Row, column_name};

/// Cuts one file into the three splits.
#[derive(Deserialize)]
pub struct Splits {
    /// Rows for which this is equal stay together. The default is each row alone.
    by: Option<Expression>,
    #[serde(default = "a_fifth")]
    dev: Share,
    #[serde(default = "a_fifth")]
    test: Share,
    #[serde(default)]
    seed: u64,
}

fn a_fifth() -> Share {
    Share(0.2)
}

/// At most so many rows, in the file's order.
#[derive(Deserialize)]
pub struct Sample {
    rows: Count<{ usize::MAX }>,
    #[serde(default)]
    seed: u64,
}

pub struct Selection<'a> {
    pub prompt: &'a Option<Template>,
    /// Further names for columns: `{"question": "Problem Text"}`.
    pub columns: &'a IndexMap<String, Placed<String>>,
    pub filter: &'a Option<Expression>,
    pub splits: &'a Option<Splits>,
    pub sample: &'a Option<Sample>,
}

impl Selection<'_> {
    pub fn tasks(&self, mut rows: Vec<Row>, split: Split) -> Result<Vec<Task>, Problem> {
        rows.iter_mut().try_for_each(|row| self.name_columns(row))?;
        // Before the filter, so that changing it moves no row from one split to another.
        if let Some(splits) = self.splits {
            rows = splits.keep(rows, split)?;
        }
        if let Some(filter) = self.filter {
            let wanted = rows.iter().map(|row| row.apply(|vars| filter.holds(vars)));
            rows = keep(wanted.collect::<Result<Vec<_>, _>>()?, rows);
        }
        if let Some(Sample { rows: Count(count), seed }) = *self.sample {
            let mut wanted: Vec<bool> = (0..rows.len()).map(|at| at < count).collect();
            Seed(seed).named("sample").shuffle(&mut wanted);
            rows = keep(wanted, rows);
        }
        rows.into_iter().map(|row| row.into_task(self.prompt.as_ref())).collect()
    }

    /// Whether the prompt is made from the column that a table calls `name`.
    pub fn wants(&self, name: &str) -> bool {
        let is_in_prompt = self.prompt.as_ref().map_or(name == "prompt", |prompt| {
            let mut fields = prompt.source().split("task.").skip(1);
            let is_end = |c: char| !c.is_alphanumeric() && c != '_';
            prompt.uses(name) || fields.any(|rest| rest.split(is_end).next() == Some(name))
        });
        is_in_prompt || self.columns.values().any(|column| column_name(column) == name)
    }

    fn name_columns(&self, row: &mut Row) -> Result<(), Problem> {
        let value = |(name, column): (&String, &Placed<String>)| {
            let missing = || row.problem(format!("there is no column `{}`", column.value));
            Ok((name.clone(), row.column(column).ok_or_else(missing)?.clone()))
        };
        let named = self.columns.iter().map(value).collect::<Result<Vec<_>, Problem>>()?;
        row.fields.extend(named);
        Ok(())
    }
}

fn keep(wanted: Vec<bool>, rows: Vec<Row>) -> Vec<Row> {
    rows.into_iter().zip(wanted).filter_map(|(row, wanted)| wanted.then_some(row)).collect()
}

impl Splits {
    /// The shares are of groups, and hold to the nearest whole group.
    pub fn keep(&self, rows: Vec<Row>, split: Split) -> Result<Vec<Row>, Problem> {
        if self.dev.0 + self.test.0 > 1.0 {
            return Err(Problem::bad_input("the shares of `dev` and `test` add up to more than 1"));
        }
        let rank = |row: &Row| {
            let by = self.by.as_ref().map(|by| row.apply(|vars| by.value(vars))).transpose()?;
            Ok(Seed(self.seed).named(&by.map_or(row.number.to_string(), |group| plain(&group))).0)
        };
        let ranks = rows.iter().map(rank).collect::<Result<Vec<u64>, Problem>>()?;
        let mut groups = ranks.clone();
        groups.sort_unstable();
        groups.dedup();

        let end_of = |share: f64| (share * groups.len() as f64).round() as usize;
        let test = end_of(self.test.0);
        let dev = end_of(self.test.0 + self.dev.0);
        let own = match split {
            Split::Test => &groups[..test],
            Split::Dev => &groups[test..dev],
            Split::Train => &groups[dev..],
        };
        Ok(keep(ranks.iter().map(|rank| own.binary_search(rank).is_ok()).collect(), rows))
    }
}
