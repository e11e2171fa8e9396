//! Wake-ups tell a server to look at the database now. One may be lost, so the server also polls.

use tokio::sync::Notify;

#[derive(Clone, Copy)]
pub enum Topic {
    /// A run may be due.
    Runs,
    /// A replica has sent a message to another.
    Messages,
}

impl Topic {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Runs => "runs",
            Self::Messages => "messages",
        }
    }

    pub fn parse(text: &str) -> Option<Self> {
        [Self::Runs, Self::Messages].into_iter().find(|topic| topic.as_str() == text)
    }
}

#[derive(Default)]
pub struct WakeUps([Notify; 2]);

impl WakeUps {
    pub fn wake(&self, topic: Topic) {
        self.0[topic as usize].notify_one();
    }

    /// Returns at once if there has been a wake-up since the last wait.
    pub async fn wait(&self, topic: Topic) {
        self.0[topic as usize].notified().await;
    }
}
