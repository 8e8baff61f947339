//! `simulate -o html`, in a real browser.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{output, plimsoll, run};

/// The page allows no script, so it is measured from a frame around it. Hot cells are found by their drawn colour.
const PROBE: &str = r#"<iframe src="page.html" width="1100" height="800" onload="
    const page = contentDocument, all = (within, selector) => [...within.querySelectorAll(selector)];
    const isRed = path => { const [r, , b] = contentWindow.getComputedStyle(path).fill.match(/\d+/g); return r - b > 50 };
    const figures = all(page, 'figure').map(figure => ({
        caption: figure.querySelector('figcaption').firstChild.data,
        rows: all(figure, '.cells title').map(title => title.textContent.split(': at most')[0]),
        hot: all(figure, '.cells path').filter(isRed).reduce((sum, path) => sum + path.getTotalLength(), 0),
        line: figure.querySelector('.line')?.getBoundingClientRect().width ?? 0,
    }));
    const requests = contentWindow.performance.getEntriesByType('resource').length;
    const overflow = page.documentElement.scrollWidth - page.documentElement.clientWidth;
    document.body.textContent = encodeURIComponent(JSON.stringify({figures, requests, overflow, injected: all(page, 'img').length}));
"></iframe>"#;

#[test]
fn the_page_of_a_simulation_draws_each_policy_and_needs_nothing_else() {
    const HOSTILE: &str = "<img src=x onerror=alert(1)>";
    let folder = tempfile::tempdir().unwrap();
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": HOSTILE, "uid": "1"}, "status": {"allocatable": {"pods": 0}}});
    fs::write(folder.path().join("node.json"), node.to_string()).unwrap();
    let page =
        run(plimsoll("simulate -f ../examples/simulate --compare -o html -f").arg(folder.path().join("node.json")));
    fs::write(folder.path().join("page.html"), page).unwrap();
    fs::write(folder.path().join("probe.html"), PROBE).unwrap();

    let mut browser = Command::new("chromium");
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync \
                 --disable-component-update --user-data-dir=profile --allow-file-access-from-files --dump-dom";
    browser.current_dir(&folder).args(flags.split_whitespace()).arg("--host-resolver-rules=MAP * ~NOTFOUND");
    // Chromium refuses to run as root with its sandbox.
    browser.args((run(Command::new("id").arg("-u")) == "0").then_some("--no-sandbox"));
    let dom = output(browser.arg(format!("file://{}/probe.html", folder.path().display())));
    let dom = String::from_utf8_lossy(&dom.stdout);
    let encoded = dom.split("<body>").nth(1).and_then(|rest| rest.split('<').next()).unwrap_or_default();
    let seen: Value =
        serde_json::from_str(&percent_encoding::percent_decode_str(encoded).decode_utf8_lossy()).expect(&dom);

    assert_eq!([&seen["requests"], &seen["overflow"], &seen["injected"]], [0; 3]);
    let figures = seen["figures"].as_array().unwrap();
    let map = |policy: &str| figures.iter().find(|it| it["caption"].as_str().unwrap().starts_with(policy)).unwrap();
    assert!(map("plimsoll")["rows"].as_array().unwrap().contains(&json!(HOSTILE)));
    let [ours, theirs] = ["plimsoll", "default-scheduler"].map(|policy| map(policy)["hot"].as_f64().unwrap());
    assert!(ours < theirs, "{seen}");
    assert!(figures.iter().any(|it| it["line"].as_f64() > Some(800.0)), "{seen}");
}
