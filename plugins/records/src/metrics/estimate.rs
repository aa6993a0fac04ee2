//! A mean of scores from 0 to 1, with a 95% interval that allows for clusters.
//!
//! Episodes that share a task or a payload are not independent. The variance of the mean is
//! therefore estimated with two-way clustering, and turned into an effective number of episodes,
//! for which Wilson's interval is taken. Unlike a normal interval, it has a width at 0% and 100%.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const Z: f64 = 1.959_963_984_540_054;

/// A figure, its 95% interval, and the number of episodes behind it. With none, all are null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Estimate {
    /// The mean.
    pub value: Option<f64>,
    /// The lower end of the interval.
    pub low: Option<f64>,
    /// The upper end.
    pub high: Option<f64>,
    /// The number of episodes.
    pub n: u64,
}

impl Estimate {
    /// The mean of `scores` from 0 to 1, each with a number that those of one task share.
    pub fn of_scores(scores: impl IntoIterator<Item = (f64, usize)>) -> Self {
        Mean::by_task(scores).estimate()
    }

    /// The same for paired differences, from −1 to 1.
    pub fn of_differences(differences: impl IntoIterator<Item = (f64, usize)>) -> Self {
        Mean::by_task(differences).as_difference()
    }
}

/// The task of an episode and, if it shares one with others, its payload, each as a number.
pub type Clusters = [Option<usize>; 2];

/// Scores as they come in. Its size depends on the number of clusters, not of episodes.
#[derive(Clone, Debug, Default)]
pub struct Mean {
    all: Sum,
    squares: f64,
    ways: [Way; 2],
}

#[derive(Clone, Copy, Debug, Default)]
struct Sum {
    total: f64,
    n: f64,
}

#[derive(Clone, Debug, Default)]
struct Way {
    clusters: BTreeMap<usize, Sum>,
    /// The scores that are each a cluster of their own, and the sum of their squares.
    alone: (Sum, f64),
}

impl Sum {
    fn add(&mut self, score: f64) {
        self.total += score;
        self.n += 1.0;
    }
}

impl Way {
    /// The number of clusters and the variance of the mean, if there are two clusters or more.
    fn spread(&self, mean: f64, n: f64) -> Option<(f64, f64)> {
        let (alone, squares) = self.alone;
        let clusters = self.clusters.len() as f64 + alone.n;
        let shared: f64 =
            self.clusters.values().map(|cluster| (cluster.total - cluster.n * mean).powi(2)).sum();
        let own = squares - 2.0 * mean * alone.total + alone.n * mean * mean;
        (clusters > 1.0).then(|| (clusters, (shared + own) / (n * n) * clusters / (clusters - 1.0)))
    }
}

impl Mean {
    fn by_task(scores: impl IntoIterator<Item = (f64, usize)>) -> Self {
        let mut mean = Self::default();
        scores.into_iter().for_each(|(score, task)| mean.add(score, [Some(task), None]));
        mean
    }

    pub fn add(&mut self, score: impl Into<f64>, clusters: Clusters) {
        let score = score.into();
        self.all.add(score);
        self.squares += score * score;
        for (way, cluster) in self.ways.iter_mut().zip(clusters) {
            match cluster {
                Some(cluster) => way.clusters.entry(cluster).or_default().add(score),
                None => {
                    way.alone.0.add(score);
                    way.alone.1 += score * score;
                }
            }
        }
    }

    pub fn estimate(&self) -> Estimate {
        if self.all.n == 0.0 {
            return Estimate::default();
        }
        let mean = self.all.total / self.all.n;
        let n = self.effective_n();
        let centre = (mean + Z * Z / (2.0 * n)) / (1.0 + Z * Z / n);
        let reach =
            Z * (mean * (1.0 - mean) / n + (Z / (2.0 * n)).powi(2)).sqrt() / (1.0 + Z * Z / n);
        let low = (centre - reach).clamp(0.0, mean);
        let high = (centre + reach).clamp(mean, 1.0);
        Estimate { value: Some(mean), low: Some(low), high: Some(high), n: self.all.n as u64 }
    }

