//! Arithmetic on slices of floats, in simple loops that the compiler vectorizes.

use rten_simd::{Isa, SimdOp};

/// Runs `work` with the widest vectors that this processor has, if it is marked `#[inline(always)]`.
/// Otherwise loops get only those that every processor has. The results are the same.
#[inline(always)]
pub fn widest<R>(work: impl FnOnce() -> R) -> R {
    struct Work<F>(F);
    impl<R, F: FnOnce() -> R> SimdOp for Work<F> {
        type Output = R;
        #[inline(always)]
        fn eval<I: Isa>(self, _: I) -> R {
            (self.0)()
        }
    }
    Work(work).dispatch()
}

/// [`widest`] of a block.
macro_rules! vectorized {
    ($($statement:tt)*) => {
        $crate::kernels::slices::widest(
            #[inline(always)]
            || { $($statement)* },
        )
    };
}
pub(crate) use vectorized;

pub fn dot(left: &[f32], right: &[f32]) -> f32 {
    // Separate sums, since the compiler may not reorder a single one into vectors.
    let ((left, left_rest), (right, right_rest)) =
        (left.as_chunks::<16>(), right.as_chunks::<16>());
    let sums = vectorized! {
        let mut sums = [0.0; 16];
        for (left, right) in left.iter().zip(right) {
            for lane in 0..16 {
                sums[lane] += left[lane] * right[lane];
            }
        }
        sums
    };
    let rest = left_rest.iter().zip(right_rest).map(|(left, right)| left * right);
    sums.into_iter().chain(rest).sum()
}

pub fn add(sum: &mut [f32], values: &[f32]) {
    vectorized! { sum.iter_mut().zip(values).for_each(|(sum, value)| *sum += value); }
}

pub fn scale(values: &mut [f32], factor: f32) {
    vectorized! { values.iter_mut().for_each(|value| *value *= factor); }
}

pub fn multiply(values: &mut [f32], factors: &[f32]) {
    vectorized! { values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor); }
}
