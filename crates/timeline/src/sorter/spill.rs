//! Setting items aside in a temporary file, to read them back in the same order.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::marker::PhantomData;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::error::{Error, Result};

/// A spool that is being written or read holds one block in memory.
const BLOCK_BYTES: usize = 32 << 10;
/// With this much in memory, a small job never needs a folder that it can write to.
const MEMORY_BYTES: usize = 12 << 20;

/// Room that any number of spools share, on any threads. Its file has no name, so it never outlives gputrace.
#[derive(Clone)]
pub struct Spill(Arc<Storage>);

struct Storage {
    folder: PathBuf,
    state: Mutex<State>,
}

struct State {
    spare_memory: usize,
    file: Option<Arc<File>>,
    file_bytes: u64,
}

enum Block {
    Memory(Vec<u8>),
    Disk { file: Arc<File>, position: u64, bytes: usize },
}

impl Spill {
    /// Keeps the first blocks in memory, and makes a file in `folder` for the rest.
    pub fn new(folder: &Path) -> Self {
        Self::with_memory(folder, MEMORY_BYTES)
    }

    pub(super) fn on_disk(folder: &Path) -> Self {
        Self::with_memory(folder, 0)
    }

    fn with_memory(folder: &Path, spare_memory: usize) -> Self {
        let state = Mutex::new(State { spare_memory, file: None, file_bytes: 0 });
        Self(Arc::new(Storage { folder: folder.to_owned(), state }))
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.0.folder
    }

    pub fn spool<T>(&self) -> Spool<T> {
        let spill = self.clone();
        Spool { spill, blocks: VecDeque::new(), open_block: Vec::new(), items: PhantomData }
    }

    fn store(&self, content: &[u8]) -> io::Result<Block> {
        let mut state = host::lock(&self.0.state);
        if let Some(left) = state.spare_memory.checked_sub(content.len()) {
            state.spare_memory = left;
            return Ok(Block::Memory(content.to_vec()));
        }
        let file = match &mut state.file {
            Some(file) => Arc::clone(file),
            empty => Arc::clone(empty.insert(Arc::new(tempfile::tempfile_in(&self.0.folder)?))),
        };
        let position = state.file_bytes;
        state.file_bytes += content.len() as u64;
        drop(state);
        file.write_all_at(content, position)?;
        Ok(Block::Disk { file, position, bytes: content.len() })
    }

    #[cold]
    fn failed(&self, cause: io::Error) -> Error {
        Error::Spill { folder: self.0.folder.clone(), cause }
    }
}

/// A sequence of items that is written once and then read once.
pub struct Spool<T> {
    spill: Spill,
    blocks: VecDeque<Block>,
    open_block: Vec<u8>,
    items: PhantomData<T>,
}

impl<T: Serialize> Spool<T> {
    #[inline]
    pub fn push(&mut self, item: &T) -> Result<()> {
        capture::append_postcard(item, &mut self.open_block);
        if self.open_block.len() < BLOCK_BYTES { Ok(()) } else { self.close_block() }
    }

    fn close_block(&mut self) -> Result<()> {
        let block = self.spill.store(&self.open_block).map_err(|cause| self.spill.failed(cause))?;
        self.blocks.push_back(block);
        self.open_block.clear();
        Ok(())
    }

    pub fn read(mut self) -> Result<SpoolReader<T>> {
        if !self.open_block.is_empty() {
            self.close_block()?;
        }
        let Self { spill, blocks, items, .. } = self;
        Ok(SpoolReader { spill, blocks, block: Vec::new(), position: 0, items })
    }
}

pub struct SpoolReader<T> {
    spill: Spill,
    blocks: VecDeque<Block>,
    block: Vec<u8>,
    position: usize,
    items: PhantomData<T>,
}

impl<T: DeserializeOwned> SpoolReader<T> {
    #[inline]
    pub fn next_item(&mut self) -> Result<Option<T>> {
        if self.position == self.block.len() && !self.load_block()? {
            return Ok(None);
        }
        let decoded = postcard::take_from_bytes(&self.block[self.position..]);
        let (item, rest) = decoded.map_err(|cause| self.spill.failed(io::Error::other(cause)))?;
        self.position = self.block.len() - rest.len();
        Ok(Some(item))
    }

    /// Returns false, and frees the buffer, if there is no block left.
    fn load_block(&mut self) -> Result<bool> {
        self.position = 0;
        match self.blocks.pop_front() {
            Some(Block::Memory(content)) => self.block = content,
            Some(Block::Disk { file, position, bytes }) => {
                self.block.resize(bytes, 0);
                let read = file.read_exact_at(&mut self.block, position);
                read.map_err(|cause| self.spill.failed(cause))?;
            }
            None => self.block = Vec::new(),
        }
        Ok(!self.block.is_empty())
    }
}
