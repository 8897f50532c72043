//! A mistake on the command line, which ends with exit code 2 wherever it is found.

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadUsage(pub String);

impl BadUsage {
    pub fn of(mistake: impl ToString) -> Self {
        Self(mistake.to_string())
    }
}

pub fn refuse<T>(mistake: impl ToString) -> anyhow::Result<T> {
    Err(BadUsage::of(mistake).into())
}
