//! The words by which a container's arguments say how it behaves.
//!
//! The stand-in kubelet acts them out and the real tier's program performs them. That program is
//! compiled alone, so this file uses only the standard library.

use std::time::Duration;

/// What one run of a container does. Times count from its start.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Script {
    pub(crate) lines: Vec<(Duration, String)>,
    /// Without one, it runs until it is stopped.
    pub(crate) ending: Option<(Duration, Ending)>,
    pub(crate) healthy_from: Duration,
    pub(crate) healthy_until: Option<Duration>,
    /// How long it takes to obey SIGTERM.
    pub(crate) stop_after: Duration,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Exit(u8),
    OutOfMemory,
}

impl Script {
    /// The script for a container on `node` that has run `earlier_runs` times. Words that are not
    /// in the vocabulary are ignored.
    pub(crate) fn parse(words: &[String], node: &str, earlier_runs: usize) -> Self {
        let words = words
            .iter()
            .map(|word| word.split_once('=').unwrap_or((word, "")));
        let mut spared = words.clone().any(|word| match word {
            ("times", times) => times
                .parse()
                .is_ok_and(|times: usize| earlier_runs >= times),
            ("on-node", name) => name != node,
            _ => false,
        });
        let mut script = Self::default();
        let mut clock = Duration::ZERO;
        for (word, value) in words {
            let running = script.ending.is_none();
            let is_fault = matches!(word, "exit" | "oom" | "never-ready" | "unready-after");
            if is_fault && std::mem::take(&mut spared) {
                continue;
            }
            match word {
                "log" if running => script.lines.push((clock, value.to_owned())),
                "lines" if running => {
                    let numbers = 1..=value.parse::<u16>().unwrap_or(0);
                    script
                        .lines
                        .extend(numbers.map(|number| (clock, format!("line {number}"))));
                }
                "sleep" => clock += duration(value),
                "exit" if running => {
                    script.ending = value.parse().ok().map(|code| (clock, Ending::Exit(code)))
                }
                "oom" if running => script.ending = Some((clock, Ending::OutOfMemory)),
                "ready-after" => script.healthy_from = duration(value),
                "never-ready" => script.healthy_until = Some(Duration::ZERO),
                "unready-after" => script.healthy_until = Some(duration(value)),
                "stop-after" => script.stop_after = duration(value),
                _ => {}
            }
        }
        script
    }

    /// Whether a probe succeeds at this age.
    pub(crate) fn is_healthy(&self, age: Duration) -> bool {
        age >= self.healthy_from && self.healthy_until.is_none_or(|until| age < until)
    }
}

fn duration(text: &str) -> Duration {
    let (number, unit) = [("ms", 1), ("s", 1_000), ("m", 60_000), ("h", 3_600_000)]
        .into_iter()
        .find_map(|(suffix, unit)| Some((text.strip_suffix(suffix)?, unit)))
        .unwrap_or((text, 1_000));
    Duration::from_millis(u64::from(number.parse::<u16>().unwrap_or(0)) * unit)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(words: &str, node: &str, earlier_runs: usize) -> Script {
        let words: Vec<_> = words.split(' ').map(str::to_owned).collect();
        Script::parse(&words, node, earlier_runs)
    }

    #[test]
    fn steps_run_in_order_until_the_first_ending() {
        let script = parse("serve log=a=b sleep=1500ms log=c exit=3 log=d", "n", 0);
        let later = Duration::from_millis(1500);
        assert_eq!(
            script.lines,
            [(Duration::ZERO, "a=b".into()), (later, "c".into())]
        );
        assert_eq!(script.ending, Some((later, Ending::Exit(3))));
    }

    #[test]
    fn qualifiers_spare_only_the_first_fault() {
        let ending = |runs| parse("exit=1 times=2 exit=0", "n", runs).ending.unwrap().1;
        assert_eq!([ending(1), ending(2)], [Ending::Exit(1), Ending::Exit(0)]);
        let healthy = |node| parse("never-ready on-node=a", node, 0).is_healthy(Duration::ZERO);
        assert_eq!([healthy("a"), healthy("b")], [false, true]);
    }
}
