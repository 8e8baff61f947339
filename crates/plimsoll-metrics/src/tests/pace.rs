//! A store against a made-up kubelet, on a clock of the test's own.

use super::*;

const SECONDS: f64 = 300.0;
/// What the pace may take to learn a kubelet.
const LEARNING: f64 = 100.0;

/// For each pod, when it is sampled.
type Samples = Vec<Vec<f64>>;

#[derive(Debug)]
struct Outcome {
    scrapes_a_second: f64,
    /// From a sample to the news of it, in seconds.
    mean_delay: f64,
    /// Of the samples, the share that became news.
    seen: f64,
}

fn cycles(n_pods: usize, mut cycle: impl FnMut() -> f64) -> Samples {
    let mut times = || std::iter::successors(Some(-40.3), |at| (*at < SECONDS).then(|| at + cycle())).collect();
    (0..n_pods).map(|_| times()).collect()
}

fn real(n_pods: usize) -> Samples {
    let mut rng = fastrand::Rng::with_seed(1);
    cycles(n_pods, || 10.0 + 9.0 * rng.f64())
}

/// The node turns eager at `eager_from`. Its clock is `skew` ahead, and its own series move with every request.
fn play(samples: &Samples, skew: f64, eager_from: f64) -> Outcome {
    let pods = (0..samples.len()).map(|i| pod(&i.to_string(), "a"));
    let mut store = store_of(&Vec::from_iter(pods.chain([node("a")])));
    let (mut now, mut scrapes, mut delays) = (0.0f64, Vec::new(), Vec::new());
    while now < SECONDS {
        let due = store.poll_timeout().unwrap().as_secs_f64() - EPOCH;
        if now < eager_from && eager_from <= due {
            store.set_eager(&"a".into(), true);
            now = eager_from;
            continue;
        }
        now = now.max(due) + 0.002;
        let latest = |i: usize| samples[i][samples[i].partition_point(|at| *at <= now) - 1];
        let lines = (0..samples.len()).map(|i| app_lines(&i.to_string(), latest(i) + skew, latest(i) + 100.0));
        let news = scrape(&mut store, now, &(node_lines(now + skew, now) + &String::from_iter(lines)));
        delays.extend(news.iter().filter(|_| now > LEARNING).map(|pod| now - latest(pod.name.parse().unwrap())));
        scrapes.push(now);
    }
    assert!(scrapes.windows(3).all(|three| three[2] - three[0] > 0.9), "{scrapes:?}");
    let n_late = |times: &Vec<f64>| times.iter().filter(|at| (LEARNING..SECONDS).contains(at)).count() as f64;
    Outcome {
        scrapes_a_second: n_late(&scrapes) / (SECONDS - LEARNING),
        mean_delay: delays.iter().sum::<f64>() / delays.len() as f64,
        seen: delays.len() as f64 / samples.iter().map(n_late).sum::<f64>(),
    }
}

#[test]
fn a_steady_kubelet_is_asked_just_after_each_sample_whatever_its_clock_says() {
    for (cycle, skew) in [(1.0, 0.0), (1.0, 7.4), (1.0, -7.4), (1.0, -0.3), (1.0, -3600.0), (5.0, 0.0), (15.0, 0.0)] {
        let it = play(&cycles(1, || cycle), skew, 22.0);
        let is_good = it.mean_delay < 0.2 && it.seen > 0.98 && it.scrapes_a_second * cycle < 1.5;
        assert!(is_good, "{cycle} {skew}: {it:?}");
    }
}

#[test]
fn a_real_kubelet_is_asked_only_while_a_sample_may_come() {
    for (n_pods, skew, most) in [(1, 0.0, 0.35), (1, -20.0, 0.35), (1, 20.0, 0.35), (10, 0.0, 0.8)] {
        let it = play(&real(n_pods), skew, 1.0);
        assert!(it.mean_delay < 1.2 && it.seen > 0.9 && it.scrapes_a_second < most, "{n_pods} {skew}: {it:?}");
    }
}

#[test]
fn a_kubelet_that_speeds_up_is_followed() {
    let mut n_samples = 0;
    let cycle = || {
        n_samples += 1;
        if n_samples < 17 { 4.0 } else { 1.0 }
    };
    let it = play(&cycles(1, cycle), 0.0, 1.0);
    assert!(it.seen > 0.9, "{it:?}");
}

#[test]
fn an_ordinary_node_or_a_stuck_one_is_asked_once_a_period() {
    for it in [play(&cycles(1, || 1.0), 0.0, f64::MAX), play(&vec![vec![-1.0]], 0.0, 1.0)] {
        assert!((0.06..=0.07).contains(&it.scrapes_a_second), "{it:?}");
    }
}

#[test]
fn ordinary_nodes_are_spread_over_the_period() {
    let mut store = store_of(&Vec::from_iter((0..300).map(|i| node(&format!("node-{i}")))));
    for at in [0.0, 1.2] {
        for scrape in Vec::from_iter(std::iter::from_fn(|| store.poll_scrape(time(at)))) {
            let span = Span { sent: time(at), ended: time(at) };
            store.handle_outcome(&scrape.node, parse(scrape.roster, node_lines(at, at)), span);
        }
    }
    assert_eq!(store.nodes().count(), 300);
    let each_second = (0..21).map(|at| std::iter::from_fn(|| store.poll_scrape(time(at.into()))).count());
    let counts: Vec<_> = each_second.collect();
    assert!(counts.iter().sum::<usize>() == 300 && counts.iter().all(|n| *n < 45), "{counts:?}");
}

#[test]
fn a_new_pod_or_eagerness_brings_the_next_scrape_forward() {
    let changes: [fn(&mut Store); 2] =
        [|store| store.handle_applied(&pod("new", "a")), |store| store.set_eager(&"a".into(), true)];
    for change in changes {
        let mut store = store_of(&[node("a"), pod("web", "a")]);
        for at in [0.0, 1.0] {
            scrape(&mut store, at, &(node_lines(at, at) + &app_lines("web", at, at)));
        }
        assert!(store.poll_timeout().unwrap() > time(4.0));
        change(&mut store);
        assert!(store.poll_timeout().unwrap() < time(2.2));
    }
}

#[test]
fn a_failing_node_is_asked_less_and_less_often_even_if_it_is_eager() {
    let mut store = store_of(&[]);
    store.set_eager(&"a".into(), true);
    store.handle_applied(&node("a"));
    let mut now = 0.0;
    let times = [(); 6].map(|()| {
        scrape(&mut store, now, "<");
        now = store.poll_timeout().unwrap().as_secs_f64() - EPOCH;
        now
    });
    assert_eq!(times, [1.0, 3.0, 7.0, 15.0, 30.0, 45.0]);
}
