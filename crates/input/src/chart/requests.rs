//! Helm's own requests to the cluster, as its log tells them, and whether a failed one is worth another render.

use std::collections::BTreeMap;
use std::time::Duration;

/// As for Moorline's own requests: long enough for an API server to restart.
const PATIENCE: Duration = Duration::from_secs(90);
/// For answers that are as often a verdict as a passing fault.
const SHORT_PATIENCE: Duration = Duration::from_secs(10);

/// What Helm wrote to stderr.
pub(super) struct Log {
    /// All but its client's log.
    pub(super) said: String,
    /// The path of each request, and the status of its answer if one came.
    pub(super) requests: Vec<(String, Option<u16>)>,
}

impl Log {
    pub(super) fn read(stderr: &str) -> Self {
        let is_logged = |line: &&str| {
            let date = line.strip_prefix('I').and_then(|it| it.split_once(' '));
            date.is_some_and(|(date, _)| date.len() == 4 && date.parse::<u16>().is_ok())
        };
        let (log, said): (Vec<_>, Vec<_>) = stderr.lines().partition(is_logged);
        let requests = log.into_iter().filter_map(|line| {
            let (_, rest) = line.split_once("GET")?.1.split_once("://")?;
            let (url, rest) = rest.split_once(' ').unwrap_or((rest, ""));
            let (_, path) = url.split(['"', '?']).next()?.split_once('/')?;
            let status = rest.trim_start_matches("status=\"").get(..3);
            Some((format!("/{path}"), status.and_then(|it| it.parse().ok())))
        });
        Self {
            said: said.join("\n"),
            requests: requests.collect(),
        }
    }

    /// The API versions, such as `apps/v1`, that Helm could not read. It renders as if they were not served.
    pub(super) fn unread_apis(&self) -> Vec<String> {
        let last = BTreeMap::from_iter(self.requests.iter().cloned());
        let failed = last
            .iter()
            .filter(|(_, status)| !matches!(status, Some(200 | 404)));
        let version = |path: &str| match Vec::from_iter(path.split('/'))[..] {
            [.., "apis", group, version] => Some(format!("{group}/{version}")),
            [.., "api", version] => Some(version.to_owned()),
            _ => None,
        };
        failed.filter_map(|(path, _)| version(path)).collect()
    }

    /// For how long a render that failed so is repeated. Helm itself repeats next to nothing.
    pub(super) fn patience(&self) -> Duration {
        let says = |signs: &[&str]| signs.iter().any(|sign| self.said.contains(sign));
        if says(&[crate::program::SILENT]) {
            return PATIENCE;
        }
        if !says(&[
            "from Kubernetes",
            "error calling lookup",
            "cluster unreachable",
        ]) || says(&["x509", "tls:", "getting credentials"])
        {
            return Duration::ZERO;
        }
        match self.requests.last().map(|(_, status)| *status) {
            Some(None | Some(408 | 429 | 502..=504)) => PATIENCE,
            Some(Some(401 | 500)) => SHORT_PATIENCE,
            _ if says(&["reading response body"]) => PATIENCE,
            _ => Duration::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn requests_are_found_in_the_log_of_an_old_and_a_new_client() {
        let log = Log::read(concat!(
            "I0102 10:00:00.1 7 loader.go:4] Config loaded\n",
            "I0102 10:00:00.1 7 round_trippers.go:5] GET https://c:1/api/v1/nodes?limit=1 200 OK\n",
            "I0102 10:00:00.1 7 round_trippers.go:5] GET https://c:1/api  in 503 milliseconds\n",
            "I0102 10:00:00.1 7 round_trippers.go:6] \"Response\" verb=\"GET\" url=\"https://c/version\"\n",
            "Error: It failed",
        ));
        assert_eq!(log.said, "Error: It failed");
        let expected = [
            ("/api/v1/nodes", Some(200)),
            ("/api", None),
            ("/version", None),
        ];
        assert_eq!(
            log.requests,
            expected.map(|(path, status)| (path.to_owned(), status))
        );
    }

    #[test]
    fn only_a_passing_fault_of_the_cluster_is_waited_out() {
        for (status, said, seconds) in [
            ("503 Service Unavailable", "error calling lookup: busy", 90),
            ("", "could not get server version from Kubernetes: EOF", 90),
            (
                "200 OK",
                "error calling lookup: error when reading response body",
                90,
            ),
            (
                "500 Internal Server Error",
                "error calling lookup: broken",
                10,
            ),
            ("403 Forbidden", "error calling lookup: forbidden", 0),
            ("404 Not Found", "error calling lookup: no such kind", 0),
            (
                "",
                "could not get server version from Kubernetes: x509: expired",
                0,
            ),
            (
                "503 Service Unavailable",
                "execution error: a password is required",
                0,
            ),
        ] {
            let log = Log::read(&format!(
                "I0102 10:00:00.1 7 round_trippers.go:6] \"Response\" verb=\"GET\" url=\"https://c/api\" status=\"{status}\" milliseconds=503\nError: {said}"
            ));
            assert_eq!(log.patience().as_secs(), seconds, "{status}, {said}");
        }
    }
}
