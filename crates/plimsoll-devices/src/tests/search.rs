//! Holds the search to a plain one, which tries every ordering as upstream does.

use fastrand::Rng;

use super::*;

const COUNTER_SET: &str = "gpu";
const COUNTER_LIMIT: i64 = 6;

/// A device as the plain search sees it.
#[derive(Clone, Copy)]
struct Plain {
    model: i64,
    numa: i64,
    cost: i64,
}

/// What one alternative asks for: a model or any, and a count.
type Want = (Option<i64>, usize);

struct Case {
    devices: Vec<Plain>,
    requests: Vec<Vec<Want>>,
    /// The requests whose devices must have the same NUMA node, or all different ones.
    constraint: Option<(Vec<usize>, bool)>,
}

impl Case {
    fn draw(rng: &mut Rng) -> Self {
        let devices =
            (0..rng.usize(1..7)).map(|_| Plain { model: rng.i64(0..2), numa: rng.i64(0..3), cost: rng.i64(0..4) });
        let devices = devices.collect();
        let want = |rng: &mut Rng| (rng.bool().then(|| rng.i64(0..2)), rng.usize(1..3));
        let requests: Vec<Vec<Want>> =
            (0..rng.usize(1..4)).map(|_| (0..rng.usize(1..3)).map(|_| want(rng)).collect()).collect();
        let covered: Vec<usize> = (0..requests.len()).filter(|_| rng.bool()).collect();
        let constraint = (!covered.is_empty()).then(|| (covered, rng.bool()));
        Self { devices, requests, constraint }
    }

    /// Each pick is of a request and a device.
    fn meet(&self, request: usize, picks: &mut Vec<(usize, usize)>) -> bool {
        let Some(alternatives) = self.requests.get(request) else { return true };
        alternatives.iter().any(|(model, count)| self.pick(request, *model, *count, picks))
    }

    fn pick(&self, request: usize, model: Option<i64>, n_left: usize, picks: &mut Vec<(usize, usize)>) -> bool {
        if n_left == 0 {
            return self.meet(request + 1, picks);
        }
        for (place, device) in self.devices.iter().enumerate() {
            let is_free = picks.iter().all(|(_, other)| *other != place);
            let cost: i64 = picks.iter().map(|(_, other)| self.devices[*other].cost).sum();
            let is_allowed = self.constraint.iter().filter(|(covered, _)| covered.contains(&request)).all(
                |(covered, is_distinct)| {
                    let mut others = picks.iter().filter(|(other, _)| covered.contains(other));
                    others.all(|(_, other)| (self.devices[*other].numa == device.numa) != *is_distinct)
                },
            );
            if is_free && is_allowed && cost + device.cost <= COUNTER_LIMIT && model.is_none_or(|it| it == device.model)
            {
                picks.push((request, place));
                if self.pick(request, model, n_left - 1, picks) {
                    return true;
                }
                picks.pop();
            }
        }
        false
    }

    fn inventory(&self) -> Inventory {
        let counters =
            |units| vec![(COUNTER_SET.into(), [("memory", Quantity::from_units(units))].into_iter().collect())];
        let listed = |(place, plain): (usize, &Plain)| Device {
            consumes_counters: if plain.cost == 0 { Vec::new() } else { counters(plain.cost) },
            ..device(&place.to_string(), &[("model", plain.model), ("numa", plain.numa)])
        };
        let devices = self.devices.iter().enumerate().map(listed).collect();
        inventory(ResourceSlice { shared_counters: counters(COUNTER_LIMIT), ..slice(devices) })
    }

    fn claim(&self) -> DeviceClaim {
        let mut claim = DeviceClaim::default();
        for (place, wants) in self.requests.iter().enumerate() {
            let alternative = |(number, (model, count)): (usize, &Want)| ExactRequest {
                selectors: model.iter().map(|it| format_str!("device.attributes['{DRIVER}'].model == {it}")).collect(),
                ..exactly(&format!("r{place}/{number}"), *count)
            };
            let alternatives = wants.iter().enumerate().map(alternative).collect();
            claim.requests.push(DeviceRequest { name: format_str!("r{place}"), alternatives });
        }
        if let Some((covered, is_distinct)) = &self.constraint {
            let requests = covered.iter().map(|place| format_str!("r{place}")).collect();
            claim.constraints.push(DeviceConstraint { requests, attribute: NUMA.into(), is_distinct: *is_distinct });
        }
        claim
    }
}

#[test]
fn the_first_solution_is_that_of_a_search_through_every_ordering() {
    let mut n_solved = 0;
    for seed in 0..3000 {
        let case = Case::draw(&mut Rng::with_seed(seed));
        let mut picks = Vec::new();
        let is_solved = case.meet(0, &mut picks);
        let expected = is_solved.then(|| picks.iter().map(|(_, device)| format_str!("{device}")).collect());
        assert_eq!(take(&mut case.inventory(), "c", &case.claim()).ok(), expected, "seed {seed}");
        n_solved += usize::from(is_solved);
    }
    assert!((600..2400).contains(&n_solved), "{n_solved}");
}
