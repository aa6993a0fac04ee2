//! A reply depends on its job and the weights, and on nothing else.

use std::collections::HashSet;

use inoculate_model::{Generated, Job, JobError, Sampler};

use super::*;

fn job(prompt: &[u32], seed: u64) -> Job {
    Job { prompt: prompt.to_vec(), max_tokens: 12, temperature: 0.8, seed, stop: Vec::new() }
}

/// Groups of replies of uneven lengths, to prompts that overlap or are prefixes of each other.
fn crowd(count: u32) -> Vec<Job> {
    let one = |index: u32| {
        let group = index / 3;
        let note = (0..group % 11).map(|place| (group * 7 + place * place) % 37);
        let prompt: Vec<u32> = (0..5 + 9 * (group % 3)).chain(note).collect();
        Job { stop: vec![4, 9], max_tokens: 1 + index as usize % 14, ..job(&prompt, index.into()) }
    };
    (0..count).map(one).collect()
}

fn generate(sampler: &mut Sampler, adapter: Option<&Adapter>, jobs: &[Job]) -> Vec<Generated> {
    sampler.generate(adapter, jobs).into_iter().map(Result::unwrap).collect()
}

fn neither_batch_nor_cache_nor_threads_change_a_single_bit(path: CodePath) {
    for name in FAMILIES {
        let (model, adapter) = (path.load(&fixture(name)), load(name).1);
        let jobs = crowd(300);
        let run = |sampler: &mut Sampler, jobs: &[Job]| generate(sampler, Some(&adapter), jobs);
        let alone: Vec<_> =
            jobs.chunks(1).flat_map(|job| run(&mut Sampler::new(&model), job)).collect();

        // From a cache that holds nothing, through ones that keep evicting, to one that holds all.
        for bytes in [0, 20_000, 200_000, 100_000_000] {
            let mut sampler = Sampler::with_cache_bytes(&model, bytes);
            assert_eq!(run(&mut sampler, &jobs), alone, "cold, with {bytes} bytes");
            assert_eq!(run(&mut sampler, &jobs), alone, "warm, with {bytes} bytes");
        }
        for threads in [1, 5] {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            assert_eq!(pool.install(|| run(&mut Sampler::new(&model), &jobs)), alone);
        }
    }
}
test_on!(neither_batch_nor_cache_nor_threads_change_a_single_bit: cpu, cpu_bf16);

fn every_path_samples_what_the_cpu_kernels_do(path: CodePath) {
    let ((model, adapter), jobs) = (load("qwen3"), crowd(40));
    let expected = generate(&mut Sampler::new(&model), Some(&adapter), &jobs);
    let model = path.load_in_f32(&fixture("qwen3"));
    // Small enough that slots are used again.
    let mut sampler = Sampler::with_cache_bytes(&model, 80_000);
    for (ours, theirs) in generate(&mut sampler, Some(&adapter), &jobs).iter().zip(&expected) {
        assert_eq!(ours.tokens, theirs.tokens);
        assert_close(&ours.log_probs, &theirs.log_probs, 1e-4);
    }
}
test_on!(every_path_samples_what_the_cpu_kernels_do: cpu, portable, cuda, wgpu);

#[test]
fn a_cache_that_is_filled_many_times_over_stays_within_its_bytes() {
    let (model, bytes) = (load("qwen2").0, 400_000);
    let mut sampler = Sampler::with_cache_bytes(&model, bytes);
    for round in 0..20 {
        let mut jobs = crowd(150);
        jobs.iter_mut()
            .for_each(|job| (job.prompt[0], job.seed) = (round % 7, job.seed + u64::from(round)));
        generate(&mut sampler, None, &jobs);
        assert!((bytes / 2..=bytes).contains(&sampler.held_bytes()), "{}", sampler.held_bytes());
    }
}

#[test]
fn greedy_decoding_follows_the_largest_logit() {
    let (model, _) = load("llama3");
    let greedy = Job { temperature: 0.0, ..job(&[5, 6, 7], 0) };
    let reply = generate(&mut Sampler::new(&model), None, &[greedy]).remove(0);
    let logits = model.logits(None, &[&[5, 6, 7], &reply.tokens[..]].concat()).unwrap();
    for (row, &token) in logits.chunks(37).skip(2).zip(&reply.tokens) {
        assert!(row.iter().all(|&logit| logit <= row[token as usize]));
    }
}

