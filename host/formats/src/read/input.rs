//! A file's bytes as UTF-8 text: decompressed, transcoded, and without a byte order mark.

use std::io::{self, BufRead, BufReader, Cursor, Read};

use encoding_rs::{DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::gzip::Gunzip;
use crate::settings::{Compression, Settings};

type Bytes = Box<dyn Read + Send>;

/// Stands for what the declared encoding cannot decode, and fails its record as not UTF-8.
const UNDECODABLE: u8 = 0xFF;

const OTHER_FORMATS: [(&[u8], &str); 9] = [
    (b"PK\x03\x04", "an Excel workbook or a ZIP archive; save the sheet as CSV, or unpack it"),
    (b"\xD0\xCF\x11\xE0", "an Excel workbook; save the sheet as CSV"),
    (b"PAR1\x15", "Parquet; `remand sql run` reads that"),
    (b"%PDF-", "a PDF"),
    (b"SQLite format 3\0", "a SQLite database; export the table as CSV"),
    (b"\x28\xB5\x2F\xFD", "compressed with zstd; pipe it through `zstd -dc`"),
    (b"\xFD7zXZ\0", "compressed with xz; pipe it through `xz -dc`"),
    (b"\xFF\xFE\0\0", "UTF-32; save it as UTF-8"),
    (b"\0\0\xFE\xFF", "UTF-32; save it as UTF-8"),
];

/// A file's text.
pub struct Input {
    pub(super) text: Bytes,
    pub(super) encoding: &'static Encoding,
    /// What was detected.
    pub(super) notes: Vec<String>,
    /// What the file is, if it is plainly no text.
    pub(super) foreign: Option<&'static str>,
    /// Whether a read may wait for long.
    pub(super) is_pipe: bool,
    is_gzip: bool,
}

impl Input {
    /// Reads as far as it takes to tell the compression and the encoding.
    pub fn open(mut bytes: Bytes, is_pipe: bool, settings: &Settings) -> io::Result<Input> {
        let mut notes = Vec::new();
        let mut start = read_start(&mut bytes)?;
        let looks_gzipped = start.starts_with(b"\x1F\x8B");
        let is_gzip = settings.compression.map_or(looks_gzipped, |it| it == Compression::Gzip);
        if is_gzip {
            notes.extend(settings.compression.is_none().then(|| "gzip (compression)".to_owned()));
            bytes = Box::new(Gunzip::new(Cursor::new(start).chain(bytes), is_pipe));
            start = read_start(&mut bytes)?;
        }
        let is_bzip2 = start.starts_with(b"BZh") && start.get(4..10) == Some(b"1AY&SY");
        let foreign =
            OTHER_FORMATS.iter().find(|(magic, _)| start.starts_with(magic)).map(|it| it.1);
        let foreign =
            foreign.or(is_bzip2.then_some("compressed with bzip2; pipe it through `bzip2 -dc`"));

        // A byte order mark is the file's own word, and beats the config.
        let declared = settings.encoding.map(|charset| charset.0);
        let (encoding, mark) = Encoding::for_bom(&start)
            .unwrap_or_else(|| (declared.or_else(|| unmarked_utf16(&start)).unwrap_or(UTF_8), 0));
        if declared != Some(encoding) && (mark > 0 || encoding != UTF_8) {
            let with = if mark > 0 { " with a byte order mark" } else { "" };
            notes.push(format!("{}{with} (encoding)", encoding.name()));
        }
        let mut text: Bytes = Box::new(Cursor::new(start.split_off(mark)).chain(bytes));
        if encoding != UTF_8 {
            let decoder = Some(encoding.new_decoder_without_bom_handling());
            text = Box::new(Transcoder {
                from: BufReader::new(text),
                decoder,
                ready: Cursor::default(),
            });
        }
        Ok(Input { text, encoding, notes, foreign, is_pipe, is_gzip })
    }

    /// Reads a gzip to its end, where its checksum is. Other input has none, and is not read.
    pub fn verify(mut self) -> io::Result<()> {
        if self.is_gzip {
            io::copy(&mut self.text, &mut io::sink())?;
        }
        Ok(())
    }
}

/// Enough bytes to know a format by, without waiting on a pipe for more than a line.
fn read_start(bytes: &mut Bytes) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    while start.len() < 16 && (start.len() < 4 || !start.contains(&b'\n')) {
        if bytes.take(1).read_to_end(&mut start)? == 0 {
            break;
        }
    }
    Ok(start)
}

fn unmarked_utf16(start: &[u8]) -> Option<&'static Encoding> {
    let units = start.as_chunks::<2>().0;
    let all = |zero: usize| {
        units.len() >= 2 && units.iter().all(|unit| unit[zero] == 0 && unit[1 - zero] != 0)
    };
    all(1).then_some(UTF_16LE).or(all(0).then_some(UTF_16BE))
}

struct Transcoder {
    from: BufReader<Bytes>,
    /// `None` once the input has ended.
    decoder: Option<encoding_rs::Decoder>,
    ready: Cursor<Vec<u8>>,
}

impl Read for Transcoder {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty()
            && let Some(decoder) = &mut self.decoder
        {
            let input = self.from.fill_buf()?;
            let (is_last, mut text) = (input.is_empty(), vec![0; 3 * input.len() + 16]);
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(input, &mut text, is_last);
            self.from.consume(read);
            text.truncate(written);
            match result {
                DecoderResult::Malformed(..) => text.push(UNDECODABLE),
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => {}
            }
            self.ready = Cursor::new(text);
        }
        self.ready.read(out)
    }
}
