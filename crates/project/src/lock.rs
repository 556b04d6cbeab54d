//! `moorline.lock`: the version and digest of each remote chart.

use moorline_manifest::{InputError, Source};
use serde::{Deserialize, Serialize};

use crate::Remote;

const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    charts: Vec<Pin>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Pin {
    /// As the project file asks for it, without credentials.
    pub chart: Remote,
    pub version: String,
    pub digest: String,
}

impl Lock {
    pub fn of(mut charts: Vec<Pin>) -> Self {
        charts.sort();
        Self {
            version: VERSION,
            charts,
        }
    }

    pub fn parse(text: &str, source: &Source) -> Result<Self, InputError> {
        let damaged = |error: serde_json::Error| {
            source
                .at_line(error.line())
                .problem("it is damaged here, as by a merge; run `moorline project lock`")
        };
        let whole: moorline_json::Value = serde_json::from_str(text).map_err(damaged)?;
        match whole["version"].as_u64() {
            Some(newer) if newer > VERSION.into() => Err(source.problem(format!(
                "it has version {newer}, and this Moorline reads up to {VERSION}; upgrade Moorline"
            ))),
            _ => serde_json::from_str(text).map_err(damaged),
        }
    }

    pub fn text(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }

    pub fn pin(&self, chart: &Remote) -> Option<&Pin> {
        self.charts.iter().find(|it| it.chart == *chart)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_of_version_1_is_read_whole() {
        let text = include_str!("../samples/lock-v1.json");
        let source = Source::named("moorline.lock");
        assert_eq!(Lock::parse(text, &source).unwrap().text(), text);
        let newer = Lock::parse("{\"version\": 2, \"charts\": 0}", &source).unwrap_err();
        assert!(newer.message.contains("upgrade Moorline"));
    }
}
