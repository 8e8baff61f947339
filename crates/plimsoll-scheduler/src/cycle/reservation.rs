//! Reserve, Permit and Unreserve: what plugins set aside for a pod that has been given a node.
//!
//! Upstream: `schedulingCycle` in `pkg/scheduler/schedule_one.go`.

use std::sync::Arc;

use plimsoll_model::Str;

use super::state::CycleState;
use crate::cache::Cache;
use crate::failure::{Failure, Preemption};
use crate::framework::{Assumption, BuiltInPlugin, PreBindWrite, Reserved};
use crate::plugins::{ListedPlugin, Plugin, Reason, with_plugin};
use crate::scheduler::Scheduler;
use crate::sets::NodeId;

/// A pod's node, with all that plugins have set aside for the pod there.
///
/// It does not hold the pod's own room. The driver sees to that, with [`Scheduler::add_pod`].
#[derive(Clone, Debug)]
pub struct Reservation {
    node: NodeId,
    node_name: Str,
    /// The Bind plugin of the pod's profile.
    pub(super) binder: Plugin,
    assumptions: Vec<Assumption>,
    tasks: Vec<PreBindTask>,
}

/// Something that must come true in the cluster before the pod is bound.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PreBindTask {
    /// The plugin that asks for it.
    pub plugin: Plugin,
    /// The write that sets it going.
    pub write: PreBindWrite,
    /// Whether the cluster shows the write already, so that only the controller that acts on it is still awaited.
    pub is_written: bool,
}

impl Reservation {
    /// The node that the pod has been given.
    pub fn node(&self) -> NodeId {
        self.node
    }

    /// The name of the node that the pod has been given.
    pub fn node_name(&self) -> &Str {
        &self.node_name
    }

    /// Every object that Reserve has changed in the scheduler, in the order of the changes.
    pub fn assumptions(&self) -> &[Assumption] {
        &self.assumptions
    }

    /// What PreBind asks of the driver, in order. For most pods there is nothing, and they can be bound at once.
    pub fn pre_bind_tasks(&self) -> &[PreBindTask] {
        &self.tasks
    }
}

impl CycleState<'_> {
    /// Runs the profile's Reserve plugins and then its Permit plugins. If one says no, nothing stays reserved.
    #[inline]
    pub(super) fn reserve_and_permit(&mut self, node: NodeId) -> Result<Reservation, Arc<Failure>> {
        let enabled = &self.profile.enabled;
        let node_name = self.cluster().nodes.name(node).clone();
        let mut reservation =
            Reservation { node, node_name, binder: enabled.bind, assumptions: Vec::new(), tasks: Vec::new() };
        for &plugin in &enabled.reserve {
            match self.reserve_by(plugin, node) {
                Ok(reserved) if reserved.is_empty() => {}
                Ok(reserved) => self.assume(plugin, reserved, &mut reservation),
                Err(reason) => return Err(self.deny(plugin, reason, &reservation)),
            }
        }
        for &plugin in &enabled.permit {
            if let Err(reason) = self.permit_by(plugin, node) {
                return Err(self.deny(plugin, reason, &reservation));
            }
        }
        Ok(reservation)
    }

    #[inline]
    fn reserve_by(&self, plugin: Plugin, node: NodeId) -> Result<Vec<Reserved>, Reason> {
        with_plugin!(plugin, P => self.plugin::<P>().reserve(&self.context(), node).map_err(P::reason), _ => Ok(Vec::new()))
    }

    fn permit_by(&self, plugin: Plugin, node: NodeId) -> Result<(), Reason> {
        with_plugin!(
            plugin,
            P => self.plugin::<P>().permit(&self.context(), node).map_err(P::reason),
            name => self.profile.registered.permit(name, self.pod, &self.cluster().nodes, node).map_err(Reason::from),
        )
    }

    /// Applies what one plugin has set aside, and adds it to the reservation.
    fn assume(&mut self, plugin: Plugin, reserved: Vec<Reserved>, reservation: &mut Reservation) {
        for Reserved { write, is_written, assumption } in reserved {
            if self.profile.enabled.pre_bind.contains(&plugin) {
                reservation.tasks.push(PreBindTask { plugin, write, is_written });
            }
            if let Some(assumption) = assumption {
                self.cache.set_object(&assumption.after, true);
                reservation.assumptions.push(assumption);
            }
        }
    }

    /// Takes the reservation back after a plugin has said no.
    fn deny(&mut self, plugin: Plugin, reason: Reason, reservation: &Reservation) -> Arc<Failure> {
        take_back(&reservation.assumptions, self.cache);
        Arc::new(Failure::Refused {
            n_nodes: self.cluster().nodes.all.len(),
            plugin,
            reason,
            preemption: Preemption::Disabled,
        })
    }
}

impl Scheduler {
    /// Runs Unreserve: takes back what was assumed for a pod that will not be bound after all.
    ///
    /// A driver that has applied a newer version of one of these objects since leaves that assumption out.
    pub fn unreserve(&mut self, assumptions: &[Assumption]) {
        take_back(assumptions, &mut self.cache);
    }
}

fn take_back(assumptions: &[Assumption], cache: &mut Cache) {
    for assumption in assumptions.iter().rev() {
        cache.set_object(assumption.before.as_ref().unwrap_or(&assumption.after), assumption.before.is_some());
    }
}
