//! The few operations on lanes of `f32` that the compiler does not find by itself, for each instruction set.

use super::shorts::{self, Shorts};
use crate::sets::LANES;

/// For each lane of a block, a word with only its bit set. A loop that reads these vectorises, where one that shifts
/// does not.
pub(super) const LANE_BITS: [u64; LANES] = {
    let mut bits = [0; LANES];
    let mut lane = 0;
    while lane < LANES {
        bits[lane] = 1 << lane;
        lane += 1;
    }
    bits
};

/// A register's worth of `f32`. Only `for_best_isa!` names the x86 types, inside functions that have their features.
pub(crate) trait Vector: Copy {
    /// The same register, with lanes of `u16`.
    type Shorts: Shorts;
    /// How many numbers the register holds.
    const LANES: usize;
    /// Whether `mul_add` on plain numbers is one instruction here.
    const FMA: bool;

    /// The same number in every lane.
    fn splat(value: f32) -> Self;
    /// The first [`Self::LANES`] numbers of the slice.
    fn load(from: &[f32]) -> Self;
    /// A bit for each lane that is greater than in `other`.
    fn above(self, other: Self) -> u64;
}

/// Plain arrays, which the compiler turns into SSE2 or NEON.
#[derive(Clone, Copy)]
pub(crate) struct Portable([f32; 4]);

#[rustfmt::skip]
impl Vector for Portable {
    type Shorts = shorts::Portable;
    const LANES: usize = 4;
    const FMA: bool = cfg!(target_arch = "aarch64");

    #[inline(always)] fn splat(value: f32) -> Self { Self([value; 4]) }
    #[inline(always)] fn load(from: &[f32]) -> Self { Self(std::array::from_fn(|i| from[i])) }
    #[inline(always)] fn above(self, other: Self) -> u64 { (0..4).map(|i| u64::from(self.0[i] > other.0[i]) << i).sum() }
}

#[cfg(target_arch = "x86_64")]
pub(crate) use x86::{Avx2, Avx512};

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{Vector, shorts};
    use crate::kernel::intrinsics::methods;

    #[derive(Clone, Copy)]
    pub(crate) struct Avx2(__m256);

    impl Vector for Avx2 {
        type Shorts = shorts::Avx2;
        const LANES: usize = 8;
        const FMA: bool = true;

        methods! {
            fn splat(value: f32) -> Self { Self(_mm256_set1_ps(value)) }
            fn load(from: &[f32]) -> Self { Self(_mm256_loadu_ps(from[..8].as_ptr())) }
            fn above(self, other: Self) -> u64 { _mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GT_OQ>(self.0, other.0)) as u64 }
        }
    }

    #[derive(Clone, Copy)]
    pub(crate) struct Avx512(__m512);

    impl Vector for Avx512 {
        type Shorts = shorts::Avx512;
        const LANES: usize = 16;
        const FMA: bool = true;

        methods! {
            fn splat(value: f32) -> Self { Self(_mm512_set1_ps(value)) }
            fn load(from: &[f32]) -> Self { Self(_mm512_loadu_ps(from[..16].as_ptr())) }
            fn above(self, other: Self) -> u64 { _mm512_cmp_ps_mask::<_CMP_GT_OQ>(self.0, other.0).into() }
        }
    }
}
