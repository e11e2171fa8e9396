//! Does the tasks of each queue in order. Any replica may take a queue, and only one has it at a time.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;

use super::adapter::{Attempt, Failure};
use super::messenger::Messenger;
use super::task::Task;
use crate::clock::{self, Millis};
use crate::error::{Error, Result};
use crate::store::{StoredTask, TaskState};
use crate::value;

const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);
const UNREACHABLE_DELAY: Duration = Duration::from_secs(3600);
const MAX_AGE: Millis = 7 * 86_400_000;
const WAIT_INTERVAL: Duration = Duration::from_secs(2);

enum Progress {
    Done,
    Waiting,
}

impl Messenger {
    pub fn spawn_due_queues(self: &Arc<Self>) -> Result<()> {
        let store = self.hub.store();
        for queue in store.due_messaging_queues(self.service)? {
            let Some(lock) = store.lock_messaging_queue(self.service, &queue).now_or_never().transpose()? else {
                continue;
            };
            let messenger = self.clone();
            self.hub.shutdown().work.spawn(async move {
                if let Err(error) = messenger.work_on(&queue).await {
                    tracing::warn!("{}: {error}", messenger.service.name());
                }
                drop(lock);
            });
        }
        Ok(())
    }

    async fn work_on(&self, queue: &str) -> Result<()> {
        let store = self.hub.store();
        while !self.hub.shutdown().draining.is_cancelled()
            && let Some(stored) = store.first_messaging_task(self.service, queue)?
            && stored.due <= clock::now()
        {
            let failure = match self.run(&stored).await {
                Ok(Progress::Done) => {
                    store.delete_messaging_task(stored.seq)?;
                    continue;
                }
                Ok(Progress::Waiting) => {
                    return store.postpone_messaging_task(stored.seq, TaskState::Ready, WAIT_INTERVAL);
                }
                Err(failure) => failure,
            };
            let retry = next_attempt(&failure, &stored);
            if retry.is_none() || stored.attempts == 0 {
                let outlook = if retry.is_some() { "is put off" } else { "is given up" };
                tracing::warn!(
                    "{}: a message {outlook}: {}",
                    self.service.name(),
                    self.hub.mask().error(failure.into_error())
                );
            }
            match retry {
                Some((state, delay)) => store.postpone_messaging_task(stored.seq, state, delay)?,
                None => store.delete_messaging_task(stored.seq)?,
            }
        }
        Ok(())
    }

    async fn run(&self, stored: &StoredTask) -> Attempt<Progress> {
        let task =
            value::decode(stored.task.clone()).map_err(|error: Error| Failure::Permanent(error.about("its task")))?;
        match task {
            Task::Question(question) => self.ask(question).await?,
            Task::Press(press) => self.decide(&press).await?,
            Task::Answer(answer) => self.queue_answer(&answer)?,
            Task::AwaitConnection(wait) if self.is_connected(&wait)? => self.go_on_after(&wait).await?,
            Task::AwaitConnection(wait) if clock::now() < wait.until => return Ok(Progress::Waiting),
            Task::AwaitConnection(_) => {}
            Task::Send(delivery) => self.deliver(&delivery, stored).await?,
        }
        Ok(Progress::Done)
    }
}

fn next_attempt(failure: &Failure, stored: &StoredTask) -> Option<(TaskState, Duration)> {
    let backoff = Duration::from_secs(1 << stored.attempts.min(6)).min(MAX_RETRY_DELAY);
    match failure {
        _ if clock::now() - stored.created > MAX_AGE => None,
        Failure::Temporary(_, delay) => Some((TaskState::Ready, delay.unwrap_or(backoff))),
        Failure::Unreachable(_) => Some((TaskState::Unreachable, UNREACHABLE_DELAY)),
        Failure::Uncertain(_) | Failure::Permanent(_) => None,
    }
}
