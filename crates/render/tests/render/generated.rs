//! Seeded templates, compared with Ruby. Each test also needs enough of them to run without it.

use crate::differential::EXPRESSIONS;
use crate::oracle::compare;
use crate::{Random, skips_ruby};

fn check(count: usize, least_rendered: usize, mut generate: impl FnMut(&mut Random) -> String) {
    if skips_ruby() {
        return;
    }
    let seed = std::env::var("MOORLINE_SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = Random(seed);
    let agreement = compare(
        &(0..count)
            .map(|_| generate(&mut random))
            .collect::<Vec<_>>(),
    );
    assert!(
        agreement.rendered >= least_rendered,
        "only {} of {count} were rendered",
        agreement.rendered
    );
}

#[test]
fn any_method_with_any_arguments_agrees_or_is_handed_over() {
    const RECEIVERS: [&[&str]; 5] = [
        &[
            "env",
            "''",
            "' a,b  c\n'",
            "'-1.5e'",
            "'aB_é'",
            "'%s-%d'",
            "'007'",
            ":sym",
        ],
        &[
            "zones",
            "ports",
            "[]",
            "[[1, 2], [3, nil]]",
            "[1, nil, 'a', 1, 2.0]",
            "[7]",
        ],
        &["labels", "app", "{}", "{a: 1, 2 => [3]}"],
        &[
            "0", "7", "-3", "2.5", "-0.75", "(1..4)", "(2...2)", "(3..1)",
        ],
        &[
            "nil",
            "true",
            "zones.each_with_index",
            "3.times",
            "labels.each",
            "ports.map",
            "env.match(/o(.)/)",
        ],
    ];
    const ARGUMENTS: [&str; 26] = [
        "0",
        "1",
        "2",
        "-1",
        "-4",
        "20",
        "1.5",
        "nil",
        "true",
        "''",
        "'a'",
        "'o'",
        "','",
        "'app'",
        "'a-c'",
        ":a",
        ":+",
        "/[a-c]/",
        "1..2",
        "-2..",
        "(0...-1)",
        "[]",
        "[1, 'a']",
        "{'app' => 1}",
        "r",
        "String",
    ];
    const BLOCKS: [&str; 9] = [
        "{ |x| x }",
        "{ |x, y| y }",
        "{ |x, y| [y, x] }",
        "{ |x| x.to_s.size > 1 }",
        "{ nil }",
        "{ |x, *y| seen << [x, y]; 1 }",
        "{ |x| seen << x; break 5 }",
        "{ _1 }",
        "{ |x, y| seen << x; x.to_s }",
    ];
    // The paragraphs of the chosen expressions: any object, numbers, strings, arrays, hashes.
    let paragraphs: Vec<_> = EXPRESSIONS.split("\n\n").collect();
    let names = [[2, 2], [3, 3], [3, 4], [1, 1], [0, 3]].map(|indexes| {
        let calls = indexes
            .into_iter()
            .flat_map(|index| paragraphs[index].split('.').skip(1));
        let names = calls.filter_map(|rest| {
            rest.split(|c: char| !c.is_ascii_alphanumeric() && !"_?!".contains(c))
                .next()
        });
        let operators = [
            "+", "-", "*", "/", "%", "<<", "&", "|", "<=>", "==", "<", "===", "=~", "[]", "[]=",
        ];
        names
            .filter(|name| name.starts_with(char::is_lowercase))
            .chain(operators)
            .collect::<Vec<_>>()
    });
    check(5_000, 700, |random| {
        let family = random.below(RECEIVERS.len());
        let (receiver, name) = (random.pick(RECEIVERS[family]), random.pick(&names[family]));
        let arguments: Vec<_> = (0..[0, 0, 0, 1, 1, 2][random.below(6)])
            .map(|_| random.pick(&ARGUMENTS))
            .collect();
        let block = if random.below(3) == 0 {
            random.pick(&BLOCKS)
        } else {
            ""
        };
        format!(
            "<% seen = []; r = {receiver}; v = r.{name}({}) {block} %><%= [v, seen].inspect %><%= r if r.is_a?(Array) || r.is_a?(Hash) || r.is_a?(String) %>",
            arguments.join(", ")
        )
    });
}

#[test]
fn programs_agree() {
    check(600, 450, |random| {
        format!(
            "<% s = +'a'; n = 1; l = [2]; h = {{}} %>{}<%= [s, n, l, h] %>",
            expand(random, "BODY BODY", 4)
        )
    });
}

#[test]
fn tags_and_trimming_agree() {
    const PIECES: [&str; 20] = [
        "a",
        " ",
        "\t",
        "\n",
        "\n",
        "%",
        "-",
        "<%%",
        "%>",
        "%%>",
        "<% 1 %>",
        "<%- 1 %>",
        "<% 1 -%>",
        "<%= 2 %>",
        "<%= 3 -%>",
        "<%# c\n-%>",
        "<% # c %>",
        "<% 1\n%>",
        "<%= '%%>' %>",
        "<%-%>",
    ];
    check(1_000, 900, |random| random.string(&PIECES, 9));
}

#[test]
fn regular_expressions_agree_or_are_handed_over() {
    const PATTERN: [&str; 30] = [
        "a",
        "b",
        "-",
        ".",
        "\\.",
        "\\d",
        "\\w",
        "\\s",
        "\\W",
        "\\n",
        "[ab]",
        "[^a]",
        "[a-c1-]",
        "[\\w.]",
        "[[:upper:]]",
        "(a)",
        "(a|ab)",
        "(?:b|)",
        "(\\w)+",
        "*",
        "+",
        "?",
        "*?",
        "{1,2}",
        "|",
        "^",
        "$",
        "\\A",
        "\\z",
        "\\b",
    ];
    const TEXT: [&str; 10] = ["a", "a", "b", "B", "1", " ", "\\n", "-", ".", "é"];
    const USES: [&str; 6] = [
        "gsub(R, '<\\0|\\1>')",
        "sub(R) { |m| m.upcase }",
        "scan(R)",
        "split(R)",
        "match(R).to_a",
        "index(R)",
    ];
    check(2_000, 900, |random| {
        let regexp = format!(
            "/{}/{}",
            random.string(&PATTERN, 4),
            random.pick(&["", "", "i", "m"])
        );
        format!(
            "<%= \"{}\".{}.inspect %>",
            random.string(&TEXT, 7),
            random.pick(&USES).replace('R', &regexp)
        )
    });
}

#[test]
fn yaml_and_json_agree_or_are_handed_over() {
    const TEXT: [&str; 30] = [
        "a",
        "word",
        "some longer words here ",
        "thirty characters without a gap",
        "0",
        "1",
        "8",
        "e",
        "x",
        "on",
        "null",
        "y",
        ".",
        ":",
        " ",
        "-",
        "#",
        "'",
        "\\\"",
        "\\\\",
        "\\n",
        "/",
        "_",
        ",",
        "{",
        "~",
        "é",
        "T",
        "=",
        "+",
    ];
    const SHAPES: [&str; 6] = [
        "S",
        "[S]",
        "{S => 1}",
        "{'k' => S}",
        "{'k' => [{'j' => S, 'l' => [[S]]}]}",
        "[{'a' => {'b' => S}}, 1.5, :s]",
    ];
    check(3_000, 1_800, |random| {
        let most = [2, 4, 12][random.below(3)];
        let value = random
            .pick(&SHAPES)
            .replace('S', &format!("\"{}\"", random.string(&TEXT, most)));
        format!("<%= ({value}).to_yaml %><%= ({value}).to_json %>")
    });
}

/// Rewrites each upper-case word by a rule of a small grammar. The first two rules of each end the recursion.
fn expand(random: &mut Random, text: &str, depth: usize) -> String {
    let rules = |word: &str| -> &[&str] {
        match word {
            "BODY" => &[
                "k: <%= STR %>\n",
                "<%= INT %>",
                "BODY  BODY",
                "<% if BOOL -%>\nBODY<% elsif BOOL %>BODY<% else %>BODY<% end %>",
                "  <%- LIST.dup.each_with_index do |n, i| -%>\n<%= i %>BODY<% end %>",
                "<% HASH.dup.each do |k, n| %><%= k %><% next if BOOL %>BODY<% break unless BOOL %><% end %>",
                "<% case INT when 0..2 then %>BODY<% when 3, 4 %>x<% else %>BODY<% end %>",
                "<% s << STR %>",
                "<% s += STR; n, m = INT, n %>",
                "<% l.push(INT) if BOOL %>",
                "<% h[STR] ||= INT %>",
                "<% l = LIST; h = HASH %>",
                "<%= HASH.to_json %> <%= LIST %>\n",
            ],
            "STR" => &[
                "s",
                "'b-C d'",
                "env",
                "\"#{INT}:#{STR}\"",
                "STR.upcase",
                "(STR + STR)",
                "STR[0, 3]",
                "LIST.join('-')",
                "STR.gsub(/[a-d]+/) { $1.to_s + STR }",
                "(BOOL ? STR : STR)",
                "STR.rjust(5, '0')",
                "(STR.presence || STR)",
            ],
            "INT" => &[
                "n",
                "replicas",
                "-2",
                "(INT + INT)",
                "(INT * INT % 7)",
                "(INT / 2)",
                "STR.size",
                "LIST.sum",
                "(LIST[INT] || 0)",
                "HASH.fetch(STR, INT)",
                "[INT, INT].max",
            ],
            "BOOL" => &[
                "debug",
                "l.any?",
                "(INT > INT)",
                "(STR == STR)",
                "!BOOL",
                "(BOOL && BOOL)",
                "(BOOL or BOOL)",
                "STR.include?('a')",
                "HASH.key?(STR)",
                "LIST.empty?",
            ],
            "LIST" => &[
                "l",
                "[3, 0, 1]",
                "[INT, INT]",
                "LIST.dup.map { |n| INT }",
                "LIST.dup.select { |n| BOOL }",
                "LIST.sort",
                "(LIST - LIST)",
                "HASH.values",
                "(0..INT % 4).to_a",
            ],
            "HASH" => &[
                "h",
                "({'a' => 1})",
                "({\"#{STR}\" => INT})",
                "HASH.merge(HASH)",
                "HASH.transform_values { |n| INT }",
                "HASH.reject { |k, n| BOOL }",
            ],
            _ => &[],
        }
    };
    let mut out = String::new();
    for piece in text.split_inclusive(|c: char| !c.is_ascii_uppercase()) {
        let word = piece.trim_end_matches(|c: char| !c.is_ascii_uppercase());
        match rules(word) {
            [] => out.push_str(word),
            choices => {
                let rule = random.pick(if depth == 0 { &choices[..2] } else { choices });
                out.push_str(&expand(random, rule, depth.saturating_sub(1)));
            }
        }
        out.push_str(&piece[word.len()..]);
    }
    out
}
