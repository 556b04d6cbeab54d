use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use moorline_json::json;
use moorline_plan::merge::diff::HIDDEN;
use moorline_plan::set::CONCEALED;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

fn masked_as(sort: Sort, secret: Value, text: &str) -> String {
    let mut masker = Masker::default();
    masker.learn([secret].iter(), &["postgres"].into());
    let mut text = text.to_owned();
    masker.mask(&mut text, sort);
    text
}

fn masked(value: &str, text: &str) -> String {
    masked_as(Sort::Said, json!({"stringData": {"k": value}}), text)
}

#[test]
fn a_value_is_masked_plain_and_in_base64_whichever_way_it_was_given() {
    for secret in [
        json!({"stringData": {"k": "hunter2-pass"}}),
        json!({"data": {"k": "aHVudGVyMi1wYXNz"}}),
    ] {
        assert_eq!(
            masked_as(Sort::Said, secret, "xhunter2-passx aHVudGVyMi1wYXNz"),
            "x(hidden)x (hidden)"
        );
    }
}

#[test]
fn numbers_quoted_forms_and_single_lines_are_masked() {
    let pin = json!({"stringData": {"pin": 48151623}});
    assert_eq!(masked_as(Sort::Said, pin, "got 48151623"), "got (hidden)");
    let key = "first \"line\"\nsecond line\n";
    assert_eq!(
        masked(key, r#"bad "first \"line\"\nsecond line\n""#),
        r#"bad "(hidden)""#
    );
    assert_eq!(masked(key, "  second line"), "  (hidden)");
    assert_eq!(masked("p@ss w/rd", "u:p%40ss%20w%2Frd@db"), "u:(hidden)@db");
}

#[test]
fn the_secret_part_of_a_value_is_masked_alone_and_the_rest_is_not() {
    for (value, password) in [
        ("postgres://app:first-marker@shopdb/eu", "first-marker"),
        ("postgres://app:sh0rtpw@shopdb/eu", "sh0rtpw"),
        ("postgres://app:URL%40marker%21@shopdb/eu", "URL@marker!"),
        ("jdbc:mysql://app:with@sign/too@shopdb", "with@sign/too"),
        (
            "amqp://a:one-marker@shopdb,amqp://a:two-marker@b",
            "two-marker",
        ),
        ("redis://:no-user@shopdb", "no-user"),
        ("https://lone-token-1@shopdb/1", "lone-token-1"),
        ("app:GODSNmarker1@tcp(shopdb:3306)/eu", "GODSNmarker1"),
        (
            "host=db password=LIBPQmarker1 dbname=shopdb",
            "LIBPQmarker1",
        ),
        ("password='two words' dbname=shopdb", "two words"),
        ("Server=shopdb;Pwd=ado#net;", "ado#net"),
        ("password = PROPSmarker1 # shopdb", "PROPSmarker1"),
        (
            "DB=shopdb\nDB_PASSWORD=ENVmarker,tail9876\n",
            "ENVmarker,tail9876",
        ),
        (r#"{"db":"shopdb","apiToken":"es\"caped"}"#, "es\"caped"),
        (
            r#"{"auths":{"shopdb":{"auth":"dTpyZWdpc3RyeQ=="}}}"#,
            "registry",
        ),
        ("<db>shopdb</db><password>in-xml</password>", "in-xml"),
        ("bind shopdb\nrequirepass redis-marker\n", "redis-marker"),
    ] {
        assert_eq!(
            masked(value, &format!("({password}) shopdb")),
            "((hidden)) shopdb",
            "{value}"
        );
    }
}

#[test]
fn a_short_word_is_masked_only_alone_and_a_public_name_never() {
    assert_eq!(masked("prod", "prod production"), "(hidden) production");
    assert_eq!(masked("postgres", "postgres crashed"), "postgres crashed");
    assert_eq!(masked("Zq7hunt", r"a\nZq7hunt"), r"a\n(hidden)");
}

#[test]
fn no_escape_sequence_hides_a_value_from_the_masker() {
    for text in [
        "pw=\x1b[32mletmein\x1b[0m",
        "pw=let\x1b[1m\x1b[Kme\x1b(B\x1b[min",
        "pw=let\u{feff}me\0in",
    ] {
        assert_eq!(masked("letmein", text), "pw=(hidden)");
    }
    assert_eq!(masked("letmein", "\x1b]8;;letmein\x07link"), "link");
}

#[test]
fn ordinary_settings_stay_readable_in_fields_unless_their_key_tells() {
    let data = json!({"ENV": "production", "AUTH": "true", "V": "1.25", "PORT": "5432", "PASSWORD": "swordfish", "PIN": "4815"});
    let masked = |sort| {
        let text = "production true ok:1.25 5432 swordfish 4815";
        masked_as(sort, json!({"stringData": data}), text)
    };
    assert_eq!(
        masked(Sort::Field),
        "production true ok:1.25 5432 (hidden) (hidden)"
    );
    assert_eq!(
        masked(Sort::Said),
        "(hidden) true ok:(hidden) (hidden) (hidden) (hidden)"
    );
}

#[test]
fn a_decrypted_value_is_masked_however_a_template_spells_it() {
    let mut masker = Masker::default();
    let values = [
        "swordfish",
        "it's-mine",
        "48151623",
        "aW5uZXItdmFsdWU=",
        "true",
        "shop",
    ];
    masker.learn_decrypted(values.map(String::from).iter());
    masker.learn([].iter(), &["shop-db"].into());
    let masked = |sort, text: &str| {
        let mut text = text.to_owned();
        masker.mask(&mut text, sort);
        text
    };
    for form in [
        "swordfish",
        "it''s-mine",
        "4.8151623e+07",
        "inner-value",
        "shop",
    ] {
        assert_eq!(masked(Sort::Field, form), HIDDEN);
    }
    for url in ["u:swordfish@db", "us:swordfish@db", "use:swordfish@db"] {
        let text = masked(Sort::Field, &BASE64_STANDARD.encode(url));
        assert!(text.replace(HIDDEN, "").len() <= 13, "{text}");
    }
    let plain = "true: Deployment/shop-db, pod shop-db-0";
    assert_eq!(masked(Sort::Said, plain), plain);
    assert_eq!(
        masked(Sort::Name, "shop.env[name=shop]"),
        "shop.env[name=(hidden)]"
    );
}

#[test]
fn a_decrypted_value_is_masked_after_a_templates_functions() {
    let mut masker = Masker::default();
    masker.learn_decrypted(["correct Horse&co".to_owned()].iter());
    for form in [
        "correct+Horse%26co",
        "CORRECT HORSE&CO",
        "CORRECT+HORSE%26CO",
        "correct horse&co",
        "Correct Horse&Co",
        "correctHorse&co",
        "correct Horse&amp;co",
        "Q09SUkVDVCBIT1JTRSZDTw==",
        "MNXXE4TFMN2CASDPOJZWKJTDN4",
    ] {
        let mut text = form.to_owned();
        masker.mask(&mut text, Sort::Field);
        assert_eq!(text, HIDDEN, "{form}");
    }
    assert_eq!(masked("two words", "?q=two+words"), "?q=(hidden)");
}

#[test]
fn a_printed_object_has_no_decrypted_value_and_keeps_its_shape() {
    let values = ["two long words", "abc", "data", "48151623", "web"].map(String::from);
    let with = |data| json!({"kind": "ConfigMap", "metadata": {"name": "web"}, "data": data});
    let mut object = with(json!({
        "folded": "a: two long\n  words", "short": "abc", "within": "p=two long words", "number": 48151623,
        "encoded": BASE64_STANDARD.encode("x:data"), "other": "abcd",
    }));
    Concealer::new(values.iter(), &[&object]).conceal(&mut object);
    let expected = json!({
        "folded": CONCEALED, "short": CONCEALED, "within": format!("p={CONCEALED}"), "number": CONCEALED,
        "encoded": CONCEALED, "other": "abcd",
    });
    assert_eq!(object, with(expected));
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    /// The small alphabet makes values overlap, and start alike.
    #[test]
    fn nothing_is_left_of_any_value_and_all_else_stays(
        values in prop::collection::vec("[abé]{8,90}", 1..8),
        picks in prop::collection::vec((any::<prop::sample::Index>(), "[XY ]{1,3}"), 1..8),
    ) {
        let text: String = picks.iter().map(|(pick, gap)| format!("{}{gap}", pick.get(&values))).collect();
        let expected: String = picks.iter().map(|(_, gap)| format!("{HIDDEN}{gap}")).collect();
        prop_assert_eq!(masked_as(Sort::Said, json!({"stringData": values}), &text), expected);
    }
}