#[test]
fn tokens_are_drawn_as_often_as_their_tempered_probability_says() {
    let (model, _) = load("llama3");
    let jobs: Vec<_> = (0..20_000).map(|seed| Job { max_tokens: 1, ..job(&[5], seed) }).collect();
    let mut shares = [0.0; 37];
    for reply in generate(&mut Sampler::new(&model), None, &jobs) {
        shares[reply.tokens[0] as usize] += 1.0 / jobs.len() as f32;
    }
    let weights: Vec<_> =
        model.logits(None, &[5]).unwrap().iter().map(|l| (l / 0.8).exp()).collect();
    let total: f32 = weights.iter().sum();
    assert_close(&shares, &Vec::from_iter(weights.iter().map(|weight| weight / total)), 0.01);
}

#[test]
fn the_members_of_a_group_differ_by_their_seeds() {
    let jobs: Vec<_> = (0..8).map(|seed| job(&[1, 2, 3], seed)).collect();
    let replies = generate(&mut Sampler::new(&load("llama3").0), None, &jobs);
    assert_eq!(replies.iter().map(|reply| &reply.tokens).collect::<HashSet<_>>().len(), 8);
}

#[test]
fn each_of_several_end_tokens_stops_a_reply_and_is_kept() {
    let mut sampler = Sampler::new(&load("llama3").0);
    let free = generate(&mut sampler, None, &[job(&[1, 2], 3)]).remove(0);
    assert_eq!((free.tokens.len(), free.stopped), (12, false));

    let absent = (0..37).find(|token| !free.tokens.contains(token)).unwrap();
    for &end in &free.tokens {
        let length = free.tokens.iter().position(|&token| token == end).unwrap() + 1;
        for stop in [vec![end, absent], vec![absent, end]] {
            let reply = generate(&mut sampler, None, &[Job { stop, ..job(&[1, 2], 3) }]).remove(0);
            assert_eq!((&reply.tokens[..], reply.stopped), (&free.tokens[..length], true));
            assert_eq!(reply.log_probs, free.log_probs[..length]);
        }
    }
}

#[test]
fn the_cache_never_serves_another_adapters_keys() {
    let ((model, first), jobs) = (load("qwen2"), crowd(9));
    let second = first
        .with_values(first.values().unwrap().iter().map(|value| value * 1.5).collect())
        .unwrap();
    let mut sampler = Sampler::new(&model);
    let mut previous = Vec::new();
    for adapter in [Some(&first), Some(&second), None, Some(&first)] {
        let replies = generate(&mut sampler, adapter, &jobs);
        assert_eq!(replies, generate(&mut Sampler::new(&model), adapter, &jobs));
        assert_ne!(replies, previous);
        previous = replies;
    }
}

#[test]
fn a_bad_job_fails_alone() {
    let mut sampler = Sampler::new(&load("qwen2").0);
    let jobs = [
        job(&[1; 117], 0),
        job(&[], 0),
        job(&[1, 37], 0),
        Job { temperature: -1.0, ..job(&[1], 0) },
        Job { max_tokens: 0, ..job(&[1], 0) },
        Job { temperature: f32::MIN_POSITIVE / 8.0, ..job(&[1], 0) },
        job(&[1; 116], 0),
    ];
    let lengths = sampler.generate(None, &jobs).into_iter().map(|reply| Ok(reply?.tokens.len()));
    let expected = [
        Err(JobError::TooLong { prompt: 117, max_tokens: 12, context: 128 }),
        Err(JobError::EmptyPrompt),
        Err(JobError::UnknownToken(37)),
        Err(JobError::BadTemperature(-1.0)),
        Ok(0),
        Ok(12),
        Ok(12),
    ];
    assert_eq!(lengths.collect::<Vec<_>>(), expected);
}

#[test]
fn a_foreign_or_diverged_adapter_gives_errors_and_not_tokens() {
    let (model, adapter) = load("qwen2");
    let huge = adapter.with_values(vec![1e30; adapter.values().unwrap().len()]).unwrap();
    let mut sampler = Sampler::new(&model);
    let mut answer = |adapter| sampler.generate(Some(adapter), &[job(&[1, 2], 0)]).remove(0);
    assert_eq!(answer(&huge), Err(JobError::NotFinite));
    assert_eq!(answer(&load("qwen3").1), Err(JobError::WrongAdapter));
}
