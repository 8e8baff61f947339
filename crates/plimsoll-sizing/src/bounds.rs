//! What a VerticalPodAutoscaler's policy and a namespace's LimitRanges allow one container to have of one resource.

use plimsoll_load::Resource;
use plimsoll_model::{ContainerPolicy, LimitRange, LimitType, ResourceList, Resources, amount_of, quantity_of};

/// A limit that has to be raised, in a manifest or after a kill, is at most this multiple of the request.
pub(crate) const RAISED_LIMIT_RATIO: f64 = 1.5;

/// One container's request and limit for one resource, in millicores or bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Size {
    /// The request, which is 0 if there is none.
    pub request: i64,
    /// The limit, if there is one.
    pub limit: Option<i64>,
}

impl Size {
    /// Reads a container's size.
    pub fn of(resources: &Resources, resource: Resource) -> Self {
        Self {
            request: resources.requests.amount(resource.name()),
            limit: amount_in(&resources.limits, resource).filter(|limit| *limit > 0),
        }
    }

    pub(crate) fn write_to(self, resources: &mut Resources, resource: Resource) {
        let name = resource.name();
        resources.requests.set(name, quantity_of(name, self.request));
        if let Some(limit) = self.limit {
            resources.limits.set(name, quantity_of(name, limit));
        }
    }
}

fn amount_in(list: &ResourceList, resource: Resource) -> Option<i64> {
    list.get(resource.name()).map(|quantity| amount_of(resource.name(), quantity))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Bounds {
    /// The range that the policy gives to the request.
    allowed: [i64; 2],
    /// The range that the LimitRanges give to both the request and the limit. The API server enforces it, so it wins.
    enforced: [i64; 2],
    /// The most that the limit may be, as a multiple of the request.
    max_ratio: f64,
    /// Whether the limit keeps its ratio to the request. Otherwise it stays as it is.
    pub(crate) scales_limit: bool,
    /// A limit that keeps its ratio does not fall below this.
    pub(crate) least_limit: i64,
    /// After an OOM kill, the limit that is enough. A large ratio would multiply it with each kill.
    pub(crate) limit_after_kill: Option<i64>,
}

impl Bounds {
    /// The bounds of a container that has this share of its pod's request.
    ///
    /// Returns `None` if the policy says to leave the resource alone.
    pub(crate) fn of(
        resource: Resource,
        policy: Option<&ContainerPolicy>,
        ranges: &[LimitRange],
        share_of_pod: f64,
    ) -> Option<Self> {
        let mut bounds = Self {
            allowed: [0, i64::MAX],
            enforced: [0, i64::MAX],
            max_ratio: f64::INFINITY,
            scales_limit: true,
            least_limit: 0,
            limit_after_kill: None,
        };
        if let Some(policy) = policy {
            let names = policy.controlled_resources.as_ref();
            if policy.is_off || names.is_some_and(|names| names.iter().all(|name| name != resource.name())) {
                return None;
            }
            let most = amount_in(&policy.max_allowed, resource).filter(|most| *most > 0);
            bounds.allowed = [amount_in(&policy.min_allowed, resource).unwrap_or(0), most.unwrap_or(i64::MAX)];
            bounds.scales_limit = !policy.is_requests_only;
        }
        let items_of =
            |kind: LimitType| ranges.iter().flat_map(|range| &range.limits).filter(move |item| item.kind == kind);
        let least_for_pod = items_of(LimitType::Pod).filter_map(|item| amount_in(&item.min, resource)).max();
        bounds.enforced[0] = (least_for_pod.unwrap_or(0) as f64 * share_of_pod).ceil() as i64;
        for item in items_of(LimitType::Container) {
            let [least, most] = &mut bounds.enforced;
            *least = (*least).max(amount_in(&item.min, resource).unwrap_or(0));
            *most = (*most).min(amount_in(&item.max, resource).unwrap_or(i64::MAX));
            if let Some(ratio) = item.max_limit_request_ratio.get(resource.name()) {
                bounds.max_ratio = bounds.max_ratio.min(ratio.to_f64().max(1.0));
            }
        }
        Some(bounds)
    }

    /// The same bounds, with no request above the ceiling, whatever the policy's minimum.
    pub(crate) fn at_most(self, ceiling: i64) -> Self {
        Self { allowed: self.allowed.map(|bound| bound.min(ceiling)), ..self }
    }

    pub(crate) fn with_ratio_at_most(self, ratio: f64) -> Self {
        Self { max_ratio: self.max_ratio.min(ratio), ..self }
    }

    /// The size that is nearest to the `wanted` request, for a container whose manifest gives it the size `written`.
    pub(crate) fn fit(&self, resource: Resource, wanted: i64, written: Size) -> Size {
        let within = |amount: i64, [least, most]: [i64; 2]| amount.max(least).min(most);
        let mut request = within(within(wanted, self.allowed), self.enforced);
        let Some(mut limit) = written.limit else { return Size { request, limit: None } };
        if self.scales_limit {
            let ratio = if written.request > 0 { limit as f64 / written.request as f64 } else { 1.0 };
            // Memory is limited in whole pages, and a whole MiB is easier to read.
            let step = if resource == Resource::Memory { 1 << 20 } else { 1 };
            let times = |ratio: f64| (request as f64 * ratio.min(self.max_ratio)) as i64 / step * step;
            let most = self.limit_after_kill.map_or(i64::MAX, |enough| enough.max(times(RAISED_LIMIT_RATIO)));
            limit = times(ratio).min(most).max(request).max(self.least_limit).min(self.enforced[1]);
            request = request.max((limit as f64 / self.max_ratio).ceil() as i64);
        } else {
            request = request.max((limit as f64 / self.max_ratio).ceil() as i64).min(limit);
        }
        Size { request, limit: Some(limit) }
    }
}
