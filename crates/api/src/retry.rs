//! Decides whether and when a failed request is tried again.

use std::time::Duration;

use crate::Error;

/// Long enough for an API server to restart.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
/// A server that has never answered is more likely a wrong address than a restart.
const FIRST_CONTACT_PATIENCE: Duration = Duration::from_secs(3);
/// A tunnel takes connections before its far end is there, and then drops them or says nothing.
const TUNNEL_PATIENCE: Duration = Duration::from_secs(15);
/// A new quota admits nothing until its controller has counted what the namespace holds.
const NEW_QUOTA_PATIENCE: Duration = Duration::from_secs(10);
/// A 500 is often a verdict on the request, such as a webhook that is down, and not a passing fault.
const INTERNAL_ERROR_PATIENCE: Duration = Duration::from_secs(10);
/// A restarted API server refuses requests until it has loaded the roles and resource types.
pub(crate) const SETTLING_TIME: Duration = Duration::from_secs(10);

const FIRST_DELAY: Duration = Duration::from_millis(50);
const LONGEST_DELAY: Duration = Duration::from_secs(2);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Situation {
    /// How many attempts have failed, this one included.
    pub(crate) failures: u32,
    /// Since the first attempt began.
    pub(crate) elapsed: Duration,
    /// For how long every answer has been a 500.
    pub(crate) erring_for: Duration,
    /// Whether this is a read, and its last attempt met no 500.
    pub(crate) is_first_for_a_read: bool,
    pub(crate) patience: Duration,
    pub(crate) server_has_answered: bool,
    /// Whether connections failed within the last [`SETTLING_TIME`].
    pub(crate) settling: bool,
    pub(crate) retry_after: Option<Duration>,
}

/// The wait before the next attempt, or `None` to give up.
pub(crate) fn delay(error: &Error, situation: &Situation) -> Option<Duration> {
    let patience = match error {
        Error::Connection(_) if situation.server_has_answered => situation.patience,
        // A slow failure, such as a name server's, gets a second try too.
        Error::Connection(cause) if is_cut(cause) || situation.failures == 1 => TUNNEL_PATIENCE,
        Error::Connection(_) => FIRST_CONTACT_PATIENCE,
        Error::Status(status) => match status.code {
            429 | 408 | 502..=504 => situation.patience,
            409 if status.lost_race => situation.patience,
            403 if status.message.contains("status unknown for quota") => NEW_QUOTA_PATIENCE,
            // How server-side apply reports an object that does not fit the schema.
            500 if status.message.contains("failed to create typed") => return None,
            500 if situation.erring_for < INTERNAL_ERROR_PATIENCE => situation.patience,
            // However long it took, no webhook was asked.
            500 if situation.is_first_for_a_read => situation.patience,
            401 | 403 if situation.settling => situation.patience,
            404 if situation.settling && !error.is_absent() => situation.patience,
            _ => return None,
        },
        Error::Tls(_) | Error::Credentials(_) | Error::Reply(_) | Error::LockLost(_) => {
            return None;
        }
    };
    let wait = backoff(situation.failures).max(
        situation
            .retry_after
            .unwrap_or_default()
            .min(LONGEST_RETRY_AFTER),
    );
    (situation.elapsed + wait < patience.min(situation.patience)).then_some(wait)
}

/// Whether something took the connection.
fn is_cut(cause: &str) -> bool {
    let cause = cause.to_lowercase();
    let signs = [
        "reset",
        "closed",
        "eof",
        "end of file",
        "broken pipe",
        "no answer",
    ];
    signs.iter().any(|sign| cause.contains(sign))
}

pub(crate) fn backoff(failures: u32) -> Duration {
    doubling(FIRST_DELAY, LONGEST_DELAY, failures)
}

/// `first` after one failure, and twice as long after each further one.
pub fn doubling(first: Duration, longest: Duration, failures: u32) -> Duration {
    first
        .saturating_mul(2_u32.saturating_pow(failures.saturating_sub(1)))
        .min(longest)
}

/// Lengthens a wait by up to a quarter, so that parallel requests do not return together.
pub(crate) fn jitter(wait: Duration) -> Duration {
    wait + wait * (getrandom::u32().unwrap_or_default() % 256) / 1024
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Status;

    fn after(seconds: u64) -> Situation {
        Situation {
            failures: 1,
            elapsed: Duration::from_secs(seconds),
            patience: PATIENCE,
            server_has_answered: true,
            ..Situation::default()
        }
    }

    fn status(code: u16, message: &str) -> Error {
        Status {
            code,
            message: message.into(),
            ..Status::default()
        }
        .into()
    }

    #[test]
    fn a_server_that_never_answered_gets_seconds_and_a_restart_gets_longer() {
        let refused = Error::Connection("refused".into());
        assert!(
            delay(
                &refused,
                &Situation {
                    server_has_answered: false,
                    failures: 2,
                    ..after(4)
                }
            )
            .is_none()
        );
        assert!(delay(&refused, &after(60)).is_some());
        assert!(delay(&refused, &after(90)).is_none());
    }

    #[test]
    fn retry_after_is_honoured_within_a_limit() {
        let asked = |seconds| Situation {
            retry_after: Some(Duration::from_secs(seconds)),
            ..after(0)
        };
        assert_eq!(
            delay(&status(429, ""), &asked(3)),
            Some(Duration::from_secs(3))
        );
        assert_eq!(
            delay(&status(429, ""), &asked(u64::MAX)),
            Some(LONGEST_RETRY_AFTER)
        );
    }

    #[test]
    fn refusals_are_final_unless_the_server_has_just_restarted() {
        for code in [400, 403, 404, 409, 422] {
            assert!(delay(&status(code, ""), &after(0)).is_none(), "{code}");
        }
        assert!(
            delay(
                &status(500, "failed to create typed patch object"),
                &after(0)
            )
            .is_none()
        );
        assert!(
            delay(
                &status(403, ""),
                &Situation {
                    settling: true,
                    ..after(0)
                }
            )
            .is_some()
        );
    }

    #[test]
    fn only_a_run_of_internal_errors_ends_the_retries_early() {
        let erring_for = |seconds| Situation {
            erring_for: Duration::from_secs(seconds),
            ..after(40)
        };
        assert!(delay(&status(500, ""), &erring_for(1)).is_some());
        assert!(delay(&status(500, ""), &erring_for(10)).is_none());
    }

    #[test]
    fn a_read_is_repeated_after_one_slow_internal_error() {
        let slow = |is_first_for_a_read| Situation {
            erring_for: Duration::from_secs(30),
            is_first_for_a_read,
            ..after(30)
        };
        assert!(delay(&status(500, ""), &slow(true)).is_some());
        assert!(delay(&status(500, ""), &slow(false)).is_none());
    }

    #[test]
    fn backoff_doubles_up_to_a_limit() {
        assert_eq!(
            [1, 2, 3, u32::MAX].map(|failures| backoff(failures).as_millis()),
            [50, 100, 200, 2000]
        );
    }
}
