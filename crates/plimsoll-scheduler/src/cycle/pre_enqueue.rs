//! PreEnqueue, and the other checks that come before any work on a pod.

use std::sync::Arc;

use plimsoll_model::{Feature, Pod, PodSpec};

use crate::failure::Failure;
use crate::framework::BuiltInPlugin;
use crate::plugins::{ListedPlugin, for_each_plugin};
use crate::profile::{Profile, ProfileId};
use crate::scheduler::Scheduler;

impl Scheduler {
    /// The profile under which the pod is to be tried, or why it is not to be tried at all.
    ///
    /// Only the [`Dispatcher`](crate::Dispatcher) goes on with a pod that an extender would see.
    pub(crate) fn pre_enqueue(&self, pod: &Pod) -> Result<ProfileId, Arc<Failure>> {
        let id = self.admit(pod)?;
        match self.profiles.get(id).extenders.iter().find(|extender| extender.is_interested_in(&pod.spec)) {
            Some(extender) => Err(Arc::new(Failure::NeedsExtender(extender.url_prefix.clone()))),
            None => Ok(id),
        }
    }

    /// The same, whatever extenders there are.
    #[inline]
    pub(super) fn admit(&self, pod: &Pod) -> Result<ProfileId, Arc<Failure>> {
        let spec = &pod.spec;
        let name = spec.scheduler_name();
        let found = if pod.node_name.is_some() { Some(ProfileId::KUBELET) } else { self.profiles.find(name) };
        let id = found.ok_or_else(|| Arc::new(Failure::UnknownScheduler(name.into())))?;
        let profile = self.profiles.get(id);
        if let Some(field) =
            self.unmodelled_field(spec).filter(|_| !profile.is_kubelet && spec.scheduling_gates.is_empty())
        {
            return Err(Arc::new(Failure::Unmodelled(field)));
        }
        self.run_pre_enqueue_plugins(profile, pod)?;
        if self.cache.cluster.nodes.all.is_empty() {
            return Err(Arc::new(Failure::NoNodes));
        }
        Ok(id)
    }

    fn unmodelled_field(&self, spec: &PodSpec) -> Option<&'static str> {
        let has_early_claims = !spec.resource_claims.is_empty() && !self.release().has(Feature::DynamicResources);
        spec.unmodelled_field.or(has_early_claims.then_some("resourceClaims before Kubernetes 1.34"))
    }

    /// Fails if one of the profile's plugins keeps the pod out of the queue.
    #[inline]
    fn run_pre_enqueue_plugins(&self, profile: &Profile, pod: &Pod) -> Result<(), Arc<Failure>> {
        for_each_plugin!(P => {
            if let Err(rejection) = profile.plugin::<P>().pre_enqueue(pod, &self.cache.cluster)
                && profile.enabled.pre_enqueue.contains(&P::PLUGIN)
            {
                return Err(Arc::new(Failure::held(P::PLUGIN, P::reason(rejection))));
            }
        });
        Ok(())
    }
}
