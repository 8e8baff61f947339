//! Picks the best instruction set that the processor has, and runs kernels that are compiled for it.

use std::sync::LazyLock;

/// An instruction set that this processor has. Only [`Isa::available`] makes one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Isa(Level);

/// The instruction sets that kernels are compiled for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    /// Plain SSE2 on x86-64. On AArch64 the baseline is NEON, with fused multiply-add.
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

impl Isa {
    /// All that this processor has, slowest first.
    pub(crate) fn available() -> Vec<Self> {
        #[cfg_attr(not(target_arch = "x86_64"), allow(unused_mut))]
        let mut found = vec![Self(Level::Baseline)];
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            found.push(Self(Level::Avx2));
            if is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
            {
                found.push(Self(Level::Avx512));
            }
        }
        found
    }

    pub(crate) fn best() -> Self {
        static BEST: LazyLock<Isa> = LazyLock::new(|| Isa::available().pop().unwrap_or(Isa(Level::Baseline)));
        *BEST
    }

    pub(crate) fn level(self) -> Level {
        self.0
    }
}

/// Defines a function that takes an [`Isa`] ahead of the given parameters, and runs a kernel compiled for it.
///
/// The kernel is generic over a [`Vector`](super::vector::Vector). It must be `#[inline(always)]`, as must all that it
/// calls, since only inlined code gets the instruction set's features.
macro_rules! for_best_isa {
    (
        $(#[$doc:meta])*
        $visibility:vis fn $name:ident($($parameter:ident: $type:ty),*) $(-> $result:ty)? = $($kernel:ident)::+
    ) => {
        $(#[$doc])*
        $visibility fn $name(isa: $crate::kernel::Isa, $($parameter: $type),*) $(-> $result)? {
            use $crate::kernel::{Level, vector};

            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx2,fma")]
            fn avx2($($parameter: $type),*) $(-> $result)? {
                $($kernel)::+::<vector::Avx2>($($parameter),*)
            }
            #[cfg(target_arch = "x86_64")]
            #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx2,fma")]
            fn avx512($($parameter: $type),*) $(-> $result)? {
                $($kernel)::+::<vector::Avx512>($($parameter),*)
            }
            match isa.level() {
                Level::Baseline => $($kernel)::+::<vector::Portable>($($parameter),*),
                // SAFETY: `Isa::available` gives out this level only after it has detected these features.
                #[cfg(target_arch = "x86_64")]
                Level::Avx2 => unsafe { avx2($($parameter),*) },
                // SAFETY: as above.
                #[cfg(target_arch = "x86_64")]
                Level::Avx512 => unsafe { avx512($($parameter),*) },
            }
        }
    };
}

pub(crate) use for_best_isa;
