//! What an hour of a node costs: by the user's file, by Karpenter's overlays, or else by an estimate.

use std::cmp::Reverse;
use std::sync::Arc;

use foldhash::HashMap;
use plimsoll_model::cloud::{Cloud, GPU};
use plimsoll_model::*;

/// What the estimate takes an hour of a core, of a GiB and of a GPU to cost. They are near the clouds' list prices in
/// US dollars, and the same for every capacity type.
pub const RATES: [f64; 3] = [0.032, 0.004, 0.8];

/// The labels by which the clouds mark a node that they may take back, each with its value.
const SPOT_LABELS: [(&str, &str); 4] = [
    ("eks.amazonaws.com/capacityType", "SPOT"),
    ("cloud.google.com/gke-spot", "true"),
    ("cloud.google.com/gke-preemptible", "true"),
    ("kubernetes.azure.com/scalesetpriority", "spot"),
];

/// What an hour of one node or more costs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Price {
    /// The amount, in the currency of the user's prices.
    pub hourly: f64,
    /// Whether any of it comes from [`RATES`].
    pub is_estimate: bool,
}

impl std::iter::Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::default(), |total, price| Self {
            hourly: total.hourly + price.hourly,
            is_estimate: total.is_estimate || price.is_estimate,
        })
    }
}

/// All that the input says of prices.
#[derive(Debug, Default)]
pub struct Pricing {
    rows_by_type: HashMap<Str, Vec<ListedPrice>>,
    /// The overlays, with the one that counts most first.
    overlays: Vec<Arc<NodeOverlay>>,
}

impl Pricing {
    pub(crate) fn new(rows: &[ListedPrice], mut overlays: Vec<Arc<NodeOverlay>>) -> Self {
        let mut rows_by_type = HashMap::<Str, Vec<ListedPrice>>::default();
        for row in rows {
            rows_by_type.entry(row.instance_type.to_lowercase().into()).or_default().push(row.clone());
        }
        overlays.sort_by_key(|overlay| Reverse((overlay.weight, overlay.meta.name.clone())));
        Self { rows_by_type, overlays }
    }

    /// Whether the user has given a price file.
    pub fn has_file(&self) -> bool {
        !self.rows_by_type.is_empty()
    }

    pub(crate) fn has_overlays(&self) -> bool {
        !self.overlays.is_empty()
    }

    /// The types that the file names.
    pub(crate) fn listed_types(&self) -> impl Iterator<Item = &Str> {
        self.rows_by_type.values().map(|rows| &rows[0].instance_type)
    }

    pub(crate) fn rows_of(&self, instance_type: &str) -> &[ListedPrice] {
        self.rows_by_type.get(instance_type.to_lowercase().as_str()).map_or(&[], Vec::as_slice)
    }

    /// The row that says most closely what a node with these labels costs. A node with no region takes any.
    pub(crate) fn listed(&self, labels: &Labels) -> Option<&ListedPrice> {
        let instance_type = labels.get(INSTANCE_TYPE_LABEL).or(labels.get(BETA_INSTANCE_TYPE_LABEL))?;
        let region = labels.get(REGION_LABEL);
        let capacity_type = capacity_type(labels);
        let applies = |row: &&ListedPrice| {
            row.region.as_ref().zip(region).is_none_or(|(listed, own)| listed == own)
                && row.capacity_type.as_ref().is_none_or(|listed| listed == capacity_type)
        };
        let rows = self.rows_of(instance_type).iter().filter(applies);
        rows.min_by_key(|row| (row.capacity_type.is_none(), row.region.as_ref() != region))
    }

    /// The price of a node with these labels and this capacity.
    pub(crate) fn price(&self, labels: &Labels, capacity: &ResourceList) -> Price {
        let base = match self.listed(labels) {
            Some(row) => Price { hourly: row.hourly, is_estimate: false },
            None => Price { hourly: estimate(labels, capacity), is_estimate: true },
        };
        let changed = |hourly: f64| Price { hourly: hourly.max(0.0), ..base };
        match self.overlays_for(labels).find_map(|overlay| overlay.price) {
            None => base,
            Some(PriceChange::To(hourly)) => Price { is_estimate: false, ..changed(hourly) },
            Some(PriceChange::By(amount)) => changed(base.hourly + amount),
            Some(PriceChange::ByPercent(percent)) => changed(base.hourly * (1.0 + percent / 100.0)),
        }
    }

    /// The overlays that apply to a node with these labels. They apply only to Karpenter's.
    pub(crate) fn overlays_for(&self, labels: &Labels) -> impl Iterator<Item = &Arc<NodeOverlay>> {
        let applies = |overlay: &&Arc<NodeOverlay>| {
            labels.get(NODE_POOL_LABEL).is_some() && overlay.requirements.iter().all(|it| it.matches(labels))
        };
        self.overlays.iter().filter(applies)
    }
}

fn capacity_type(labels: &Labels) -> &str {
    let is_spot = || SPOT_LABELS.iter().any(|(key, value)| labels.get(key).is_some_and(|own| own == value));
    match labels.get(CAPACITY_TYPE_LABEL) {
        Some(stated) => stated,
        None if is_spot() => SPOT,
        None => ON_DEMAND,
    }
}

/// It goes by the size that the type's name tells, where it can, so that all nodes of a type cost the same.
fn estimate(labels: &Labels, capacity: &ResourceList) -> f64 {
    let named = labels.get(INSTANCE_TYPE_LABEL).and_then(|name| Cloud::read_name(name));
    let amounts = match named {
        Some((_, shape)) => [shape.cpus as f64, shape.memory_mib as f64 / 1024.0, shape.gpus as f64],
        None => {
            let amount = |name| capacity.get(name).unwrap_or_default().to_f64();
            [amount(CPU), amount(MEMORY) / f64::from(1 << 30), amount(GPU)]
        }
    };
    amounts.into_iter().zip(RATES).map(|(amount, rate)| amount * rate).sum()
}
