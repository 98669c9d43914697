//! Settings for a feed, from a look at its files. Guesses belong here, where a person can edit them.

mod nested;
mod proposed;
mod sample;
mod table;
mod tally;
mod types;

use std::collections::HashSet;
use std::io;
use std::num::NonZero;

pub(crate) use self::proposed::NewField;
pub use self::proposed::{Proposed, toml_list, toml_string};
use self::sample::{Field, Sample, Values};
use self::types::{Guess, guess};
use crate::column::ColumnType;
use crate::error::{Error, Result};
use crate::read::{Input, normalized};
use crate::settings::{Format, Settings};

/// These mean null in a text column too. `NA` is also Namibia.
const CERTAIN_NULLS: [&str; 2] = ["\\N", "NULL"];

/// What a feed looks like.
#[derive(Debug, Default)]
pub struct Inferred {
    /// The keys of the [`Settings`] that read it, apart from its columns, as lines of TOML.
    pub keys: Vec<String>,
    /// In the order of their first sight.
    pub columns: Vec<Proposed>,
    /// Each guess, with the key that overrides it.
    pub notes: Vec<String>,
    /// How many records were looked at.
    pub records: u64,
    /// Whether a file's last line had no line break.
    pub has_open_end: bool,
    /// Whether its columns go by their places, so that their order and number must stay.
    pub goes_by_place: bool,
    /// Whether the sample names any of its columns.
    pub has_names: bool,
}

/// Looks at a feed's files, one by one.
#[derive(Default)]
pub struct Sampler {
    values: Values,
    /// Those of each file.
    settings: Vec<Settings>,
    longest_record: usize,
    inferred: Inferred,
}

impl Sampler {
    /// Looks at up to `limit` records of the file called `name`, which `text` opens as often as it is
    /// asked to.
    pub fn add(
        &mut self,
        name: &str,
        text: impl Fn(&Settings) -> io::Result<Input>,
        limit: u64,
    ) -> Result<()> {
        let Sample { settings, values, notes, counts, ends_line } =
            Sample::read(name, &text, limit, &self.values)?;
        let kind = |it: &Settings| {
            (
                it.format,
                it.header,
                it.trailing_delimiter,
                (!it.header).then_some((it.skip_rows, it.columns.len())),
            )
        };
        if self.settings.first().is_some_and(|first| kind(first) != kind(&settings)) {
            let problem = "it has another format or kind of header than the files before it, so it \
                           needs a table of its own";
            return Err(Error::Mismatch(problem.into()));
        }
        for note in notes {
            if !self.inferred.notes.contains(&note) {
                self.inferred.notes.push(note);
            }
        }
        self.inferred.records += counts.records;
        self.inferred.has_open_end |= !ends_line && settings.format == Some(Format::Csv);
        (self.values, self.longest_record) = (values, self.longest_record.max(counts.longest));
        self.settings.push(settings);
        Ok(())
    }

    /// Fails if the files had no field.
    pub fn finish(mut self) -> Result<Inferred> {
        let mut inferred = std::mem::take(&mut self.inferred);
        if let Some(first) = self.settings.first() {
            self.describe_reading(first, &mut inferred);
            match first.format {
                Some(Format::Csv) => self.propose_fields(first, &mut inferred),
                _ => self.propose_keys(&mut inferred),
            }
        }
        for Proposed { column, remark, .. } in &inferred.columns {
            let name = &column.name;
            let own_nulls = column.null.as_deref().map(toml_list);
            inferred.notes.extend(
                own_nulls.map(|words| format!("in `{name}`, {words} are taken for null (null)")),
            );
            inferred.notes.extend(
                column.formats.iter().map(|it| format!("`{name}` is taken to be {it} (format)")),
            );
            inferred.notes.extend(column.decimal_separator.map(|it| {
                format!("`{name}` is taken to have {it:?} before its decimals (decimal_separator)")
            }));
            inferred.notes.extend(column.thousands_separator.map(|it| {
                format!(
                    "`{name}` is taken to have {it:?} between its thousands (thousands_separator)"
                )
            }));
            inferred.notes.extend(remark.iter().map(|remark| format!("`{name}`: {remark}")));
        }
        match inferred.columns.is_empty() {
            true => Err(Error::Mismatch(
                "it has no records with fields; give a sample that has some".into(),
            )),
            false => Ok(inferred),
        }
    }

