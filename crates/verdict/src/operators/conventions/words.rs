//! What the words of a reason, a phase or a condition's type mean.

/// Gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Tone {
    Error,
    /// Work is under way, whatever it still lacks.
    Busy,
    /// Something is missing or late, as it also is at any start.
    Trouble,
    Paused,
    /// The denial of something good, such as `NotReady`.
    NotYet,
    Good,
    Plain,
}

const ERRORS: &str = "aborted broken canceled cancelled cannot conflicted corrupt corrupted crash crashed \
    crashing crashloop critical dead degraded denied err error errored errors exceeded exception fail failed \
    failing fails failure failures fatal faulted faulty forbidden illegal inadmissible incompatible infeasible invalid \
    irrecoverable malformed misconfiguration misconfigured noncompliant red refused rejected rejection stalled stuck \
    terminal unable unauthorized unhealthy unprocessable unrecoverable unsuccessful unsupported violated \
    violation";
const TROUBLES: &str = "backoff bad conflict conflicts disconnected down evicted expired insufficient killed lost mismatch missing \
    offline orphan orphaned timed timeout unreachable unresolved";
/// Errors after `not`.
const DEMANDS: &str = "accepted allowed authorized compliant permitted supported valid";
const BUSY: &str = "await being init initial new progress queued requested restart scheduled started \
    submitted wait yellow";
const PAUSES: &str = "halted hibernated hibernation pause paused stopped suspend suspended";
const LACKS: &str =
    "blocked inactive incomplete notready partial partially unavailable unknown unready";
const GOOD: &str = "accepted active admitted allocated applied approved attached available bound claimed complete completed \
    compliant configured connected converged created current deployed discoverable done enabled enforced established \
    ensured exist exists expected finished formed found fulfilled generated green healthy imported initialized injected installed \
    issued latest loaded normal ok online \
    operational pass passed processed programmed promoted provisioned published ready reconciled registered released \
    resolved running serving stable succeed succeeded success successful successfully sync synced \
    synchronised synchronized up updated valid verified";
/// These end in `ing` and name no work.
const NOUNS: &str = "anything billing binding during everything existing logging mapping matching \
    monitoring networking nothing ping routing setting something string tracing warning";
/// `t` is what is left of `isn't`.
const DENIALS: &str = "no non not out t without";
/// Names of things, which report nothing.
const TERMS: [(&str, &str); 4] = [
    ("dead", "letter"),
    ("error", "free"),
    ("failure", "domain domains policy threshold"),
    ("red", "hat"),
];

/// Lower case, split at punctuation and at the capitals of `CamelCase` and `HTTPRoute`.
pub(super) fn words(text: &str) -> Vec<String> {
    // The rest of a long message quotes other things.
    let letters: Vec<char> = text.chars().take(200).collect();
    let mut spaced = String::new();
    for (at, letter) in letters.iter().enumerate() {
        let before = at.checked_sub(1).and_then(|at| letters.get(at));
        let starts_word = letter.is_uppercase()
            && (before.is_some_and(|it| !it.is_uppercase())
                || letters.get(at + 1).is_some_and(|it| it.is_lowercase()));
        if starts_word || !letter.is_alphanumeric() {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase().filter(|it| it.is_alphanumeric()));
    }
    spaced.split_whitespace().map(String::from).collect()
}

pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// A boolean, or one written as text.
pub(super) fn truth(value: &moorline_json::Value) -> Option<bool> {
    let text = || value.as_str()?.to_lowercase().parse().ok();
    value.as_bool().or_else(text)
}

/// Whether a reason or a state says that a part was not asked for.
pub(super) fn is_switched_off(text: &str) -> bool {
    let words = words(text);
    match words.as_slice() {
        _ if tone_of(&words) <= Tone::Trouble => false,
        [.., not, last] if not == "not" => {
            is_among(last, "applicable enabled needed requested required used")
        }
        [.., last] => last == "disabled",
        [] => false,
    }
}

