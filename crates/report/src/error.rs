//! Why a report could not be made.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Timeline(#[from] timeline::Error),
    #[error(transparent)]
    Export(#[from] export::Error),
}

pub type Result<T> = std::result::Result<T, Error>;
