//! Why a report could not be made.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Timeline(#[from] timeline::Error),
    #[error(transparent)]
    Export(#[from] export::Error),
    /// See [`filter::abandoned_match`].
    #[error("{0}")]
    AbandonedMatch(&'static str),
}

pub type Result<T> = std::result::Result<T, Error>;
