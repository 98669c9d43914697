//! Any table, written by another CSV library in any dialect and with bad rows mixed in, loads to
//! exactly its good rows.

use proptest::prelude::*;
use proptest::sample::select;
use serde_json::json;

use crate::files::{gzip, utf16};
use crate::support::{loader, numbers, seeded};

#[derive(Debug, Clone)]
struct Dialect {
    delimiter: u8,
    ending: &'static str,
    quotes_all: bool,
    trailing_delimiter: bool,
    title: bool,
    final_ending: bool,
    encoding: u8,
    order: Vec<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Flaw {
    None,
    BadAmount,
    ExtraField,
    OpenQuote,
}

prop_compose! {
    fn dialects()(
        delimiter in select(&b",;\t|"[..]),
        ending in select(&["\n", "\r\n", "\r"][..]),
        (quotes_all, trailing_delimiter, title, final_ending) in any::<(bool, bool, bool, bool)>(),
        encoding in 0..4u8,
        order in Just(vec![0, 1, 2]).prop_shuffle(),
    ) -> Dialect {
        Dialect { delimiter, ending, quotes_all, trailing_delimiter, title, final_ending, encoding, order }
    }
}

impl Dialect {
    fn line(&self, fields: [&str; 3], flaw: Flaw) -> String {
        let style =
            if self.quotes_all { csv::QuoteStyle::Always } else { csv::QuoteStyle::Necessary };
        let mut writer = csv::WriterBuilder::new()
            .delimiter(self.delimiter)
            .quote_style(style)
            .from_writer(Vec::new());
        let extra = (flaw == Flaw::ExtraField)
            .then_some("extra")
            .into_iter()
            .chain(self.trailing_delimiter.then_some(""));
        writer.write_record(self.order.iter().map(|index| fields[*index]).chain(extra)).unwrap();
        let line = String::from_utf8(writer.into_inner().unwrap()).unwrap();
        match flaw {
            Flaw::OpenQuote => "\"never closed".into(),
            _ => line.strip_suffix('\n').unwrap().into(),
        }
    }

    fn file(&self, lines: &[String]) -> Vec<u8> {
        let text = lines.join(self.ending) + if self.final_ending { self.ending } else { "" };
        match self.encoding {
            0 => text.into_bytes(),
            1 => format!("\u{feff}{text}").into_bytes(),
            2 => utf16(&text, u16::to_le_bytes),
            _ => gzip(text.as_bytes()),
        }
    }
}

proptest! {
    #![proptest_config(seeded(48))]

    #[test]
    fn a_table_loads_to_exactly_its_good_rows(
        dialect in dialects(),
        rows in prop::collection::vec(
            ("[a-cé🦀]([a ,;|\t\"\n']{0,8}z)?", select(&[Flaw::None, Flaw::None, Flaw::None, Flaw::BadAmount, Flaw::ExtraField, Flaw::OpenQuote][..])),
            1..40,
        ),
    ) {
        let mut lines: Vec<String> = dialect.title.then(|| "Orders of March".into()).into_iter().collect();
        lines.push(dialect.line(["id", "name", "amount"], Flaw::None));
        let (mut good, mut bad_lines, mut next_line) = (Vec::new(), Vec::new(), lines.len() as u64 + 1);
        for (id, (name, flaw)) in rows.iter().enumerate() {
            let line = dialect.line([&id.to_string(), name, if *flaw == Flaw::BadAmount { "n/a" } else { "7" }], *flaw);
            match flaw {
                Flaw::None => good.push(json!({ "id": id, "name": name, "amount": 7 })),
                _ => bad_lines.push(next_line),
            }
            next_line += 1 + line.matches('\n').count() as u64;
            lines.push(line);
        }
        let project = loader("", "batch_size = 7");
        project.write("in.csv", dialect.file(&lines));
        project.run("load t in.csv").exits(if good.is_empty() { 3 } else { 0 });
        prop_assert_eq!(project.written(), good);
        prop_assert_eq!(numbers(&project.errors(""), "line"), bad_lines);
    }
}
