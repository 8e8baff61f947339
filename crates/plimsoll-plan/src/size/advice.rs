//! From one workload's history to the rows of the answer.

use std::time::Duration;

use foldhash::HashMap;
use plimsoll_cluster::{Cluster, Presence, WorkloadId, WorkloadIndex};
use plimsoll_load::{Resource, per_resource};
use plimsoll_manifest::Input;
use plimsoll_model::{Key, Object, PodSpec, PodUsage, QosClass, Shared, VerticalPodAutoscaler};
use plimsoll_sizing::{
    Advice, AutoscalersByTarget, Basis, ContainerAdvice, Histories, Horizon, Needs, Size, Sizes, USUAL_MIN_HISTORY,
    WorkloadAdvice,
};

use super::answer::{Amount, Risk, SizedContainer, SizedWorkload, Sizing, Verdict};
use super::worth;

/// A container that has used this share of a limit is at risk of running into it.
const NEAR_LIMIT: f32 = 0.9;
/// With less memory than this, a container that requests none is hardly the one to be evicted.
const NOTABLE_BYTES: f32 = 16.0 * 1_048_576.0;

pub(super) struct Adviser<'a, 'h> {
    needs: Needs,
    histories: &'h Histories,
    horizontal: AutoscalersByTarget<'a>,
    vertical: HashMap<WorkloadId, &'a VerticalPodAutoscaler>,
    samples: HashMap<Key, &'a PodUsage>,
}

impl<'a, 'h> Adviser<'a, 'h> {
    pub(super) fn new(input: &'a Input, now: Duration, histories: &'h Histories) -> Self {
        let mut horizontal = Vec::new();
        let mut vertical = HashMap::default();
        let mut samples = HashMap::default();
        for object in &input.objects {
            match object {
                Object::Autoscaler(autoscaler) => horizontal.push(&**autoscaler),
                Object::VerticalPodAutoscaler(it) => {
                    let key = Key::new(&it.meta.namespace, &it.target_ref.name);
                    vertical.entry(WorkloadId { kind: it.target_ref.kind.clone(), key }).or_insert(&**it);
                }
                Object::PodMetrics(metrics) => _ = samples.insert(metrics.meta.key(), &metrics.usage),
                _ => {}
            }
        }
        let needs = Needs { now, horizon: Horizon::Lasting, min_history: USUAL_MIN_HISTORY };
        Self { needs, histories, horizontal: horizontal.into_iter().collect(), vertical, samples }
    }

    /// Adds the workload's containers to the answer. Returns their sizes, if any changes.
    pub(super) fn advise(&self, cluster: &mut Cluster, index: WorkloadIndex, sizing: &mut Sizing<'h>) -> Option<Sizes> {
        let id = cluster[index].id.clone();
        let advice = WorkloadAdvice::of(cluster, index, self.vertical.get(&id).copied(), self.histories, self.needs);
        let advice = advice.with_autoscalers(self.horizontal.of(&id), true, self.histories);
        let newest = cluster[index].pods().next_back();
        let present = match newest {
            Some(newest) => cluster[newest].pod.spec.clone(),
            None => cluster.admit(cluster.next_pod_of(index).into()).0.spec.clone(),
        };
        let Proposal { sizes, wanted, sized, refusal } = Proposal::of(cluster, index, &advice, &present);
        // Pods that have been resized no longer show what their template says, and it is that which gets the patch.
        let written = present.with(|spec| advice.give_written_sizes(spec));
        let patched =
            if written == present { sized.clone() } else { Proposal::of(cluster, index, &advice, &written).sized };

        let mut changed = Vec::new();
        let mut moves_a_target = false;
        for container in &advice.containers {
            let amounts = per_resource(|resource| {
                let [now, wanted, new] = [&present, &wanted, &sized].map(|spec| size_in(spec, container, resource));
                let verdict = match &refusal {
                    Some(refusal) if new != wanted => Verdict::Refused(refusal.clone()),
                    _ => verdict(&present, container, resource, request_for(&present, container, resource), [now, new]),
                };
                let has_size = !matches!(
                    verdict,
                    Verdict::Unknown(_) | Verdict::Excluded | Verdict::BestEffort | Verdict::PodLevel
                );
                Amount {
                    now,
                    recommended: has_size.then_some(new),
                    peak: self.peak(cluster, index, container, resource),
                    verdict,
                }
            });
            let edits = per_resource(|resource| [&written, &patched].map(|spec| size_in(spec, container, resource)));
            let needs_patch = edits.iter().any(|[old, new]| old != new);
            if needs_patch {
                changed.push(container.name.clone());
            }
            moves_a_target |=
                edits.iter().zip(&container.ties).any(|([old, new], tie)| old.request != new.request && tie.is_some());
            let n_pods = cluster[index].pods().count();
            let freed = amounts.each_ref().map(|it| it.recommended.map_or(0, |new| it.now.request - new.request));
            sizing.containers.push(SizedContainer {
                subject: id.clone(),
                name: container.name.clone(),
                n_pods,
                is_injected: container.is_injected,
                has_stale_template: needs_patch
                    && amounts.iter().zip(edits).any(|(amount, [old, _])| amount.now != old),
                risk: risk(&amounts, container.advice[Resource::Memory].is_after_kill()),
                saving: worth(freed) * n_pods as f64,
                history: self.histories.get(container.id),
                amounts,
            });
        }
        if changed.is_empty() {
            return (sized != present).then_some(sizes);
        }
        let template = &cluster[index].prototype().spec;
        changed.retain(|name| template.container(name).is_some());
        let spec = (cluster[index].presence() == Presence::Defined).then_some(patched);
        let retargets = if moves_a_target { advice.retargets } else { Vec::new() };
        sizing.changed.push(SizedWorkload { id, spec, containers: changed, retargets });
        Some(sizes)
    }