    fn describe_reading(&self, first: &Settings, inferred: &mut Inferred) {
        let any = |has: fn(&Settings) -> bool| self.settings.iter().any(has);
        if first.format == Some(Format::Csv) {
            let delimiter =
                toml_string(&char::from(first.delimiter.map_or(b',', |it| it.0)).to_string());
            inferred.keys.extend(["format = \"csv\"".into(), format!("header = {}", first.header)]);
            inferred.keys.push(format!(
                "# delimiter = {delimiter}  # detected in each file unless it is set"
            ));
        } else {
            inferred.keys.push("format = \"jsonl\"".into());
        }
        inferred
            .keys
            .extend(first.skip_rows.filter(|it| *it > 0).map(|it| format!("skip_rows = {it}")));
        if any(|it| it.header_rows.get() > 1) {
            inferred
                .keys
                .push("# header_rows = 2  # if the row below the names is never data".into());
        }
        if self.longest_record as u64 > Settings::default().max_record {
            let mebibytes = (2 * self.longest_record).div_ceil(1 << 20).min(256);
            inferred.keys.push(format!("max_record = \"{mebibytes} MiB\""));
        }
        for (applies, key, note) in [
            (
                any(|it| it.encoding.is_some()),
                "encoding = \"windows-1252\"",
                "it is not UTF-8, and is taken for windows-1252 (encoding)",
            ),
            (
                any(|it| it.trailing_delimiter == Some(true)),
                "trailing_delimiter = true",
                "each record is taken to end with a delimiter (trailing_delimiter)",
            ),
            (
                any(|it| it.escape.0.is_some()),
                "escape = '\\'",
                "a backslash is taken to escape the next character (escape)",
            ),
            (
                any(|it| it.quote.0.is_none()),
                "quote = \"\"",
                "its quotes are taken for plain text (quote)",
            ),
        ] {
            if applies {
                inferred.guess(key, note);
            }
        }
    }

    fn propose_fields(&self, first: &Settings, inferred: &mut Inferred) {
        let all = &self.values.fields;
        // A field with neither a name nor a value is only a delimiter too many.
        let is_void = |it: &Field| {
            it.name.is_empty()
                && it.tally.is_empty()
                && (first.header || (it.is_last && all.len() > 1))
        };
        let fields: Vec<_> = all.iter().filter(|field| !is_void(field)).collect();
        inferred.goes_by_place = !first.header;
        inferred.has_names = fields.iter().any(|it| !it.name.is_empty());
        let delimiter = first.delimiter.map_or(b',', |it| it.0);
        let guesses: Vec<_> =
            fields.iter().map(|it| guess(&it.tally, Format::Csv, delimiter)).collect();
        if first.header && fields.iter().any(|it| it.name.is_empty() && it.is_last) {
            inferred.keys.push("trailing_delimiter = false  # the last column has no name".into());
        }
        let quoted_nulls_in = |is_text| {
            let mut both = fields.iter().zip(&guesses);
            both.any(|(it, guess)| {
                it.has_quoted_null && (guess.column.kind == ColumnType::TEXT) == is_text
            })
        };
        if quoted_nulls_in(true)
            && !quoted_nulls_in(false)
            && fields.iter().any(|it| it.has_bare_null)
        {
            inferred.guess(
                "quoted_null = false",
                "a value in quotes is taken never to be null (quoted_null)",
            );
        }
        let has_mark =
            fields.iter().any(|it| it.tally.values().any(|(value, _)| value == CERTAIN_NULLS[0]));
        let (nulls, mut taken) = (inferred.choose_nulls(&guesses, has_mark), HashSet::new());
        let repeated: HashSet<_> =
            all.iter().filter(|it| it.occurrence > 0).map(|it| normalized(&it.name)).collect();
        for (field, guess) in fields.into_iter().zip(guesses) {
            let mut new = Proposed::of(guess, &nulls, &field.name, false, &mut taken);
            if !first.header {
                new.column.from.clear();
            } else if repeated.contains(&normalized(&field.name)) {
                new.column.occurrence = NonZero::new(field.occurrence + 1);
            }
            new.column.optional = first.header && field.files < self.settings.len();
            inferred.columns.push(new);
        }
    }

    fn propose_keys(&self, inferred: &mut Inferred) {
        let leaves = self.values.keys.leaves();
        let guesses: Vec<_> =
            leaves.iter().map(|(.., tally)| guess(tally, Format::Jsonl, b',')).collect();
        inferred.keys.push("null = [\"\"]".into());
        let mut taken = HashSet::new();
        for ((field, is_nested, _), guess) in leaves.into_iter().zip(guesses) {
            inferred.columns.push(Proposed::of(guess, &[""], &field, is_nested, &mut taken));
        }
    }
}

impl Inferred {
    fn guess(&mut self, key: &str, note: &str) {
        self.keys.push(format!("{key}  # a guess"));
        self.notes.push(note.into());
    }

    /// The table's null words. `has_mark` says that some column has `\N`.
    fn choose_nulls(&mut self, guesses: &[Guess], has_mark: bool) -> Vec<&'static str> {
        let is_used = |word: &&str| {
            (has_mark && *word == CERTAIN_NULLS[0])
                || guesses
                    .iter()
                    .any(|it| it.column.kind != ColumnType::TEXT && it.null_words.contains(word))
        };
        let nulls: Vec<_> =
            [""].into_iter().chain(CERTAIN_NULLS.into_iter().filter(is_used)).collect();
        self.keys.push(format!("null = {}", toml_list(&nulls)));
        if nulls.len() > 1 {
            self.notes
                .push(format!("{} are taken for null in every column (null)", toml_list(&nulls)));
        }
        nulls
    }
}
