//! The dispatcher, in short stories whose every step is spelt out.

use std::sync::Arc;
use std::time::Duration;

use plimsoll_model::*;

use crate::tests::fixtures::{claim, class, ms, node, object, on, pod, volume};
use crate::{Action, Dispatcher, Profiles, Scheduler};

const NOTHING: [&str; 0] = [];

/// A dispatcher, with a clock that the test sets.
struct Driver {
    dispatcher: Dispatcher,
    now: Duration,
    /// The message of the last report.
    message: Str,
}

impl Driver {
    fn new(objects: impl IntoIterator<Item = Object>) -> Self {
        let dispatcher = Dispatcher::new(
            Scheduler::new(Profiles::default()),
            vec![DEFAULT_SCHEDULER.into()],
            SchedulerTimeouts::default(),
        );
        let mut driver = Self { dispatcher, now: Duration::ZERO, message: Str::default() };
        driver.apply_all(objects);
        driver
    }

    fn apply(&mut self, object: Object) {
        self.dispatcher.handle_applied(&object, None, self.now);
    }

    fn apply_all(&mut self, objects: impl IntoIterator<Item = Object>) {
        for object in objects {
            self.apply(object);
        }
    }

    fn delete(&mut self, object: Object) {
        self.dispatcher.handle_deleted(&object, self.now);
    }

    fn poll(&mut self) -> Action {
        self.dispatcher.poll_action(self.now).unwrap()
    }

    fn fail(&mut self, action: &Action) {
        self.dispatcher.handle_outcome(action, Err(&std::io::Error::other("refused")), self.now);
    }

    /// Lets every action that is due succeed, and describes them.
    fn run(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        while let Some(action) = self.dispatcher.poll_action(self.now) {
            lines.push(match &action {
                Action::Bind { pod, node, .. } => format!("bind {} to {node}", pod.meta.name),
                Action::PreBind { pod, writes, .. } => format!("{} claims of {}", writes.len(), pod.meta.name),
                Action::Report(report) => {
                    self.message = report.message.clone();
                    let word = if report.is_news { "report" } else { "repeat" };
                    let node = report.nominated_node.iter().map(|node| format!(" for {node}"));
                    let victims = report.victims.iter().map(|victim| format!(" evicting {}", victim.meta.name));
                    format!("{word} {}{}", report.pod.meta.name, node.chain(victims).collect::<String>())
                }
                Action::Consult { pod, .. } => format!("ask about {}", pod.meta.name),
                Action::Pass => "pass".into(),
            });
            self.dispatcher.handle_outcome(&action, Ok(()), self.now);
        }
        lines
    }

    fn run_at(&mut self, millis: u64) -> Vec<String> {
        self.now = ms(millis);
        self.run()
    }
}

/// The pod, with a required affinity for the host of a pod of this app.
fn next_to(app: &str, pod: Pod) -> Pod {
    let label_selector = Some(Selector(vec![Requirement::equals("app", app)]));
    let term = PodAffinityTerm { label_selector, topology_key: HOSTNAME_LABEL.into(), ..Default::default() };
    Pod { spec: pod.spec.with(|spec| spec.pod_affinity.required.push(term)), ..pod }
}

/// A pod, and a claim of the same name for it.
fn with_claim(name: &str, class: &str) -> [Object; 2] {
    let mut pod = pod(name, 600, 0);
    pod.spec = pod.spec.with(|spec| spec.volumes.push(Volume::Claim(name.into())));
    [Object::PersistentVolumeClaim(Arc::new(claim("shop", name, class))), object(pod)]
}

fn with_status(mut pod: Pod, message: &str, nominated: Option<&str>) -> Object {
    pod.status.unschedulable_message = Some(message.into());
    pod.status.nominated_node_name = nominated.map(Str::from);
    object(pod)
}

#[test]
fn pods_go_by_priority_and_then_by_arrival() {
    let mut driver = Driver::new([node("n", 1000)]);
    driver.apply_all([pod("z", 1, 0), pod("low", 1, -1), pod("high", 1, 9), pod("a", 1, 0)].map(object));
    assert_eq!(driver.run(), ["bind high to n", "bind z to n", "bind a to n", "bind low to n"]);
}

