//! Giving several runs of a program the same standard input.

use std::fs::File;
use std::io::{self, IsTerminal, PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

pub enum RepeatedStdin {
    /// A file, and where in it the input begins.
    File(File, u64),
    Stream(Arc<Spool>),
}

/// A copy of all that has been read from a stream. More is read only when a run has room for it, so
/// an endless stream, or one that stays silent, does no harm.
pub struct Spool {
    source: Mutex<File>,
    copy: File,
}

impl RepeatedStdin {
    /// `None` if standard input is a terminal, which each run then reads directly.
    pub fn new(folder: &Path) -> io::Result<Option<Self>> {
        if io::stdin().is_terminal() {
            return Ok(None);
        }
        let mut source = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        Ok(Some(match source.stream_position() {
            Ok(start) => Self::File(source, start),
            Err(_) => Self::Stream(Arc::new(Spool {
                source: Mutex::new(source),
                copy: tempfile::tempfile_in(folder)?,
            })),
        }))
    }

    pub fn rewound(&self) -> io::Result<Stdio> {
        match self {
            Self::File(file, start) => {
                let mut file = file.try_clone()?;
                file.seek(SeekFrom::Start(*start)).map(|_| file.into())
            }
            Self::Stream(spool) => {
                let (reader, writer) = io::pipe()?;
                let spool = Arc::clone(spool);
                host::spawn_background("stdin", move || match spool.feed(writer) {
                    Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                        crate::display::warning(&format!(
                            "the program's standard input was cut short: {error}"
                        ));
                    }
                    _ => {}
                })?;
                Ok(reader.into())
            }
        }
    }
}

impl Spool {
    fn feed(&self, mut run: PipeWriter) -> io::Result<()> {
        let mut sent = 0;
        let mut buffer = vec![0; 64 << 10];
        loop {
            let mut read = self.copy.read_at(&mut buffer, sent)?;
            if read == 0 {
                // An earlier run's feeder may be waiting here, and then adds to the copy.
                let mut source = host::lock(&self.source);
                read = self.copy.read_at(&mut buffer, sent)?;
                if read == 0 {
                    read = source.read(&mut buffer)?;
                    self.copy.write_all_at(&buffer[..read], sent)?;
                }
            }
            if read == 0 {
                return Ok(());
            }
            run.write_all(&buffer[..read])?;
            sent += read as u64;
        }
    }
}
