//! From the values of one metric to a size. The order of rounding, and `f64` with its errors, are Kubernetes'.

use crate::{Row, Standing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tolerance {
    pub down: f64,
    pub up: f64,
}

impl Tolerance {
    fn covers(self, ratio: f64) -> bool {
        1.0 - self.down <= ratio && ratio <= 1.0 + self.up
    }
}

/// What is compared with the target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The pods' usage, in percent of their requests.
    Utilization,
    /// The mean of the pods' values.
    Mean,
    /// One value, as it is.
    Total,
    /// One value, divided among the replicas.
    Share,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Ratio {
    /// The sum of the values, in thousandths.
    pub sum: i128,
    /// The sum of the requests, in thousandths.
    pub requests: i128,
    pub n_pods: u32,
    /// In the target's unit: percent, or thousandths.
    pub level: i64,
    /// The level over the target.
    pub ratio: f64,
}

/// What gave the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    /// The ratio times the pods, rounded up.
    Proportion,
    WithinTolerance,
    /// With the missing and unready pods filled in, the metric no longer argues for that change.
    Contradicted,
    /// There are more pods than replicas, and an `Autoscaler` multiplies by the replicas.
    Surge,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Arithmetic {
    pub basis: Basis,
    pub target: i64,
    pub tolerance: Tolerance,
    /// Over the pods that are counted.
    pub first: Ratio,
    /// With the missing and unready ones filled in.
    pub second: Option<Ratio>,
    /// The pods without any request. They are taken to be as busy as the others.
    pub n_left_out: u32,
    pub rule: Rule,
    pub replicas: u32,
}

impl Arithmetic {
    pub(crate) fn with_more_pods(&self, n_more: i64) -> u32 {
        let last = self.second.unwrap_or(self.first);
        round_up(last.ratio * (i64::from(last.n_pods + self.n_left_out) + n_more) as f64)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Calculator {
    pub(crate) basis: Basis,
    pub(crate) target: i64,
    pub(crate) tolerance: Tolerance,
    pub(crate) current: u32,
    pub(crate) ignores_surge: bool,
    pub(crate) n_left_out: u32,
}

fn round_up(replicas: f64) -> u32 {
    replicas.ceil().clamp(0.0, i32::MAX.into()) as u32
}

impl Calculator {
    /// `None` if no pod is counted, or if together they request nothing.
    pub(crate) fn over_pods(self, rows: &[Row], standing: impl Fn(&Row) -> Standing) -> Option<Arithmetic> {
        let those = |wanted| rows.iter().filter(|row| standing(row) == wanted).collect::<Vec<_>>();
        let counted = rows.iter().filter(|row| standing(row) == Standing::Counted);
        let counted = counted.map(|row| (row.value.unwrap_or(0).into(), row.request.unwrap_or(0)));
        let first = self.ratio(counted.clone())?;
        let (is_up, is_down) = (first.ratio > 1.0, first.ratio < 1.0);
        let (missing, unready) = (those(Standing::Missing), if is_up { those(Standing::Unready) } else { Vec::new() });
        if missing.is_empty() && unready.is_empty() {
            return Some(self.finish(first, None, self.proportion(first)));
        }
        let fill = |row: &&Row| {
            let request = row.request.unwrap_or(0);
            match self.basis {
                _ if is_up => (0, request),
                Basis::Utilization => (i128::from(request) * i128::from(self.target.max(100)) / 100, request),
                _ => (self.target.into(), request),
            }
        };
        let second =
            self.ratio(counted.chain(missing.iter().filter(|_| is_up || is_down).chain(&unready).map(fill)))?;
        let (rule, replicas) = self.proportion(second);
        let is_contradicted = (second.ratio > 1.0 && (is_down || replicas < self.current))
            || (second.ratio < 1.0 && (is_up || replicas > self.current));
        let outcome = match rule {
            Rule::Proportion if is_contradicted => (Rule::Contradicted, self.current),
            _ => (rule, replicas),
        };
        Some(self.finish(first, Some(second), outcome))
    }

    /// `n_pods` is the ready pods for [`Basis::Total`], and the scale's `status.replicas` for [`Basis::Share`].
    pub(crate) fn over_value(self, value: i64, n_pods: u32) -> Arithmetic {
        let (sum, total, target) = (value.into(), value as f64, self.target as f64);
        let first = match self.basis {
            Basis::Share => {
                let level = (total / f64::from(n_pods.max(1))).ceil() as i64;
                Ratio { sum, requests: 0, n_pods, level, ratio: total / (target * f64::from(n_pods)) }
            }
            _ => Ratio { sum, requests: 0, n_pods, level: value, ratio: total / target },
        };
        let outcome = match self.basis {
            Basis::Share if self.tolerance.covers(first.ratio) => (Rule::WithinTolerance, n_pods),
            Basis::Total if self.current > 0 => self.proportion(first),
            _ => (Rule::Proportion, round_up(total / target)),
        };
        self.finish(first, None, outcome)
    }

    fn ratio(self, pods: impl Iterator<Item = (i128, i64)>) -> Option<Ratio> {
        let (sum, requests, n_pods) =
            pods.fold((0, 0, 0u32), |(sum, requests, n), pod| (sum + pod.0, requests + i128::from(pod.1), n + 1));
        let level = match self.basis {
            Basis::Utilization => (sum * 100).checked_div(requests)?.min(i32::MAX.into()),
            _ => sum.checked_div(n_pods.into())?,
        } as i64;
        Some(Ratio { sum, requests, n_pods, level, ratio: level as f64 / self.target as f64 })
    }

    fn proportion(self, of: Ratio) -> (Rule, u32) {
        if self.tolerance.covers(of.ratio) {
            return (Rule::WithinTolerance, self.current);
        }
        (Rule::Proportion, round_up(of.ratio * f64::from(of.n_pods + self.n_left_out)))
    }

    fn finish(self, first: Ratio, second: Option<Ratio>, (rule, replicas): (Rule, u32)) -> Arithmetic {
        let Self { basis, target, tolerance, n_left_out, .. } = self;
        let is_surging =
            self.ignores_surge && self.current > 0 && second.unwrap_or(first).n_pods + n_left_out > self.current;
        let most = match (self.basis, rule) {
            // The value alone says how many replicas it needs.
            (Basis::Share, Rule::Proportion) => replicas,
            (Basis::Share, _) => self.current,
            _ => round_up(first.ratio * f64::from(self.current)).max(self.current),
        };
        let (rule, replicas) = if is_surging && replicas > most { (Rule::Surge, most) } else { (rule, replicas) };
        Arithmetic { basis, target, tolerance, first, second, n_left_out, rule, replicas }
    }
}
