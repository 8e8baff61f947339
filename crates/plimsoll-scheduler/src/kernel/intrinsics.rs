//! A short way to wrap x86 instructions in methods.

/// Defines methods whose bodies call intrinsics.
macro_rules! methods {
    ($(fn $name:ident($($parameters:tt)*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        fn $name($($parameters)*) $(-> $result)? {
            // SAFETY: only `for_best_isa!` names the x86 types, inside functions that have their features. Each pointer
            // is to a slice that has just been cut to the length of the vector.
            unsafe { $body }
        }
    )*};
}

pub(super) use methods;
