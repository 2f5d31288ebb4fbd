use std::io::{BufWriter, IntoInnerError, Write};
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use atomic_write_file::AtomicWriteFile;
use bytemuck::Pod;
use npyz::{AutoSerialize, WriteOptions, WriterBuilder};

use crate::{Error, Result};

/// A file that appears whole on [`finish`](Self::finish), or not at all.
///
/// On Linux it has no name until then, so even a killed process leaves nothing behind.
#[derive(Debug)]
pub struct Output {
    path: PathBuf,
    file: BufWriter<AtomicWriteFile>,
}

impl Output {
    /// Starts a file that will replace any at `path`.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return Err(Error::at(path)("this is not a regular file, and is not replaced"));
        }
        Ok(Self {
            path: path.to_owned(),
            file: BufWriter::new(AtomicWriteFile::open(path).map_err(Error::at(path))?),
        })
    }

    /// Appends bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).map_err(Error::at(&self.path))
    }

    /// Gives the file its name.
    pub fn finish(self) -> Result<()> {
        Self::finish_together([self])
    }

    /// Gives several files their names once all are on the disk, so that a full disk leaves none.
    pub fn finish_together<const N: usize>(outputs: [Self; N]) -> Result<()> {
        let store = |Self { path, file }| {
            let file = file.into_inner().map_err(IntoInnerError::into_error);
            let file =
                file.and_then(|file| file.sync_all().map(|()| file)).map_err(Error::at(&path))?;
            Ok((path, file))
        };
        let stored = outputs.into_iter().map(store).collect::<Result<Vec<_>>>()?;
        stored.into_iter().try_for_each(|(path, file)| file.commit().map_err(Error::at(&path)))
    }
}

/// An [`Output`] that is a `.npy` array of type `T`, written row after row.
#[derive(Debug)]
pub struct NpyWriter<T> {
    output: Output,
    missing: i128,
    values: PhantomData<T>,
}

impl<T: AutoSerialize + Pod> NpyWriter<T> {
    /// Starts an array of this `shape`.
    pub fn create(path: impl AsRef<Path>, shape: &[u64]) -> Result<Self> {
        Self::new(Output::create(path)?, shape)
    }

    /// The same, in an output that is still empty.
    pub fn new(mut output: Output, shape: &[u64]) -> Result<Self> {
        let options = WriteOptions::new_header_only().dtype(T::default_dtype()).shape(shape);
        options.writer(&mut output.file).write_header_only().map_err(Error::at(&output.path))?;
        let missing = shape.iter().fold(1i128, |values, &len| values.saturating_mul(len.into()));
        Ok(Self { output, missing, values: PhantomData })
    }

    /// Appends values.
    pub fn write(&mut self, values: &[T]) -> Result<()> {
        self.missing -= values.len() as i128;
        self.output.write(bytemuck::cast_slice(values))
    }

    /// Gives the file its name, if the values written fill the shape.
    pub fn finish(self) -> Result<()> {
        self.into_output()?.finish()
    }

    /// The file, still without its name, if the values written fill the shape.
    pub fn into_output(self) -> Result<Output> {
        if self.missing != 0 {
            return Err(Error::at(&self.output.path)(
                "the values written do not match the array's shape",
            ));
        }
        Ok(self.output)
    }
}
