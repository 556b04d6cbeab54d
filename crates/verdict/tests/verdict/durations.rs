use moorline_verdict::parse_duration;

#[test]
fn accepts_iso_8601_with_or_without_its_prefix() {
    let cases = [
        ("45s", 45),
        (" 3M ", 180),
        ("1h30m", 5400),
        ("30m1h", 5400),
        ("0.25h", 900),
        ("0.1h", 360),
        ("1,5s", 1),
        ("PT5M", 300),
        ("P1D", 86_400),
        ("p1w", 604_800),
        ("P1DT2H", 93_600),
        ("-1m", -60),
        ("-PT1M", -60),
        ("0s", 0),
        ("0.1s", 0),
        ("P1M", 2_629_746),
    ];
    for (text, seconds) in cases {
        assert_eq!(parse_duration(text), Ok(seconds), "{text}");
    }
}

#[test]
fn refuses_anything_else_and_quotes_it() {
    let huge = format!("{}h", "9".repeat(60));
    for text in [
        "300", "0", "1d", "500ms", "1m30", ".5s", "5.s", "+5s", "", "P", "PT", "P1DT", "1.5h1m",
        "P1W1D", "5 s", "５s", &huge,
    ] {
        assert!(
            parse_duration(text)
                .unwrap_err()
                .to_string()
                .contains(&format!("{text:?}")),
            "{text}"
        );
    }
}