#[test]
fn backoff_doubles_from_one_second_to_ten() {
    let mut driver = Driver::new([node("n", 1000), object(pod("a", 1, 0))]);
    for seconds in [1, 2, 4, 8, 10, 10] {
        let bind = driver.poll();
        assert!(matches!(bind, Action::Bind { .. }));
        driver.fail(&bind);
        assert_eq!(driver.run().len(), 1);
        assert_eq!(driver.dispatcher.poll_timeout() - driver.now, Duration::from_secs(seconds));
        driver.now = driver.dispatcher.poll_timeout() - ms(1);
        assert_eq!(driver.run(), NOTHING);
        driver.now += ms(1);
    }
}

#[test]
fn a_pod_is_tried_at_once_for_a_change_that_could_help_and_for_no_other() {
    let big = object(on("n", pod("big", 900, 0)));
    let mut driver = Driver::new([node("n", 1000), big.clone(), object(pod("a", 500, 0))]);
    assert_eq!(driver.run(), ["report a"]);
    for change in [node("n", 1000), big.clone(), class("local", NO_PROVISIONER), object(on("n", pod("small", 1, 0)))] {
        driver.apply(change);
        assert_eq!(driver.run(), NOTHING);
    }
    driver.delete(big);
    assert_eq!(driver.run(), ["bind a to n"]);
}

#[test]
fn a_pod_that_fails_again_within_its_backoff_is_reported_when_that_ends() {
    let mut driver = Driver::new([node("n", 100), object(pod("a", 500, 0))]);
    assert_eq!(driver.run(), ["report a"]);
    driver.apply(node("m", 100));
    assert_eq!(driver.run(), ["pass"]);
    assert_eq!(driver.run_at(1000), ["report a"]);
    assert!(driver.message.starts_with("0/2 nodes"));
}

#[test]
fn a_failed_bind_gives_its_room_back() {
    let mut driver = Driver::new([node("n", 1000), object(pod("a", 600, 0)), object(pod("b", 600, 0))]);
    let bind = driver.poll();
    assert_eq!(driver.run(), ["report b"]);
    driver.fail(&bind);
    assert_eq!(driver.run(), ["report a", "bind b to n"]);
    assert_eq!(driver.message, "running Bind plugin \"DefaultBinder\": refused");
}

#[test]
fn a_nominated_pod_keeps_its_room_and_does_not_preempt_twice() {
    let [a, b] = ["a", "b"].map(|name| object(on("n", pod(name, 500, 0))));
    let spare = object(on("m", pod("spare", 1000, 5)));
    let mut driver = Driver::new([node("n", 1000), node("m", 1000), a.clone(), b.clone(), spare]);
    driver.apply(object(pod("high", 1000, 9)));
    assert_eq!(driver.run(), ["report high for n evicting a evicting b"]);
    driver.delete(a);
    driver.apply(object(pod("low", 500, 0)));
    assert_eq!(driver.run_at(5000), ["report high for n", "report low"]);
    assert!(driver.message.contains("2 Insufficient cpu"));
    driver.delete(b);
    assert_eq!(driver.run(), ["bind high to n", "pass"]);
}

#[test]
fn a_late_echo_of_an_earlier_report_does_not_undo_a_nomination() {
    let victims = [on("n", pod("a", 1000, 0)), on("m", pod("b", 1000, 1))].map(object);
    let mut driver =
        Driver::new([node("n", 1000), node("m", 1000), object(pod("high", 1000, 9))].into_iter().chain(victims));
    assert_eq!(driver.run(), ["report high for n evicting a"]);
    let echo = with_status(pod("high", 1000, 9), &driver.message, Some("n"));
    driver.delete(node("n", 1000));
    assert_eq!(driver.run(), ["report high for m evicting b"]);
    driver.apply(echo);
    driver.delete(object(pod("b", 0, 0)));
    driver.apply(object(pod("first", 1000, 9)));
    assert_eq!(driver.run(), ["report first", "bind high to m"]);
}

