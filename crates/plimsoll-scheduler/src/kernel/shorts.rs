//! The operations on lanes of `u16` that the coarse kernel needs, for each instruction set.

/// A register's worth of `u16`. Sums and products wrap around.
pub(crate) trait Shorts: Copy {
    /// How many numbers the register holds.
    const LANES: usize;

    /// The same number in every lane.
    fn splat(value: u16) -> Self;
    /// The first [`Self::LANES`] numbers of the slice.
    fn load(from: &[u16]) -> Self;
    fn add(self, other: Self) -> Self;
    /// The difference, or 0 where that would be negative.
    fn less(self, other: Self) -> Self;
    fn mul(self, other: Self) -> Self;
    /// The upper half of the product, which is to multiply by `factor / 65536`.
    fn scale(self, factor: Self) -> Self;
    fn shift_right(self, bits: i32) -> Self;
    /// A bit for each lane that is greater than in `other`, when both are read as signed.
    fn above(self, other: Self) -> u64;
}

/// A plain array, which the compiler turns into SSE2 or NEON.
#[derive(Clone, Copy)]
pub(crate) struct Portable([u16; 8]);

impl Portable {
    #[inline(always)]
    fn zip(self, other: Self, operation: impl Fn(u16, u16) -> u16) -> Self {
        Self(std::array::from_fn(|i| operation(self.0[i], other.0[i])))
    }
}

#[rustfmt::skip]
impl Shorts for Portable {
    const LANES: usize = 8;

    #[inline(always)] fn splat(value: u16) -> Self { Self([value; 8]) }
    #[inline(always)] fn load(from: &[u16]) -> Self { Self(std::array::from_fn(|i| from[i])) }
    #[inline(always)] fn add(self, other: Self) -> Self { self.zip(other, u16::wrapping_add) }
    #[inline(always)] fn less(self, other: Self) -> Self { self.zip(other, u16::saturating_sub) }
    #[inline(always)] fn mul(self, other: Self) -> Self { self.zip(other, u16::wrapping_mul) }
    #[inline(always)] fn scale(self, factor: Self) -> Self { self.zip(factor, |a, b| ((u32::from(a) * u32::from(b)) >> 16) as u16) }
    #[inline(always)] fn shift_right(self, bits: i32) -> Self { Self(self.0.map(|a| a >> bits)) }
    #[inline(always)] fn above(self, other: Self) -> u64 { (0..8).map(|i| u64::from(self.0[i] as i16 > other.0[i] as i16) << i).sum() }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::Shorts;
    use crate::kernel::intrinsics::methods;

    #[derive(Clone, Copy)]
    pub(crate) struct Avx2(__m256i);

    impl Shorts for Avx2 {
        const LANES: usize = 16;

        methods! {
            fn splat(value: u16) -> Self { Self(_mm256_set1_epi16(value as i16)) }
            fn load(from: &[u16]) -> Self { Self(_mm256_loadu_si256(from[..16].as_ptr().cast())) }
            fn add(self, other: Self) -> Self { Self(_mm256_add_epi16(self.0, other.0)) }
            fn less(self, other: Self) -> Self { Self(_mm256_subs_epu16(self.0, other.0)) }
            fn mul(self, other: Self) -> Self { Self(_mm256_mullo_epi16(self.0, other.0)) }
            fn scale(self, factor: Self) -> Self { Self(_mm256_mulhi_epu16(self.0, factor.0)) }
            fn shift_right(self, bits: i32) -> Self { Self(_mm256_srl_epi16(self.0, _mm_cvtsi32_si128(bits))) }
            fn above(self, other: Self) -> u64 {
                let words = _mm256_cmpgt_epi16(self.0, other.0);
                let bytes = _mm_packs_epi16(_mm256_castsi256_si128(words), _mm256_extracti128_si256::<1>(words));
                _mm_movemask_epi8(bytes) as u64
            }
        }
    }

    #[derive(Clone, Copy)]
    pub(crate) struct Avx512(__m512i);

    impl Shorts for Avx512 {
        const LANES: usize = 32;

        methods! {
            fn splat(value: u16) -> Self { Self(_mm512_set1_epi16(value as i16)) }
            fn load(from: &[u16]) -> Self { Self(_mm512_loadu_si512(from[..32].as_ptr().cast())) }
            fn add(self, other: Self) -> Self { Self(_mm512_add_epi16(self.0, other.0)) }
            fn less(self, other: Self) -> Self { Self(_mm512_subs_epu16(self.0, other.0)) }
            fn mul(self, other: Self) -> Self { Self(_mm512_mullo_epi16(self.0, other.0)) }
            fn scale(self, factor: Self) -> Self { Self(_mm512_mulhi_epu16(self.0, factor.0)) }
            fn shift_right(self, bits: i32) -> Self { Self(_mm512_srl_epi16(self.0, _mm_cvtsi32_si128(bits))) }
            fn above(self, other: Self) -> u64 { _mm512_cmpgt_epi16_mask(self.0, other.0).into() }
        }
    }
}
