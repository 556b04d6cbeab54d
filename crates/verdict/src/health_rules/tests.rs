use moorline_json::json;

use super::*;

fn rules(fields: &str) -> Result<HealthRules, Vec<(usize, String)>> {
    HealthRules::parse(&format!(
        "- apiVersion: example.com/v1\n  kind: Widget\n{fields}"
    ))
}

fn read(fields: &str, status: Value) -> Reading {
    let rules = rules(fields).unwrap();
    let rule = rules
        .find(&GroupKind::new("example.com", "Widget"))
        .unwrap();
    rule.read(&json!({"metadata": {"generation": 2}, "spec": {"size": 3}, "status": status}))
}

fn current(expression: &str, status: Value) -> Health {
    read(&format!("  current: {}", json!(expression)), status).health
}

#[test]
fn in_progress_is_tried_first_then_failed_then_current() {
    let rule =
        "  current: status.a\n  failed: status.b\n  inProgress: status.c\n  message: status.why";
    let of = |a, b, c| read(rule, json!({"a": a, "b": b, "c": c, "why": "disk full"}));
    assert_eq!(of(true, true, true).health, Health::Working);
    assert_eq!(of(true, true, false).health, Health::Failed);
    assert!(of(true, true, false).cause.starts_with("disk full"));
    assert_eq!(of(true, false, false).health, Health::Healthy);
    assert_eq!(of(false, false, false).health, Health::Working);
}

#[test]
fn the_language_has_what_flux_turns_on() {
    let status = json!({"ready": 3, "ratio": 0.5, "phase": "UP,OK", "at": "2030-01-01T00:00:00Z", "list": [{"a": 1}, {"b": 1}]});
    for expression in [
        "status.ready + 1 > spec.size && status.ready > status.ratio && status.ready == 3.0",
        "status.?absent.orValue('x') == 'x' && !has(status.absent) && status.?ready.hasValue()",
        "status.?absent.or(status.?ready).value() == 3",
        "status.phase.lowerAscii().split(',')[0] in ['up'] && status.phase.matches('^UP')",
        "sets.contains([1, 2], [1]) && base64.encode(b'a') == 'YQ=='",
        "status.list.exists(e, e.b == 1) && status.list.exists_one(e, has(e.a))",
        "timestamp(status.at) + duration('1h') > timestamp(status.at)",
        "status.absent || type(status.ready) == int && string(dyn(status.ready)) == '3'",
        "size(status.list.map(e, e.size())) == 2 ? status.phase.startsWith('UP') : false",
    ] {
        let reading = read(&format!("  current: {}", json!(expression)), status.clone());
        assert_eq!(reading.health, Health::Healthy, "{expression}: {reading:?}");
    }
}

#[test]
fn a_rule_that_errs_never_passes() {
    let many = json!({"list": Vec::from_iter(0..400)});
    for (rule, cause) in [
        ("  current: status.absent", "no field absent"),
        ("  current: stauts.list == []", "no field stauts"),
        ("  current: spec.size", "neither true nor false"),
        ("  current: 1 / (spec.size - 3) > 0", "zero"),
        (
            "  current: true\n  failed: status.absent",
            "`failed` cannot",
        ),
        (
            "  current: status.list.all(a, status.list.all(b, true))",
            "budget",
        ),
    ] {
        let reading = read(rule, many.clone());
        assert_eq!(reading.health, Health::Working, "{rule}");
        assert!(reading.cause.contains(cause), "{reading:?}");
    }
}

#[test]
fn a_condition_that_is_absent_neither_passes_nor_fails() {
    let all = |name, status| {
        format!("status.conditions.filter(e, e.type == '{name}').all(e, e.status == '{status}')")
    };
    let having = |name, status| json!({"conditions": [{"type": name, "status": status}]});
    let rule = format!(
        "  current: {}\n  failed: {}",
        all("Ready", "True"),
        all("Ready", "False")
    );
    assert_eq!(read(&rule, having("Other", "True")).health, Health::Working);
    assert_eq!(read(&rule, having("Ready", "True")).health, Health::Healthy);
    assert_eq!(read(&rule, having("Ready", "False")).health, Health::Failed);
    let both = format!("{} && {}", all("Ready", "True"), all("Degraded", "False"));
    assert_eq!(current(&both, having("Ready", "True")), Health::Healthy);
    assert_eq!(current(&both, having("Degraded", "False")), Health::Working);
}

