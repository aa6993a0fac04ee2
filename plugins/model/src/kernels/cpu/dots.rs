//! Products in AVX-512's bf16 instructions, which do two multiply-adds in the time of one in f32.
//!
//! Each 32-bit word of both sides holds two bf16 values of neighbouring depths, so the loops are
//! those of an f32 product half as deep. Sums stay in f32.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
use self::avx512 as instructions;
#[cfg(not(target_arch = "x86_64"))]
use self::elsewhere as instructions;
pub use self::instructions::{available, multiply};

/// The words of a vector.
pub const LANES: usize = 16;

/// Rounds `values` into `words`, two to each. If their number is odd, the last is paired with 0.
pub fn round(values: &[f32], words: &mut [f32]) {
    assert!(available() && words.len() == values.len().div_ceil(2));
    // SAFETY: the instructions are available, and the words hold the values.
    unsafe { instructions::round::<false>(values, 0, words) }
}

/// The same after `skipped` zeros, of which there may be one, and with the earlier value of each
/// pair in the upper half. The instruction adds that half first, so a sum is then the same to the
/// last bit however its terms fall into pairs.
pub fn round_in_order(values: &[f32], skipped: usize, words: &mut [f32]) {
    assert!(available() && skipped < 2 && words.len() == (skipped + values.len()).div_ceil(2));
    // SAFETY: as in `round`.
    unsafe { instructions::round::<true>(values, skipped, words) }
}

/// `value` rounded to bf16, in the upper half of a word.
#[inline(always)]
pub fn upper_half(value: f32) -> u32 {
    let bits = value.to_bits();
    bits.wrapping_add(0x7fff + (bits >> 16 & 1)) & !0xffff
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::{
        __m512, __m512bh, __m512i, _mm512_cvtne2ps_pbh, _mm512_dpbf16_ps, _mm512_loadu_ps,
        _mm512_mask_storeu_epi32, _mm512_maskz_loadu_ps, _mm512_rol_epi32, _mm512_storeu_si512,
    };
    use std::mem::transmute;

    use rten_simd::Isa;
    use rten_simd::isa::Avx512Isa;

    use crate::kernels::cpu::strip::Strip;

    type Words = <Avx512Isa as Isa>::F32;

    pub fn available() -> bool {
        Avx512Isa::new().is_some() && is_x86_feature_detected!("avx512bf16")
    }

    /// # Safety
    ///
    /// The instructions must be [`available`], `skipped` must be 0 or 1, and `words` must have
    /// exactly the length for that many zeros and the `values`.
    #[target_feature(enable = "avx512f,avx512vl,avx512bf16")]
    pub unsafe fn round<const SWAPS: bool>(values: &[f32], skipped: usize, words: &mut [f32]) {
        let (start, end) = (values.as_ptr().wrapping_sub(skipped), skipped + values.len());
        let pair = |low, high| {
            // SAFETY: any bits are valid in either vector type.
            let pairs = unsafe { transmute::<__m512bh, __m512i>(_mm512_cvtne2ps_pbh(high, low)) };
            if SWAPS { _mm512_rol_epi32::<16>(pairs) } else { pairs }
        };
        let first_lanes = |count: usize| ((1_u64 << count.min(32)) - 1) as u32;
        for (at, words) in (0..).step_by(32).zip(words.chunks_mut(16)) {
            let (low, high) = (start.wrapping_add(at), start.wrapping_add(at + 16));
            let mask = first_lanes(end - at) & !first_lanes(skipped.saturating_sub(at));
            // SAFETY: the mask has a bit for each lane within `values`, and only those are read.
            // With all of them, `words` is a whole vector.
            unsafe {
                if mask == u32::MAX {
                    let pairs = pair(_mm512_loadu_ps(low), _mm512_loadu_ps(high));
                    _mm512_storeu_si512(words.as_mut_ptr().cast(), pairs);
                } else {
                    let low = _mm512_maskz_loadu_ps(mask as u16, low);
                    let pairs = pair(low, _mm512_maskz_loadu_ps((mask >> 16) as u16, high));
                    let stored = first_lanes(words.len()) as u16;
                    _mm512_mask_storeu_epi32(words.as_mut_ptr().cast(), stored, pairs);
                }
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Strip::multiply`], and the instructions must be [`available`].
    #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,avx512bf16")]
    pub unsafe fn multiply(strip: Strip) {
        let isa = Avx512Isa::new().expect("the caller vouches for the instructions");
        // SAFETY: any bits are valid in either vector type.
        let pairs = |words: Words| unsafe { transmute::<__m512, __m512bh>(words.0) };
        let add_dots = |left, right, sum: Words| {
            Words::from(_mm512_dpbf16_ps(sum.0, pairs(left), pairs(right)))
        };
        // SAFETY: the caller vouches for the strip.
        unsafe { strip.multiply_with(isa, add_dots) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod elsewhere {
    use crate::kernels::cpu::strip::Strip;

    pub fn available() -> bool {
        false
    }

    pub unsafe fn round<const SWAPS: bool>(_: &[f32], _: usize, _: &mut [f32]) {
        unreachable!("the instructions are never available");
    }

    pub unsafe fn multiply(_: Strip) {
        unreachable!("the instructions are never available");
    }
}
