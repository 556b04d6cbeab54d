//! Chooses what goes wrong at each request of one run.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use moorline_testbed::proxy::{Action, After, Break, Request};
use serde_json::{Value, json};

use crate::faults::Victim;
use crate::support::dice::Dice;

pub(super) struct Chaos {
    seed: u64,
    /// One request in this many meets a fault.
    odds: usize,
    /// The first request that may. Faults are rationed, and must also reach the end of a long run.
    first: usize,
    /// The signal, and the index of the request at which it is sent.
    signal: Option<(&'static str, usize)>,
    /// Lists come in pages of one object.
    paged: bool,
    /// A list of API groups with one more, and what that one answers.
    aggregated: Option<(Value, Action)>,
    pub(super) victim: Victim,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    injected: Vec<(&'static str, String)>,
    down_until: Option<Instant>,
}

/// With no more than this, and one of each fault that costs a long wait, no limit on retries is
/// reached, so a healthy revision must pass.
const MOST_FAULTS: usize = 12;
const ONCE_A_RUN: [&str; 3] = ["no answer", "outage", "401"];
const BROKEN_GROUP: &str = "broken.example.com";

impl Chaos {
    /// `requests` is about how many the run will make.
    pub(super) fn new(dice: &mut Dice, requests: usize, groups: &Value) -> Self {
        let signal = dice.pick(&["KILL", "KILL", "KILL", "TERM", "INT"]);
        let answer = dice.pick(&[Action::status(503), Action::Hang]);
        Self {
            seed: dice.roll(),
            odds: dice.pick(&[4, 8, 16]),
            first: dice.below(requests) * dice.below(2),
            signal: dice.one_in(2).then(|| (signal, dice.below(requests))),
            paged: dice.one_in(4),
            aggregated: dice.one_in(8).then(|| (with_broken_group(groups), answer)),
            victim: Victim::default(),
            state: Mutex::default(),
        }
    }

    /// Each fault so far, by its kind and request.
    pub(super) fn injected(&self) -> Vec<(&'static str, String)> {
        self.state.lock().unwrap().injected.clone()
    }

    pub(super) fn has_signalled(&self) -> bool {
        let is_signal = |kind| self.signal.is_some_and(|(name, _)| name == kind);
        self.injected().iter().any(|(kind, _)| is_signal(*kind))
    }

    pub(super) fn decide(&self, request: &Request) -> Action {
        let mut dice = Dice::new(self.seed ^ (u64::try_from(request.index).unwrap() << 32));
        let mut state = self.state.lock().unwrap();
        if let Some((name, _)) = self.signal.filter(|(_, at)| *at == request.index) {
            state.note(name, request);
            self.victim.signal(name);
            return dice.pick(&[Action::Pass, Action::Pass, Action::DropConnection]);
        }
        if state.down_until.is_some_and(|end| Instant::now() < end) {
            return Action::DropConnection;
        }
        if let Some((groups, answer)) = &self.aggregated {
            if request.path == "/apis" {
                state.note("broken aggregated API", request);
                return Action::Respond {
                    status: 200,
                    headers: Vec::new(),
                    body: groups.to_string(),
                };
            } else if request.path.contains(BROKEN_GROUP) {
                return answer.clone();
            }
        }
        // A server that has never answered is given up on sooner.
        let is_due = request.index > 0 && dice.one_in(self.odds);
        let is_open = request.index >= self.first && state.injected.len() < MOST_FAULTS;
        if is_open && (is_due || (request.is_watch() && dice.one_in(3))) {
            let (kind, action) = fault(&mut dice, request);
            if !(ONCE_A_RUN.contains(&kind) && state.has_had(kind)) {
                state.note(kind, request);
                if kind == "outage" {
                    state.down_until = Some(Instant::now() + Duration::from_secs(2));
                }
                return action;
            }
        }
        if !self.paged {
            return Action::Pass;
        }
        if request.parameter("continue").is_some() && !state.has_had("paged lists") {
            state.note("paged lists", request);
            return dice.pick(&[Action::Page(1), Action::status(410)]);
        }
        Action::Page(1)
    }
}

impl State {
    fn note(&mut self, kind: &'static str, request: &Request) {
        let place = format!("#{} {} {}", request.index, request.method, request.path);
        self.injected.push((kind, place));
    }

    fn has_had(&self, kind: &str) -> bool {
        self.injected.iter().any(|(earlier, _)| *earlier == kind)
    }
}

fn fault(dice: &mut Dice, request: &Request) -> (&'static str, Action) {
    let code = dice.pick(&[500, 502, 503, 504]);
    let after = After::Bytes(dice.pick(&[0, 300, 5000]));
    if request.is_watch() && !dice.one_in(4) {
        return dice.pick(&[
            ("dropped watch", Action::Break(Break::Cut, after)),
            ("dropped watch", Action::Break(Break::End, after)),
            ("stalled watch", Action::Break(Break::Stall, after)),
            ("expired watch", Action::Break(Break::Expire, after)),
        ]);
    }
    match dice.below(64) {
        0 => ("no answer", Action::Hang),
        1..3 => ("outage", Action::DropConnection),
        3..7 => ("401", Action::status(401)),
        7..13 => ("429", Action::throttle(1)),
        13..25 => ("5xx", Action::status(code)),
        25..35 => ("lost reply", Action::ReplaceReply(code)),
        35..45 => ("lost reply", Action::DropReply),
        45..50 => ("cut reply", Action::Break(Break::Cut, After::Bytes(20))),
        50..58 => ("dropped connection", Action::DropConnection),
        _ => ("delay", Action::Delay(Duration::from_millis(700))),
    }
}

fn with_broken_group(groups: &Value) -> Value {
    let version = json!({"groupVersion": format!("{BROKEN_GROUP}/v1"), "version": "v1"});
    let group = json!({"name": BROKEN_GROUP, "versions": [version], "preferredVersion": version});
    let mut groups = groups.clone();
    groups["groups"].as_array_mut().unwrap().push(group);
    groups
}
