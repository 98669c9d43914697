//! The result's file, which appears whole or not at all.

use std::fmt::Display;
use std::fs::{File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use datafusion::execution::SendableRecordBatchStream;
use datafusion::parquet::arrow::ArrowWriter;
use datafusion::parquet::basic::Compression;
use datafusion::parquet::file::properties::WriterProperties;
use remand_terminal::command::{Exit, Result};
use tempfile::NamedTempFile;

use super::input::extension;
use crate::print::{Format, Renderer, drain};

/// A Parquet writer holds a whole row group in memory.
const ROW_GROUP_BYTES: usize = 64 << 20;

/// Dropping it before [`keep`](Self::keep) leaves the path as it was.
pub(super) struct Output {
    path: PathBuf,
    /// `None` for Parquet.
    text: Option<Format>,
    draft: NamedTempFile,
}

impl Output {
    pub(super) fn create(path: &Path) -> Result<Output> {
        let text = match &*extension(path) {
            "csv" => Some(Format::Csv),
            "jsonl" => Some(Format::JsonLines),
            "parquet" => None,
            _ => {
                return Err(Exit::Usage(format!(
                    "--output {}: expected a name that ends in .csv, .jsonl or .parquet",
                    path.display()
                )));
            }
        };
        let draft = tempfile::Builder::new()
            .prefix(".remand-sql-")
            // As for any new file, the umask has the last word.
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(directory(path))
            .map_err(|cause| failed(path, cause.kind()))?;
        Ok(Output { path: path.to_owned(), text, draft })
    }

    /// Returns how many rows it wrote.
    pub(super) async fn write(&mut self, rows: SendableRecordBatchStream) -> Result<usize> {
        let (path, mut file) = (&self.path, self.draft.as_file());
        if let Some(format) = self.text {
            let mut renderer = Renderer::new(format);
            return drain(rows, |batch| {
                file.write_all(&renderer.render(batch)?).map_err(|cause| failed(path, cause))
            })
            .await;
        }
        let properties = WriterProperties::builder()
            .set_compression(Compression::SNAPPY)
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES));
        let writer = ArrowWriter::try_new(file, rows.schema(), Some(properties.build()));
        let mut writer = writer.map_err(|cause| failed(path, cause))?;
        let written =
            drain(rows, |batch| writer.write(batch).map_err(|it| failed(path, it))).await?;
        writer.close().map_err(|cause| failed(path, cause))?;
        Ok(written)
    }

    pub(super) fn keep(self) -> Result {
        let Output { path, draft, .. } = self;
        let keep = || {
            draft.as_file().sync_all()?;
            draft.persist(&path)?;
            File::open(directory(&path))?.sync_all()
        };
        keep().map_err(|cause| failed(&path, cause))
    }
}

fn directory(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn failed(path: &Path, cause: impl Display) -> Exit {
    Exit::failed(path.display(), cause)
}
