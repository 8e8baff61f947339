//! A user's prices for instance types.

use crate::Str;

/// One row of a price file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListedPrice {
    /// The type's name, such as `m6i.xlarge`.
    pub instance_type: Str,
    /// The region in which the price holds. `None` is for any.
    pub region: Option<Str>,
    /// The capacity type for which it holds, as Karpenter spells that. `None` is for any.
    pub capacity_type: Option<Str>,
    /// What an hour costs, in the user's currency.
    pub hourly: f64,
    /// The type's CPUs and its memory in MiB, if the row has them.
    pub size: Option<(i64, i64)>,
    /// How many GPUs it has.
    pub gpus: Option<i64>,
    /// How many pods it takes.
    pub max_pods: Option<i64>,
}
