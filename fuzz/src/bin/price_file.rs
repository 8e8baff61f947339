//! A price file gives prices that can be added up, and reads the same once it has been written out plainly.

#![no_main]

use libfuzzer_sys::fuzz_target;
use plimsoll_fuzz::check_diagnostic;
use plimsoll_manifest::parse_prices;
use plimsoll_model::ListedPrice;

/// The price comes first, because a row that starts with `#` is a comment.
const HEADER: &str = "hourly,instance_type,region,capacity_type,cpu,memory,gpus,pods\n";

fuzz_target!(|text: &str| {
    let prices = match parse_prices("input", text) {
        Ok(prices) => prices,
        Err(error) => return check_diagnostic(&error),
    };
    assert!(!prices.is_empty());
    for price in &prices {
        // A negative zero would be shown with its sign, and would sort below other zeros.
        assert!(price.hourly.is_finite() && price.hourly.is_sign_positive(), "{price:?}");
        assert!(price.size.is_none_or(|(cpus, mib)| cpus > 0 && mib > 0), "{price:?}");
    }
    // A cell has no way to escape a quote.
    let has_quote = |price: &ListedPrice| price.region.iter().chain([&price.instance_type]).any(|it| it.contains('"'));
    if !prices.iter().any(has_quote) {
        let rows: String = prices.iter().map(row).collect();
        assert_eq!(parse_prices("written", &format!("{HEADER}{rows}")), Ok(prices));
    }
});

fn row(price: &ListedPrice) -> String {
    let cells = [
        Some(price.hourly.to_string()),
        Some(price.instance_type.to_string()),
        price.region.as_deref().map(String::from),
        price.capacity_type.as_deref().map(String::from),
        price.size.map(|(cpus, _)| cpus.to_string()),
        price.size.map(|(_, mib)| format!("{mib}Mi")),
        price.gpus.map(|gpus| gpus.to_string()),
        price.max_pods.map(|pods| pods.to_string()),
    ];
    cells.map(|cell| format!("\"{}\"", cell.unwrap_or_default())).join(",") + "\n"
}
