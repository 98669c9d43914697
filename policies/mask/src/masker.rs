//! Copies a JSON document for as long as it is well formed and there is room, then closes it.
//!
//! A failed record is often broken or cut, so it cannot be parsed first and masked afterwards.

use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};

/// A valid JSON object of at most `limit` bytes, or `None` if `json` does not start as an object:
/// without keys, nothing says what to mask.
pub fn mask(json: &[u8], fields: &[String], limit: usize) -> Option<Vec<u8>> {
    let mut copy = Copy { fields, limit, out: Vec::new(), closers: Vec::new(), whole: 0 };
    if !json.trim_ascii_start().starts_with(b"{") {
        return None;
    }
    // An error only ends the copy early.
    let _ = serde_json::Deserializer::from_slice(json).deserialize_map(&mut copy);
    copy.out.truncate(copy.whole);
    copy.out.extend(copy.closers.iter().rev());
    (!copy.out.is_empty()).then_some(copy.out)
}

struct Copy<'a> {
    fields: &'a [String],
    limit: usize,
    out: Vec<u8>,
    closers: Vec<u8>,
    /// The length at which `out` and `closers` make a document.
    whole: usize,
}

impl Copy<'_> {
    fn write<E: Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        self.separate();
        serde_json::to_writer(&mut self.out, &value).map_err(E::custom)
    }

    fn scalar<E: Error>(&mut self, value: impl serde::Serialize) -> Result<(), E> {
        self.write(value)?;
        self.keep(0)
    }

    fn separate(&mut self) {
        if !matches!(self.out.last(), None | Some(b'{' | b'[' | b':')) {
            self.out.push(b',');
        }
    }

    fn keep<E: Error>(&mut self, reserve: usize) -> Result<(), E> {
        if self.out.len() + self.closers.len() + reserve > self.limit {
            return Err(E::custom("full"));
        }
        self.whole = self.out.len();
        Ok(())
    }

    fn open<E: Error>(&mut self, opener: u8, closer: u8) -> Result<(), E> {
        self.separate();
        self.out.push(opener);
        self.keep(1)?;
        self.closers.push(closer);
        Ok(())
    }

    fn close<E: Error>(&mut self) -> Result<(), E> {
        self.out.extend(self.closers.pop());
        self.keep(0)
    }
}

impl<'de> DeserializeSeed<'de> for &mut Copy<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &mut Copy<'_> {
    type Value = ();

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("JSON")
    }

    fn visit_unit<E: Error>(self) -> Result<(), E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_str<E: Error>(self, value: &str) -> Result<(), E> {
        self.scalar(value)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        self.open(b'[', b']')?;
        while items.next_element_seed(&mut *self)?.is_some() {}
        self.close()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        self.open(b'{', b'}')?;
        while let Some(key) = entries.next_key::<String>()? {
            self.write(&key)?;
            self.out.push(b':');
            if self.fields.iter().any(|field| field.eq_ignore_ascii_case(&key)) {
                self.scalar("***")?;
                entries.next_value::<IgnoredAny>()?;
            } else {
                entries.next_value_seed(&mut *self)?;
            }
        }
        self.close()
    }
}

#[cfg(test)]
mod tests {
    use super::mask;

    const DOCUMENT: &str = r#"{"id":7,"who":{"Card":["4111",1],"tags":["a",null]},"card":"4111"}"#;

    #[test]
    fn named_fields_are_masked_at_any_depth() {
        let masked = mask(DOCUMENT.as_bytes(), &["card".into()], 1000).unwrap();
        assert_eq!(masked, br#"{"id":7,"who":{"Card":"***","tags":["a",null]},"card":"***"}"#);
    }

    #[test]
    fn every_cut_of_input_or_output_is_valid_and_masked() {
        for input in 1..=DOCUMENT.len() {
            for limit in 2..=DOCUMENT.len() {
                let masked = mask(&DOCUMENT.as_bytes()[..input], &["card".into()], limit).unwrap();
                let text = String::from_utf8(masked).unwrap();
                assert!(text.len() <= limit && !text.contains('4'), "{text}");
                serde_json::from_str::<serde_json::Value>(&text).unwrap();
            }
        }
    }

    #[test]
    fn what_has_no_keys_is_not_stored() {
        assert_eq!(mask(b"7,4111", &["card".into()], 1000), None);
    }
}