#[test]
fn a_late_echo_of_an_earlier_report_does_not_pass_for_the_status() {
    let mut driver = Driver::new([node("n", 100), object(pod("a", 500, 0))]);
    assert_eq!(driver.run(), ["report a"]);
    let echo = with_status(pod("a", 500, 0), &driver.message, None);
    driver.apply(node("m", 100));
    assert_eq!(driver.run_at(20_000), ["report a"]);
    driver.apply(echo);
    driver.delete(node("m", 100));
    assert_eq!(driver.run_at(40_000), ["report a"]);
    assert_eq!(driver.run_at(400_000), ["repeat a"]);
}

#[test]
fn a_pod_preempts_as_soon_as_the_peer_that_it_needs_arrives() {
    let high = object(next_to("db", pod("high", 900, 9)));
    let mut driver = Driver::new([node("n", 1000), object(on("n", pod("low", 900, 0))), high]);
    assert_eq!(driver.run(), ["report high"]);
    driver.apply(object(on("n", pod("db", 1, 9))));
    assert_eq!(driver.run(), ["report high for n evicting low"]);
}

#[test]
fn relabelling_a_nominated_pod_wakes_those_that_avoid_it() {
    let mut shy = next_to("db", pod("shy", 1, 0));
    shy.spec = shy.spec.with(|spec| std::mem::swap(&mut spec.pod_affinity, &mut spec.pod_anti_affinity));
    let mut db = pod("db", 1, 9);
    db.spec = db.spec.with(|spec| spec.scheduler_name = Some("other".into()));
    let mut driver = Driver::new([node("n", 1000), with_status(db.clone(), "", Some("n")), object(shy)]);
    assert_eq!(driver.run(), ["report shy"]);
    db.meta.labels = Labels::default();
    driver.apply(with_status(db, "", Some("n")));
    assert_eq!(driver.run(), ["bind shy to n"]);
}

#[test]
fn an_unreadable_pod_is_reported_and_not_placed() {
    let mut driver = Driver::new([node("n", 1000)]);
    driver.dispatcher.handle_applied(&object(pod("a", 1, 0)), Some("spec.affinity".into()), driver.now);
    assert_eq!(driver.run(), ["report a"]);
    assert!(driver.message.ends_with("does not understand: spec.affinity"));
    assert_eq!(driver.run_at(1000), ["repeat a"]);
    driver.apply(object(pod("a", 1, 0)));
    assert_eq!(driver.run_at(3000), ["bind a to n"]);
}

#[test]
fn a_pod_whose_volume_never_comes_gives_up_its_room_and_asks_again() {
    let mut driver =
        Driver::new([node("n", 1000), class("standard", "disk")].into_iter().chain(with_claim("a", "standard")));
    driver.apply(object(pod("b", 600, 0)));
    assert_eq!(driver.run(), ["1 claims of a", "report b"]);
    assert_eq!(driver.run_at(599_999), ["repeat b"]);
    assert_eq!(driver.run_at(600_000), ["bind b to n", "report a"]);
    assert!(driver.message.ends_with("binding volumes: context deadline exceeded"));
    // The watch never showed the first write, so it must be made again.
    driver.delete(object(pod("b", 600, 0)));
    assert_eq!(driver.run_at(601_000), ["1 claims of a"]);
}

#[test]
fn a_pod_stops_waiting_for_a_volume_that_is_deleted() {
    let disk = Object::PersistentVolume(Arc::new(volume("disk", "local")));
    let mut driver = Driver::new([node("n", 1000), class("local", NO_PROVISIONER), disk.clone()]);
    driver.apply_all(with_claim("a", "local"));
    assert_eq!(driver.run(), ["1 claims of a"]);
    driver.delete(disk);
    assert_eq!(driver.run(), ["report a"]);
}

