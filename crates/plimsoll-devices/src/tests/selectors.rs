//! What expressions make of one device.

use super::*;
use crate::selector::Selectors;
use crate::{SelectorError, check_selector};

fn test(expression: &str) -> Result<bool, SelectorError> {
    let attributes = [
        ("model", Attribute::String("A100".into())),
        ("index", Attribute::Int(3)),
        ("other.example.com/driver", Attribute::Version("1.2.3".into())),
    ];
    let memory = DeviceCapacity { value: "80Gi".parse().unwrap(), ..Default::default() };
    let traits = DeviceTraits {
        driver: DRIVER.into(),
        attributes: attributes.map(|(name, value)| (name.into(), value)).into(),
        capacity: vec![("memory".into(), memory)],
        ..Default::default()
    };
    let expression = expression.replace("OWN", "device.attributes['gpu.example.com']");
    Selectors::default().test(&expression.into(), &traits.into())
}

#[test]
fn kubernetes_functions_and_defaults_are_there() {
    for expression in [
        "device.driver == 'gpu.example.com' && OWN.model.lowerAscii().matches('^a1')",
        "device.capacity['gpu.example.com'].memory.compareTo(quantity('40Gi')) > 0",
        "device.capacity['gpu.example.com'].memory == quantity('81920Mi')",
        "quantity('1500m').add(1).sub(quantity('500m')).asInteger() == 2 && sign(quantity('-1')) == -1",
        "device.attributes['other.example.com'].driver.isGreaterThan(semver('v1.2', true))",
        "semver('2.0.1').patch() == 1 && !isSemver('2.0')",
        "!has(device.attributes['unknown.example.com'].model) && !('unknown.example.com' in device.attributes)",
        "OWN.?missing.orValue(7) == 7 && (OWN.missing == 1 || true)",
        "cel.bind(own, OWN, own.index in [1, 3] && own.index < 3.5 && own.model != 1)",
        "[1, 2, 3].sum() == 6 && [2, 1].max() == 2 && 'a1b22'.findAll('[0-9]+') == ['1', '22']",
    ] {
        assert_eq!(test(expression), Ok(true), "{expression}");
    }
}

#[test]
fn a_fault_is_an_error_in_kube_schedulers_words() {
    assert_eq!(test("OWN.missing == 1"), Err(SelectorError::Runtime("no such key: missing".into())));
    assert_eq!(test("OWN.model > 1"), Err(SelectorError::Runtime("no such overload".into())));
    assert!(matches!(test("OWN.index"), Err(SelectorError::Runtime(_))));
    assert!(matches!(test("url('https://a').getHost() == 'a'"), Err(SelectorError::Unsupported(_))));
    assert!(matches!(check_selector("device.driver =="), Err(SelectorError::Syntax(_))));
}

#[test]
fn an_expression_cannot_take_much_time_memory_or_stack() {
    let doubling = (0..28)
        .fold("s28.size() > 0".to_owned(), |inner, n| format!("cel.bind(s{}, s{1} + s{1}, {inner})", 28 - n, 27 - n));
    let loops = "lists.range(9000).all(a, lists.range(9000).all(b, a + b >= 0))".to_owned();
    let chain = format!("1{} > 0", "+1".repeat(4000));
    let nested = format!("{}true{}", "(".repeat(4000), ")".repeat(4000));
    for expression in [format!("cel.bind(s0, 'ab', {doubling})"), loops, chain, nested] {
        let outcome = test(&expression);
        assert!(matches!(outcome, Err(SelectorError::TooCostly | SelectorError::Syntax(_))), "{outcome:?}");
    }
    assert_eq!(test(&format!("1{} > 0", "+1".repeat(95))), Ok(true));
}