#[test]
fn each_mistake_has_its_line_and_cause() {
    let nested = format!("  current: {}true{}", "(".repeat(1500), ")".repeat(1500));
    let chained = format!("  current: 0{} > 0", "+1".repeat(1500));
    let long = format!("  current: status.a == '{}'", "a".repeat(5000));
    for (fields, line, cause) in [
        ("  current: status.phase = 'Up'", 3, "does not compile"),
        (
            "  current: status.phase.lower() == 'up'",
            3,
            "no function lower",
        ),
        ("  current: true\n  faild: true", 4, "no field of a rule"),
        ("  current: true\n  failed: [a]", 4, "must be text"),
        ("  current: true\n  failed:", 4, "is empty"),
        ("  failed: true", 1, "has no current"),
        (
            "  current: true\n- {apiVersion: example.com/v2, kind: Widget, current: true}",
            4,
            "line 1",
        ),
        (
            "  current: true\n- {apiVersion: example.com, current: true}",
            4,
            "group and a version",
        ),
        (
            "  current: true\n- {apiVersion: v1, kind: Secret, current: true}",
            4,
            "metadata",
        ),
        (&nested, 3, "does not compile"),
        (&chained, 3, "current: it"),
        (&long, 3, "4096 bytes"),
    ] {
        let mistakes = rules(fields).unwrap_err();
        assert!(
            mistakes[0].0 == line && mistakes[0].1.contains(cause),
            "{cause}: {mistakes:?}"
        );
    }
}

#[test]
fn a_negation_that_yaml_takes_for_a_tag_is_not_dropped() {
    for rule in [
        "  current: ! status.broken",
        "  current: !status.broken || status.ok",
    ] {
        assert!(
            rules(rule).unwrap_err()[0].1.contains("in quotes"),
            "{rule}"
        );
    }
    assert_eq!(
        current("! status.broken", json!({"broken": false})),
        Health::Healthy
    );
}

#[test]
fn damaged_expressions_are_refused_or_evaluated_without_a_panic() {
    let sound = "status.?list.value().filter(e, e.a in {'é': 1u}).exists(e, -e[0] > 1e3 ? b'\\x00' : !has(e.b))";
    let letters: Vec<char> = sound.chars().collect();
    let object = json!({"status": {"list": [{"a": "é"}]}});
    for cut in 0..letters.len() {
        let without = letters[..cut].iter().chain(&letters[cut + 1..]);
        for source in [
            String::from_iter(without),
            String::from_iter(&letters[..cut]),
        ] {
            if let Ok(expression) = Expression::compile(&source) {
                assert_ne!(
                    expression.holds(&Variables::of(&object)),
                    Ok(true),
                    "{source}"
                );
            }
        }
    }
}

#[test]
fn a_kustomization_gives_its_rules_and_they_survive_storage() {
    let text = "kind: Kustomization\nspec:\n  healthCheckExprs:\n  - {apiVersion: a.example/v1, current: 'false'}\n  \
        - {apiVersion: a.example/v2, kind: Special, current: 'true'}\n";
    let parsed = HealthRules::parse(text).unwrap();
    let stored: Vec<RuleText> = moorline_json::from_value(&json!(parsed.texts())).unwrap();
    let rules = HealthRules::compile(&stored).unwrap();
    let health = |group, kind| {
        Some(
            rules
                .find(&GroupKind::new(group, kind))?
                .read(&json!({}))
                .health,
        )
    };
    assert_eq!(health("a.example", "Special"), Some(Health::Healthy));
    assert_eq!(health("a.example", "Other"), Some(Health::Working));
    assert_eq!(health("b.example", "Special"), None);
}

#[test]
fn a_slip_in_a_rules_kind_or_group_is_noticed() {
    let is_near = |api_version: &str, kind: &str| {
        let text = json!([{"apiVersion": api_version, "kind": kind, "current": "true"}]);
        let rules = HealthRules::parse(&text.to_string()).unwrap();
        rules
            .near_miss(&GroupKind::new("example.com", "TCPRoute"))
            .is_some()
    };
    assert!(is_near("example.com/v1", "tcproutes") && is_near("exmaple.com/v1", "TCPRoute"));
    assert!(is_near("Example.com/v1", ""));
    assert!(!is_near("example.com/v1", "TCPRoute") && !is_near("example.com/v1", "UDPRoute"));
    assert!(!is_near("other.example/v1", "TCPRoute"));
}
