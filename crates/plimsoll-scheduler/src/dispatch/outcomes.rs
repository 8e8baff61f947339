//! Follows up what the driver has made of each action.

use std::error::Error;
use std::time::Duration;

use plimsoll_model::{Pod, format_str};

use super::Dispatcher;
use super::action::{Action, Report};
use super::tracked::{Slot, Stage};
use crate::cycle::{BindingError, PreBindCause};

impl Dispatcher {
    /// Follows up an action that the driver has carried out. Every failure is handled alike, so the error is of the
    /// driver's own type, and is quoted in the pod's status.
    pub fn handle_outcome(&mut self, action: &Action, outcome: Result<(), &dyn Error>, now: Duration) {
        match (action, outcome) {
            // A bind is over when the watch shows it.
            (Action::Pass | Action::Consult { .. }, _) | (Action::Bind { .. }, Ok(())) => {}
            (Action::Bind { pod, .. }, Err(error)) => {
                if let Some(slot) = self.pods.slot_of(pod)
                    && let Some(Stage::Binding(plugin)) = self.pods.stage(slot)
                {
                    self.give_up_binding(slot, &BindingError::Bind { plugin, message: error.to_string() }, now);
                }
            }
            (Action::PreBind { pod, .. }, Ok(())) => {
                self.stop_assuming_devices(pod, now);
                if let Some(slot) = self.slot_writing_pre_bind(pod) {
                    self.enter(slot, Stage::AwaitingPreBind, Some(now + self.timeouts.bind_timeout));
                    self.poll_pre_bind(slot, now);
                }
            }
            (Action::PreBind { pod, .. }, Err(error)) => {
                self.unreserve(pod, now);
                if let Some(slot) = self.slot_writing_pre_bind(pod) {
                    self.fail_pre_bind(slot, PreBindCause::Write(error.to_string()), now);
                }
            }
            (Action::Report(report), outcome) => self.finish_report(report, outcome.is_ok()),
        }
    }

    /// The pod's slot, unless it has been bound or deleted while its PreBind writes were made.
    fn slot_writing_pre_bind(&self, pod: &Pod) -> Option<Slot> {
        self.pods.slot_of(pod).filter(|slot| self.pods.stage(*slot) == Some(Stage::WritingPreBind))
    }

    /// Takes the pod off the node that was reserved for it, and reports why.
    pub(super) fn give_up_binding(&mut self, slot: Slot, error: &BindingError, now: Duration) {
        let report = self.fail(slot, format_str!("{error}"), now);
        self.outbox.extend(report);
    }

    fn finish_report(&mut self, report: &Report, is_written: bool) {
        if !is_written {
            self.mark_victims(&report.victims, false);
        }
        let Some(slot) = self.pods.slot_of(&report.pod) else { return };
        let Some(unbound) = self.pods.unbound_mut(slot) else { return };
        unbound.is_reporting = false;
        if !is_written {
            unbound.reported = Default::default();
        }
        let next_stage = match unbound.stage {
            // Otherwise nothing might ever wake the pod to say this again.
            Stage::Parked | Stage::Woken | Stage::QueuedEarly | Stage::AwaitingReport if !is_written => {
                Stage::BackingOff
            }
            Stage::AwaitingReport => Stage::QueuedEarly,
            _ => return,
        };
        let backoff_ends = unbound.backoff_ends;
        self.enter(slot, next_stage, Some(backoff_ends));
    }
}