    fn peak(
        &self,
        cluster: &Cluster,
        index: WorkloadIndex,
        container: &ContainerAdvice,
        resource: Resource,
    ) -> Option<f32> {
        if let Some(history) = self.histories.get(container.id).filter(|history| !history.covered(resource).is_zero()) {
            return Some(history.peak(resource));
        }
        let samples = cluster[index].pods().filter_map(|pod| self.samples.get(&cluster[pod].pod.meta.key()));
        let lists = samples.flat_map(|sample| &sample.containers).filter(|(name, _)| *name == container.name);
        lists.map(|(_, usage)| usage.amount(resource.name())).max().map(|amount| amount as f32)
    }
}

/// The sizes for pods that now have one spec.
struct Proposal {
    sizes: Sizes,
    /// The spec that the advice calls for.
    wanted: Shared<PodSpec>,
    /// Why the API server would refuse that, if it would.
    refusal: Option<String>,
    /// The spec that the sizes give.
    sized: Shared<PodSpec>,
}

impl Proposal {
    fn of(cluster: &Cluster, index: WorkloadIndex, advice: &WorkloadAdvice, spec: &Shared<PodSpec>) -> Self {
        let with = |sizes: &Sizes| spec.with(|spec| sizes.give_to_new(spec));
        let refusal_of = |sized: &PodSpec| {
            let resizes = vec![[&**spec, sized]; cluster[index].pods().count().max(1)];
            let verdict = cluster.admission().check_resizes(&cluster[index].id.key.namespace, &resizes);
            verdict.err().filter(|_| *sized != **spec).map(|rejection| rejection.to_string())
        };
        let mut sizes = Sizes::of(advice, |container, resource| request_for(spec, container, resource))
            .keeping_limits(spec.qos_class());
        let wanted = with(&sizes);
        let refusal = refusal_of(&wanted);
        if refusal.is_some() {
            sizes = sizes.reduced(spec, |sizes| refusal_of(&with(sizes)).is_none());
        }
        Self { sized: with(&sizes), sizes, wanted, refusal }
    }
}

/// The request that the container should have. The one in the spec stays if it is near enough.
fn request_for(spec: &PodSpec, container: &ContainerAdvice, resource: Resource) -> Option<i64> {
    let now = size_in(spec, container, resource).request;
    match container.advice[resource] {
        Advice::Size(band) if band.contains(now) => Some(now),
        advice => advice.target(),
    }
}

fn size_in(spec: &PodSpec, container: &ContainerAdvice, resource: Resource) -> Size {
    spec.container(&container.name).map_or(container.written[resource], |it| Size::of(&it.resources, resource))
}

fn verdict(
    spec: &PodSpec,
    container: &ContainerAdvice,
    resource: Resource,
    wanted: Option<i64>,
    [now, new]: [Size; 2],
) -> Verdict {
    let basis = match container.advice[resource] {
        Advice::Unknown(lack) => return Verdict::Unknown(lack),
        _ if container.fitted(resource, now.request).is_none() => return Verdict::Excluded,
        _ if spec.qos_class() == QosClass::BestEffort => return Verdict::BestEffort,
        _ if !spec.resources.is_empty() => return Verdict::PodLevel,
        Advice::AtLeast(_) => return Verdict::Sized(Basis::Kill(now.limit.unwrap_or(now.request) as f32)),
        Advice::Size(band) => band.basis,
    };
    match basis {
        // A request that has reached its limit is kept one unit under it.
        _ if wanted.is_some_and(|wanted| wanted.abs_diff(new.request) > 1) => Verdict::Bounded,
        Basis::Usage(_) | Basis::Start(_) | Basis::Kill(_) if new == now => Verdict::Right,
        basis => Verdict::Sized(basis),
    }
}

fn risk([cpu, memory]: &[Amount; 2], is_after_kill: bool) -> Option<Risk> {
    let is_near_limit =
        |it: &Amount| it.peak.zip(it.now.limit).is_some_and(|(peak, limit)| peak >= NEAR_LIMIT * limit as f32);
    let is_short = |it: &Amount| it.peak.is_some_and(|peak| peak > it.now.request as f32);
    let risks = [
        (Risk::Killed, is_after_kill && memory.verdict != Verdict::Right),
        (Risk::NearOom, is_near_limit(memory)),
        (Risk::ShortOfMemory, is_short(memory) && memory.peak > Some(NOTABLE_BYTES)),
        (Risk::Throttling, is_near_limit(cpu)),
        (
            Risk::ShortOfCpu,
            is_short(cpu)
                && cpu.verdict != Verdict::Right
                && cpu.recommended.is_none_or(|new| new.request >= cpu.now.request),
        ),
    ];
    risks.into_iter().find(|(_, applies)| *applies).map(|(risk, _)| risk)
}
