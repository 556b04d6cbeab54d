//! Lets a project's releases begin as fast as the server takes their requests.
//!
//! If hundreds began at once, each would spend the whole run in the queue of requests, renewing its lock and
//! finding its lists too old.

use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};

pub(crate) struct Turns {
    running: Semaphore,
    door: Mutex<()>,
}

/// What its age says of a release's plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Fresh,
    /// It has grown old only in the wait for its turn, which its writes would otherwise have spent in the queue.
    /// It holds if what it was made from is read again, and is the same.
    Waited,
    Stale,
}

const PLAN_HOLDS_FOR: Duration = Duration::from_secs(20);
/// This many begin without delay.
const AT_ONCE: usize = 24;
/// The time in which the last to begin can put its requests in the queue.
const PACE: Duration = Duration::from_millis(10);

impl Default for Turns {
    fn default() -> Self {
        Self {
            running: Semaphore::new(AT_ONCE),
            door: Mutex::default(),
        }
    }
}

impl Turns {
    /// Keep the result until the release has ended. Those that run may be waiting for pods, or for this one, so
    /// further ones come in too: one by one, each once `in_line` has taken it through the queue.
    pub(crate) async fn wait(
        &self,
        in_line: impl Future<Output = ()>,
    ) -> Option<SemaphorePermit<'_>> {
        let come_in = async {
            let _door = self.door.lock().await;
            tokio::time::sleep(PACE).await;
            in_line.await;
        };
        tokio::select! {
            biased;
            permit = self.running.acquire() => permit.ok(),
            () = come_in => None,
        }
    }
}

impl Standing {
    /// `queued` is the part of `age` that was spent behind other releases' checks, and in [`Turns::wait`].
    pub(crate) fn of(age: Duration, queued: Duration) -> Self {
        if age < PLAN_HOLDS_FOR {
            Self::Fresh
        } else if age < PLAN_HOLDS_FOR + queued {
            Self::Waited
        } else {
            Self::Stale
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::pin::pin;

    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_further_release_begins_when_another_ends_or_the_server_has_room() {
        let (turns, mut running) = (Turns::default(), Vec::new());
        for _ in 0..AT_ONCE {
            running.push(turns.wait(pending()).await.unwrap());
        }
        // None of those has to end first.
        assert!(turns.wait(ready(())).await.is_none());

        let mut next = pin!(turns.wait(pending()));
        assert!(next.as_mut().now_or_never().is_none());
        running.pop();
        assert!(next.await.is_some());
    }

    #[test]
    fn only_the_wait_for_a_turn_can_excuse_an_old_plan() {
        for (age, queued, expected) in [
            (19, 0, Standing::Fresh),
            (20, 0, Standing::Stale),
            (20, 20, Standing::Waited),
            (69, 50, Standing::Waited),
            (70, 50, Standing::Stale),
        ] {
            let [age, queued] = [age, queued].map(Duration::from_secs);
            assert_eq!(Standing::of(age, queued), expected, "{age:?}, {queued:?}");
        }
    }
}
