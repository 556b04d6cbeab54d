#![no_main]

use moorline_verdict::parse_duration;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let seconds = parse_duration(text).ok();
    let respelt = format!(" {} ", text.to_ascii_lowercase());
    assert_eq!(parse_duration(&respelt).ok(), seconds);
    if let Some(seconds) = seconds {
        assert_eq!(parse_duration(&format!("{seconds}s")), Ok(seconds));
    }
});
