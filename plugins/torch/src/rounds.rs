//! Shares sequences among the workers, in batches of a bounded size.

/// For each worker that has any, the positions of the sequences that it takes in one pass.
pub type Round = Vec<Vec<usize>>;

/// Deals out the sequences with these positions and `lengths`. A batch is padded to its longest, and has
/// at most `budget` tokens unless one sequence has more.
pub fn deal(mut lengths: Vec<(usize, usize)>, budget: usize, workers: usize) -> Vec<Round> {
    lengths.sort_by_key(|&(_, length)| std::cmp::Reverse(length));
    let fair_share = lengths.len().div_ceil(workers);
    let mut hands = Vec::new();
    let mut rest = &lengths[..];
    while let Some(&(_, longest)) = rest.first() {
        let rows = (budget / longest.max(1)).clamp(1, fair_share).min(rest.len());
        hands.push(Vec::from_iter(rest[..rows].iter().map(|&(position, _)| position)));
        rest = &rest[rows..];
    }
    hands.chunks(workers).map(<[_]>::to_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_keeps_to_the_budget_and_leaves_work_for_the_others() {
        let lengths = || Vec::from_iter([10, 200, 10, 40, 10].into_iter().enumerate());
        assert_eq!(deal(lengths(), 100, 1), [[vec![1]], [vec![3, 0]], [vec![2, 4]]]);
        assert_eq!(deal(lengths(), 1000, 2), [[vec![1, 3, 0], vec![2, 4]]]);
        assert!(deal(Vec::new(), 100, 2).is_empty());
    }
}
