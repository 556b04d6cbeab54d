//! How often each fault and each ending came about, by shape.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Mutex;

use super::release::Shape;

#[derive(Default)]
pub(super) struct Tally(Mutex<BTreeMap<String, [usize; 3]>>);

impl Tally {
    pub(super) fn add(&self, shape: Shape, what: &str, number: usize) {
        self.0.lock().unwrap().entry(what.to_owned()).or_default()[shape as usize] += number;
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{:44}     sets   charts projects      all", "")?;
        for (what, [sets, charts, projects]) in self.0.lock().unwrap().iter() {
            let all = sets + charts + projects;
            writeln!(f, "{what:44}{sets:9}{charts:9}{projects:9}{all:9}")?;
        }
        Ok(())
    }
}