#[test]
fn a_failed_write_does_not_free_a_volume_that_has_since_gone_to_another_claim() {
    let disk = Object::PersistentVolume(Arc::new(volume("disk", "local")));
    let mut driver = Driver::new([node("n", 9000), class("local", NO_PROVISIONER), disk.clone()]);
    driver.apply_all(with_claim("a", "local"));
    let first_write = driver.poll();
    driver.apply(disk);
    driver.apply_all(with_claim("b", "local"));
    assert_eq!(driver.run(), ["1 claims of b"]);
    driver.fail(&first_write);
    driver.apply_all(with_claim("c", "local"));
    assert_eq!(driver.run(), ["report a", "report c"]);
}

#[test]
fn a_pod_made_again_does_not_take_the_ephemeral_claim_of_the_last() {
    let mut pod = pod("web", 1, 0);
    let scratch = Volume::Ephemeral { name: "scratch".into(), template: Box::default() };
    pod.spec = pod.spec.with(|spec| spec.volumes.push(scratch));
    let owned_by = |uid: &str| {
        let mut claim =
            PersistentVolumeClaim { controller_uid: Some(uid.into()), ..claim("shop", "web-scratch", "fast") };
        claim.meta.controller = Some(Arc::new(Owner { kind: "Pod".into(), name: "web".into() }));
        Object::PersistentVolumeClaim(Arc::new(claim))
    };
    let mut driver = Driver::new([node("n", 1000), class("fast", "csi"), owned_by("earlier"), object(pod)]);
    assert_eq!(driver.run(), ["report web"]);
    assert!(driver.message.contains("pod is not owner"), "{}", driver.message);
    driver.apply(owned_by("web"));
    assert_eq!(driver.run(), ["1 claims of web"]);
}

#[test]
fn a_report_that_has_waited_is_not_written_to_a_pod_that_is_bound_by_then() {
    let mut driver = Driver::new([node("n", 1000), object(pod("a", 1, 0))]);
    let bind = driver.poll();
    driver.fail(&bind);
    driver.apply(object(on("n", pod("a", 1, 0))));
    assert_eq!(driver.run(), NOTHING);
}

fn replica(name: &str, created_at: i64) -> Pod {
    let mut pod = pod(name, 600, 0);
    pod.meta.controller = Some(Arc::new(Owner { kind: "ReplicaSet".into(), name: "web".into() }));
    pod.meta.created_at = Some(created_at);
    pod
}

/// A dispatcher that holds the room of `to` for the replacement of `web-1`, which is on `from`. A rival waits for it.
fn holding() -> Driver {
    let mut driver = Driver::new([node("from", 600), node("to", 600), object(on("from", replica("web-1", 1)))]);
    let spec = MoveSpec {
        pod: "web-1".into(),
        pod_uid: "web-1".into(),
        controller_kind: "ReplicaSet".into(),
        controller_name: "web".into(),
        newest_pod_at: Time(1),
        from: "from".into(),
        to: "to".into(),
        holds_room: true,
        ..MoveSpec::default()
    };
    let record = Arc::new(Move { meta: Meta::named("shop", "move"), spec, status: MoveStatus::default() });
    driver.dispatcher.hold_room_for(std::slice::from_ref(&record));
    assert_eq!(driver.dispatcher.has_room_for(&record), Some(true));
    driver.apply(object(pod("rival", 600, 0)));
    assert_eq!(driver.run(), ["report rival"]);
    driver
}

#[test]
fn the_room_of_a_move_goes_to_the_replacement_and_not_to_a_rival() {
    let mut driver = holding();
    driver.delete(object(on("from", replica("web-1", 1))));
    driver.apply(object(replica("web-2", 2)));
    let mut binds = driver.run_at(5000);
    binds.sort();
    assert_eq!(binds, ["bind rival to from", "bind web-2 to to"]);
}

#[test]
fn the_room_of_a_move_is_released_when_that_ends() {
    let mut driver = holding();
    driver.dispatcher.hold_room_for(&[]);
    assert_eq!(driver.run_at(5000), ["bind rival to to"]);
}