/// Whether a condition's type is about a part that has a fault in its name, as `ErrorPagesReady` is.
pub(super) fn names_a_part(words: &[String]) -> bool {
    let [name @ .., noun, last] = words else {
        return false;
    };
    let is_thing = |word: &String| {
        is_among(word, "crash critical error exception failure terminal")
            || plain(word) == Tone::Plain
    };
    is_among(last, "available configured healthy ready")
        && plain(noun) == Tone::Plain
        && name.iter().all(is_thing)
        && !words
            .iter()
            .any(|word| is_among(word, DENIALS) || is_among(word, "be to"))
}

/// Whether a condition's type says that there is no fault, as `NoPortConflict` does. `NoHostError` does not.
pub(super) fn denies_a_fault(words: &[String]) -> bool {
    matches!(words, [no, .., fault]
        if no == "no" && is_among(fault, "conflict conflicts errors failures violations"))
}

/// What a resource does for as long as it is well.
pub(super) fn is_duty(words: &[String]) -> bool {
    let duties =
        "enforcing forwarding listening managing operating passing protecting streaming watching";
    is_among(&words.concat(), duties)
}

/// Whether a few words name some work and its end, as `Scaling completed` does.
pub(super) fn is_done(text: &str) -> bool {
    let words = words(text);
    let is_ending = |word: &String| {
        is_among(
            word,
            "complete completed done finished succeeded successful successfully",
        )
    };
    let is_open = |word: &String| is_among(word, "await awaiting pending to until wait waiting");
    words.len() <= 3
        && words.last().is_some_and(is_ending)
        && matches!(tone_of(&words), Tone::Busy | Tone::Good)
        && !words
            .iter()
            .any(|word| is_open(word) || is_among(word, DENIALS))
        && !words
            .iter()
            .any(|word| is_among(word, LACKS) || plain(word) == Tone::Trouble)
}

/// Of the first few words, since a message goes on to quote other things.
pub(super) fn opening_tone(text: &str, count: usize) -> Tone {
    let words = words(text);
    tone_of(words.get(..count).unwrap_or(&words))
}

pub(super) fn tone(text: &str) -> Tone {
    tone_of(&words(text))
}

pub(super) fn tone_of(words: &[String]) -> Tone {
    let tones = words.iter().enumerate().map(|(at, word)| {
        let mut before = words.iter().take(at).rev();
        let last = before.find(|word| !is_among(word, "be of yet fully all any"));
        let next = words.get(at + 1).map_or("", String::as_str);
        match last.map(String::as_str) {
            _ if TERMS
                .iter()
                .any(|(first, rest)| word == first && is_among(next, rest)) =>
            {
                Tone::Plain
            }
            Some("not") if words.iter().any(|word| word == "could") => Tone::Error,
            Some("can" | "couldn") if is_among(word, "t not") => Tone::Error,
            Some(denial) if is_among(denial, DENIALS) => denied(word),
            _ => plain(word),
        }
    });
    tones.min().unwrap_or(Tone::Plain)
}

fn plain(word: &str) -> Tone {
    let lists = [
        (ERRORS, Tone::Error),
        (TROUBLES, Tone::Trouble),
        (BUSY, Tone::Busy),
        (PAUSES, Tone::Paused),
        (LACKS, Tone::NotYet),
        (GOOD, Tone::Good),
        (NOUNS, Tone::Plain),
    ];
    match lists.into_iter().find(|(list, _)| is_among(word, list)) {
        Some((_, tone)) => tone,
        None if word.ends_with("ing") => Tone::Busy,
        None => Tone::Plain,
    }
}

fn denied(word: &str) -> Tone {
    match plain(word) {
        _ if is_among(word, DEMANDS) => Tone::Error,
        _ if is_among(word, "found exist matching") => Tone::Trouble,
        Tone::Error | Tone::Trouble => Tone::Good,
        _ => Tone::NotYet,
    }
}