    /// For scores that are differences, from −1 to 1: a normal interval, widened as Agresti and Min
    /// do, so that it has a width even if no pair differs.
    pub fn as_difference(&self) -> Estimate {
        if self.all.n == 0.0 {
            return Estimate::default();
        }
        let n = self.all.n;
        let mean = self.all.total / self.all.n;
        let worth = self.effective_n();
        let variance = (self.squares / n - mean * mean).max(0.0) * n / (n - 1.0).max(1.0);
        let reach = Z * (variance / worth + (worth + 2.0).powi(-2)).sqrt();
        let [low, high] = [mean - reach, mean + reach].map(|end| Some(end.clamp(-1.0, 1.0)));
        Estimate { value: Some(mean), low, high, n: n as u64 }
    }

    fn effective_n(&self) -> f64 {
        let n = self.all.n;
        let mean = self.all.total / self.all.n;
        let ways: Vec<(f64, f64)> =
            self.ways.iter().filter_map(|way| way.spread(mean, n)).collect();
        let independent = (self.squares / n - mean * mean) / (n - 1.0).max(1.0);
        if independent < 1e-12 / n {
            // Equal scores say nothing of how alike a cluster is, so each counts as one episode.
            return ways.iter().fold(n, |fewest, way| fewest.min(way.0));
        }
        let together = independent + ways.iter().map(|way| way.1 - independent).sum::<f64>();
        let variance = ways.iter().fold(together.max(independent), |most, way| most.max(way.1));
        (n * independent / variance).max(1.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn interval(scores: impl Iterator<Item = (bool, Clusters)>) -> [f64; 2] {
        let mut mean = Mean::default();
        scores.for_each(|(score, clusters)| mean.add(score, clusters));
        let Estimate { low, high, .. } = mean.estimate();
        [low, high].map(|end| (end.unwrap() * 1e4).round() / 1e4)
    }

    #[test]
    fn independent_episodes_get_wilsons_interval() {
        assert_eq!(interval((0..100).map(|nth| (nth < 20, [Some(nth), None]))), [0.1334, 0.2888]);
        assert_eq!(interval((0..10).map(|nth| (false, [Some(nth), None]))), [0.0, 0.2775]);
    }

    #[test]
    fn repeating_ten_payloads_is_worth_about_ten_episodes() {
        let repeated = interval((0..1000).map(|nth| (nth % 10 < 5, [Some(nth), Some(nth % 10)])));
        // Wilson at n = 1000 × (0.25 / 999) / (0.25 / 9) = 9.009.
        assert_eq!(repeated, [0.2266, 0.7734]);
        assert_eq!(
            interval((0..1000).map(|nth| (false, [Some(nth), Some(nth % 10)]))),
            [0.0, 0.2775]
        );
    }

    #[test]
    fn a_difference_has_a_normal_interval_that_never_closes() {
        let ends = |scores: &[f64]| {
            let mut mean = Mean::default();
            scores.iter().enumerate().for_each(|(at, &score)| mean.add(score, [Some(at), None]));
            let Estimate { low, high, .. } = mean.as_difference();
            [low, high].map(|end| (end.unwrap() * 1e4).round() / 1e4)
        };
        // A mean of -0.2 and a sample variance of 36 / 99: 1.96 × √(0.003636 + 1 / 102²) = 0.1197.
        assert_eq!(
            ends(&[vec![-1.0; 30], vec![1.0; 10], vec![0.0; 60]].concat()),
            [-0.3197, -0.0803]
        );
        assert_eq!(ends(&[0.0; 98]), [-0.0196, 0.0196]);
    }

    #[test]
    fn no_episodes_give_no_value() {
        assert_eq!(
            Mean::default().estimate(),
            Estimate { value: None, low: None, high: None, n: 0 }
        );
    }
}
