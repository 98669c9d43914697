//! Rows in the text format of COPY. Unlike in its CSV, no value can end the data early.

use std::io::Write;

use bytes::Bytes;
use remand_formats::is_plain;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Error, Statement};

use super::array::Elements;

/// The server starts on one piece while the next is encoded.
const PIECE: usize = 128 << 10;

/// A row's values, from a batch or from a copy that outlives it.
pub(super) trait Values<'a>: Iterator<Item = Option<&'a str>> {}

impl<'a, T: Iterator<Item = Option<&'a str>>> Values<'a> for T {}

/// The driver can only COPY through a named statement. This may roll back to the savepoint `write`.
pub(super) async fn prepare(client: &Client, copy: &str) -> Result<Statement, Error> {
    loop {
        match client.prepare(copy).await {
            // Another client of the pooler has left this name behind. Each try takes a new one.
            Err(error) if error.code() == Some(&SqlState::DUPLICATE_PSTATEMENT) => {
                client.batch_execute("ROLLBACK TO write").await?;
            }
            prepared => return prepared,
        }
    }
}

/// The rows in pieces. If `is_numbered`, each is led by its number. `arrays` goes as far as the last
/// column that is one.
pub(super) fn pieces<'a>(
    rows: impl Iterator<Item = impl Values<'a>>,
    is_numbered: bool,
    arrays: &[Option<Elements>],
) -> impl Iterator<Item = Bytes> {
    let (mut rows, mut capacity) = (rows.enumerate(), 0);
    std::iter::from_fn(move || {
        let mut piece = Vec::with_capacity(capacity);
        while piece.len() < PIECE
            && let Some((number, mut row)) = rows.next()
        {
            if is_numbered {
                let _a_vec_takes_any_write = write!(piece, "{number}\t");
            }
            for (elements, value) in arrays.iter().zip(&mut row) {
                let literal = elements.zip(value).map(|(elements, value)| elements.literal(value));
                field(literal.as_deref().or(value), &mut piece);
            }
            row.for_each(|value| field(value, &mut piece));
            piece.pop();
            piece.push(b'\n');
        }
        capacity = piece.len() + piece.len() / 16;
        (!piece.is_empty()).then(|| piece.into())
    })
}

#[inline]
fn field(value: Option<&str>, out: &mut Vec<u8>) {
    match value {
        None => out.extend_from_slice(b"\\N"),
        Some(text) if is_plain(text) => out.extend_from_slice(text.as_bytes()),
        Some(text) => text.bytes().for_each(|byte| match byte {
            b'\\' => out.extend_from_slice(b"\\\\"),
            b'\t' => out.extend_from_slice(b"\\t"),
            b'\n' => out.extend_from_slice(b"\\n"),
            b'\r' => out.extend_from_slice(b"\\r"),
            byte => out.push(byte),
        }),
    }
    out.push(b'\t');
}
