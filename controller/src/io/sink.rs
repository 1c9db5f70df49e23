//! The places that notifications can be sent to.

#[derive(Clone, Copy, PartialEq)]
pub enum Sink {
    Webhook,
    Slack,
}

impl Sink {
    pub const ALL: [Self; 2] = [Self::Webhook, Self::Slack];

    pub fn name(self) -> &'static str {
        match self {
            Self::Webhook => "webhook",
            Self::Slack => "slack",
        }
    }
}
