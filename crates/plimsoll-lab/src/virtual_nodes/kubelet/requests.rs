//! What to send next. A body is built only when it can be sent, so a long queue is small and never stale.

use plimsoll_client::{Backoff, Error};
use plimsoll_model::{Key, Str};
use serde_json::Value;

use super::Kubelet;
use crate::virtual_nodes::event::Notice;
use crate::virtual_nodes::lifecycle::Stage;
use crate::virtual_nodes::pod_status::{Report, unready_patch};
use crate::virtual_nodes::{Millis, millis};

#[derive(Debug)]
pub(in crate::virtual_nodes) enum Request {
    /// To be answered with [`Kubelet::node_was_read`].
    ReadNode(Str),
    /// This and the next are to be answered with [`Kubelet::pod_was_written`].
    PatchStatus {
        pod: Key,
        uid: Str,
        patch: Value,
    },
    Delete {
        pod: Key,
        uid: Str,
    },
    Post(Notice),
}

#[derive(PartialEq, Eq)]
enum Write {
    Status(Report),
    Unready,
    Delete,
}

/// The state of the writes to one pod, of which one at most is under way.
#[derive(Default)]
pub(super) struct Correspondence {
    is_queued: bool,
    is_in_flight: bool,
    /// The last write, unless it failed.
    last: Option<Write>,
    /// The version that it made. Older copies of the pod say nothing about whether it held.
    version: u64,
    /// After a failure, with the time of the next try.
    backoff: Option<Box<(Backoff, Millis)>>,
}

impl Correspondence {
    /// Says whether it has yet to be put in the queue.
    pub(super) fn enqueue(&mut self) -> bool {
        !std::mem::replace(&mut self.is_queued, true)
    }

    pub(super) fn resumes_after(&self, now: Millis) -> Option<Millis> {
        self.backoff.as_ref().map(|it| it.1).filter(|at| *at > now)
    }
}

impl Kubelet {
    pub(in crate::virtual_nodes) fn next_request(&mut self, now: Millis) -> Option<Request> {
        if let Some(name) = self.nodes_to_read.pop_front() {
            return Some(Request::ReadNode(name));
        }
        while let Some(uid) = self.pods_to_write.pop_front() {
            if let Some(request) = self.request_for(uid, now) {
                return Some(request);
            }
        }
        self.notices.pop_front().map(Request::Post)
    }

    fn request_for(&mut self, uid: Str, now: Millis) -> Option<Request> {
        let resident = &mut **self.pods.get_mut(&uid)?;
        resident.mail.is_queued = false;
        let host = self.hosts.get(&resident.node).filter(|host| host.node.is_some())?;
        let (mail, observed, report) = (&resident.mail, &resident.observed, resident.report());
        if mail.is_in_flight || observed.version < mail.version || mail.resumes_after(now).is_some() {
            return None;
        }
        // If the server itself altered our write, the same again would fare no better.
        let is_touched = observed.version > mail.version;
        let has_status = resident.pod.is_finished()
            || matches!(&mail.last, Some(Write::Status(last)) if *last == report)
                && (!is_touched
                    || observed.is_ready() == report.is_ready()
                        && resident.pod.status.phase == Some(report.life.stage.phase()));
        let pod = resident.pod.meta.key();
        let (request, write) = if host.is_failed {
            // The node controller does this only if it is the one to find the node gone.
            if !observed.is_ready() || (!is_touched && mail.last == Some(Write::Unready)) {
                return None;
            }
            (Request::PatchStatus { pod, patch: unready_patch(&uid, now), uid }, Write::Unready)
        } else if !has_status && report.life.stage != Stage::Arrived {
            (Request::PatchStatus { pod, patch: report.patch(&uid, observed, now), uid }, Write::Status(report))
        } else if report.life.stage.is_final() && observed.grace > Some(0) && mail.last != Some(Write::Delete) {
            (Request::Delete { pod, uid }, Write::Delete)
        } else {
            return None;
        };
        (resident.mail.is_in_flight, resident.mail.last) = (true, Some(write));
        Some(request)
    }

    /// With the resource version that the write made.
    pub(in crate::virtual_nodes) fn pod_was_written(&mut self, uid: &Str, outcome: Result<u64, Error>, now: Millis) {
        let Some(mail) = self.pods.get_mut(uid).map(|resident| &mut resident.mail) else { return };
        mail.is_in_flight = false;
        match outcome {
            Ok(version) => (mail.version, mail.backoff) = (version, None),
            Err(error) => {
                let (backoff, resumes_at) = &mut **mail.backoff.get_or_insert_default();
                (*resumes_at, mail.last) = (now + millis(backoff.after(&error)), None);
            }
        }
        self.settle(uid, now);
    }

    /// The fresh copy, if there is one, has gone to [`Kubelet::set_node`] first.
    pub(in crate::virtual_nodes) fn node_was_read(&mut self, name: &Str, now: Millis) {
        self.hosts.entry(name.clone()).and_modify(|host| host.is_being_read = false);
        self.admit_arrivals(name, now);
    }
}
