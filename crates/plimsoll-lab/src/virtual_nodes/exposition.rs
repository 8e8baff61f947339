//! A meter in the text of a kubelet's `/metrics/resource`.

use std::fmt::{self, Write};

use super::Millis;
use super::usage::{Gauge, Meter, PodMeter};

const OFF_WINDOWS: &str = "in bytes. Reported only on non-windows systems";

/// The sample that was taken at `sampled_at`.
pub(super) fn render(meter: &Meter, sampled_at: Millis) -> String {
    let at = sampled_at.max(meter.changed_at);
    let pod_labels = |pod: &PodMeter| format!("namespace={},pod={}", quoted(&pod.key.namespace), quoted(&pod.key.name));
    let usage = |gauge: &Gauge| (meter.cpu_seconds(gauge, at), gauge.bytes as f64);
    let (mut containers, mut pods) = (Vec::new(), Vec::new());
    for pod in &meter.pods {
        let labels = pod_labels(pod);
        let mut total = Row { labels: format!("{{{labels}}}"), ..Row::default() };
        for (name, gauge) in &pod.containers {
            let (labels, (cpu, memory)) = (format!("{{container={},{labels}}}", quoted(name)), usage(gauge));
            containers.push(Row { labels, cpu, memory, started_at: pod.started_at as f64 / 1000.0 });
            (total.cpu, total.memory) = (total.cpu + cpu, total.memory + memory);
        }
        pods.push(total);
    }
    containers.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
    let (cpu, memory) = usage(&meter.node);
    let node = [Row { cpu, memory, ..Row::default() }];

    let (mut out, stamp) = (String::new(), format!(" {at}"));
    for (scope, rows) in [("container", &containers[..]), ("node", &node), ("pod", &pods)] {
        let mut family = |name: &str, help: fmt::Arguments<'_>, stamp: &str, value: fn(&Row) -> f64| {
            if !rows.is_empty() {
                let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
                _ = writeln!(out, "# HELP {scope}_{name} {help}\n# TYPE {scope}_{name} {kind}");
                rows.iter().for_each(|row| _ = writeln!(out, "{scope}_{name}{} {}{stamp}", row.labels, go(value(row))));
            }
        };
        let help = format_args!("[STABLE] Cumulative cpu time consumed by the {scope} in core-seconds");
        family("cpu_usage_seconds_total", help, &stamp, |row| row.cpu);
        let help = format_args!("[STABLE] Current working set of the {scope} in bytes");
        family("memory_working_set_bytes", help, &stamp, |row| row.memory);
        if scope == "container" {
            let help = format_args!("[STABLE] Start time of the container since unix epoch in seconds");
            family("start_time_seconds", help, "", |row| row.started_at);
            if meter.has_swap {
                let help = format_args!("[ALPHA] Current amount of the container swap limit {OFF_WINDOWS}");
                family("swap_limit_bytes", help, &stamp, |_| 0.0);
            }
        }
        if meter.has_swap {
            let what = match scope {
                "node" => "swap usage of the node".into(),
                _ => format!("amount of the {scope} swap usage"),
            };
            family("swap_usage_bytes", format_args!("[ALPHA] Current {what} {OFF_WINDOWS}"), &stamp, |_| 0.0);
        }
    }
    out + "# HELP resource_scrape_error [STABLE] 1 if there was an error while getting container metrics, 0 otherwise\n\
           # TYPE resource_scrape_error gauge\n\
           resource_scrape_error 0\n"
}

#[derive(Default)]
struct Row {
    labels: String,
    cpu: f64,
    memory: f64,
    started_at: f64,
}

fn quoted(value: &str) -> String {
    format!("\"{}\"", value.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n"))
}

/// Go's shortest `%g`, which clients of a real kubelet must be able to read.
fn go(value: f64) -> String {
    let scientific = format!("{value:e}");
    match scientific.split_once('e').and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power)) if !(-4..6).contains(&power) => format!("{digits}e{power:+03}"),
        _ => value.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_labels_are_written_as_prometheus_writes_them() {
        let numbers = [0.0, 266_240.0, 116_670_464.0, 14.409_265_928, 0.000_01].map(go);
        assert_eq!(numbers, ["0", "266240", "1.16670464e+08", "14.409265928", "1e-05"]);
        assert_eq!(quoted("a\"b\\c\n"), r#""a\"b\\c\n""#);
    }
}
