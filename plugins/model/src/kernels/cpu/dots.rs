//! Products in AVX-512's bf16 instructions, which do two multiply-adds in the time of one in f32.
//!
//! Each 32-bit word of both sides holds two bf16 values of neighbouring depths, so the loops are
//! those of an f32 product half as deep. Sums stay in f32.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
pub use self::avx512::{available, multiply, round};
#[cfg(not(target_arch = "x86_64"))]
pub use self::elsewhere::{available, multiply, round};

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::{
        __m256, __m256bh, __m512, __m512bh, _mm256_mask_storeu_ps, _mm512_cvtneps_pbh,
        _mm512_dpbf16_ps, _mm512_maskz_loadu_ps,
    };
    use std::mem::transmute;

    use rten_simd::Isa;
    use rten_simd::isa::Avx512Isa;

    use crate::kernels::cpu::strip::Strip;

    type Words = <Avx512Isa as Isa>::F32;

    pub fn available() -> bool {
        Avx512Isa::new().is_some() && is_x86_feature_detected!("avx512bf16")
    }

    /// Rounds `values` into `words`, two to each. If their number is odd, the last is paired with 0.
    ///
    /// # Safety
    ///
    /// The instructions must be [`available`].
    #[target_feature(enable = "avx512f,avx512vl,avx512bf16")]
    pub unsafe fn round(values: &[f32], words: &mut [f32]) {
        let mask = |lanes: usize| (1_u32 << lanes) - 1;
        for (values, words) in values.chunks(16).zip(words.chunks_mut(8)) {
            // SAFETY: the masks keep to the chunks, and any bits are valid in either vector type.
            unsafe {
                let wide = _mm512_maskz_loadu_ps(mask(values.len()) as u16, values.as_ptr());
                let pairs = transmute::<__m256bh, __m256>(_mm512_cvtneps_pbh(wide));
                _mm256_mask_storeu_ps(words.as_mut_ptr(), mask(words.len()) as u8, pairs);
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

    pub unsafe fn round(_: &[f32], _: &mut [f32]) {
        unreachable!("the instructions are never available");
    }

    pub unsafe fn multiply(_: Strip) {
        unreachable!("the instructions are never available");
    }
}
