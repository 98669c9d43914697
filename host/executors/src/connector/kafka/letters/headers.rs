//! What a letter's headers say. Names repeat if a record was dead-lettered before: the last tells of
//! this failure, and the first of where the record began.

use std::borrow::Cow;

use remand::{Class, Header};

use super::exception::Exception;
use super::stamp::Stamp;
use crate::delivery::{Fault, Place};

/// What the names of Connect's headers start with.
pub(crate) const CONNECT: &str = "__connect.errors.";

/// One product's names. Each list is in the order of preference.
struct Product {
    name: &'static str,
    prefix: &'static str,
    /// What stands before `topic`, `partition` and `offset`.
    origin: &'static str,
    /// Otherwise numbers are text.
    is_binary: bool,
    exception: &'static [&'static str],
    message: &'static [&'static str],
    trace: &'static [&'static str],
}

const SPRING: Product = Product {
    name: "spring",
    prefix: "kafka_dlt-",
    origin: "original-",
    is_binary: true,
    exception: &["exception-cause-fqcn", "exception-fqcn", "key-exception-fqcn"],
    message: &["exception-message", "key-exception-message"],
    trace: &["exception-stacktrace", "key-exception-stacktrace"],
};

const PRODUCTS: [Product; 4] = [
    Product {
        name: "connect",
        prefix: CONNECT,
        origin: "",
        is_binary: false,
        exception: &["exception.class.name"],
        message: &["exception.message"],
        trace: &["exception.stacktrace"],
    },
    Product {
        name: "streams",
        prefix: "__streams.errors.",
        origin: "",
        is_binary: false,
        exception: &["exception"],
        message: &["message"],
        trace: &["stacktrace"],
    },
    SPRING,
    // Those of its `@RetryableTopic`.
    Product { prefix: "kafka_", ..SPRING },
];

/// Spring's other headers, which would make it take a retry for one of its own.
const ALSO_THEIRS: [&str; 5] = [
    "kafka_original-",
    "kafka_exception-",
    "kafka_key-exception-",
    "retry_topic-",
    "springDeserializerException",
];

pub(crate) struct Letter {
    /// `None` if no header says why it failed.
    pub(crate) fault: Option<Fault>,
    pub(crate) first_place: Option<Place<'static>>,
    pub(crate) stamp: Option<Stamp>,
}

impl Letter {
    /// Leaves only the record's own headers.
    pub(crate) fn take_from(headers: &mut Vec<Header>, table: &str) -> Letter {
        // Other tables' stamps stay, or two that retry into one topic would reset each other's counts.
        let own = |header: &Header| Stamp::read(header).filter(|stamp| stamp.table == table);
        let stamp = headers.iter().rev().find_map(own);
        let product = headers
            .iter()
            .rev()
            .find_map(|header| PRODUCTS.iter().find(|it| it.tells_failure(header)));
        let fault = product.map(|product| product.fault(headers));
        let first_place =
            stamp.as_ref().map(|it| it.place.clone()).or_else(|| product?.place(headers));
        headers.retain(|header| {
            let mut prefixes = PRODUCTS[..3].iter().map(|it| it.prefix).chain(ALSO_THEIRS);
            own(header).is_none() && !prefixes.any(|prefix| header.name.starts_with(prefix))
        });
        Letter { fault, first_place, stamp }
    }

    pub(crate) fn unexplained() -> Fault {
        fault(Class::Data, "letter.unexplained".into(), "no header says why it failed".into())
    }
}

fn fault(class: Class, code: Cow<'static, str>, message: String) -> Fault {
    Fault { class, code, message, stage: "".into(), attributes: Vec::new(), outlasts_retry: false }
}

impl Product {
    fn tells_failure(&self, header: &Header) -> bool {
        header.name.strip_prefix(self.prefix).is_some_and(|name| {
            name == "stage"
                || [self.exception, self.trace].iter().any(|names| names.contains(&name))
        })
    }

    fn all<'h>(
        &self,
        headers: &'h [Header],
        name: &str,
    ) -> impl DoubleEndedIterator<Item = Option<&'h [u8]>> {
        let named =
            headers.iter().filter(move |it| it.name.strip_prefix(self.prefix) == Some(name));
        named.map(|it| it.value.as_deref())
    }

    fn last<'h>(&self, headers: &'h [Header], names: &[&str]) -> Option<Cow<'h, str>> {
        names
            .iter()
            .find_map(|name| self.all(headers, name).next_back()?)
            .map(String::from_utf8_lossy)
    }

    fn place(&self, headers: &[Header]) -> Option<Place<'static>> {
        let first = |name: &str| self.all(headers, &format!("{}{name}", self.origin)).next()?;
        let number = |name: &str| match (first(name)?, self.is_binary) {
            (&[a, b, c, d], true) => Some(i32::from_be_bytes([a, b, c, d]).into()),
            (bytes, true) => bytes.try_into().ok().map(i64::from_be_bytes),
            (text, false) => str::from_utf8(text).ok()?.parse().ok(),
        };
        Some(Place {
            topic: str::from_utf8(first("topic")?).ok()?.to_owned().into(),
            partition: number("partition")?.try_into().ok()?,
            offset: number("offset")?.try_into().ok()?,
        })
    }

    fn fault(&self, headers: &[Header]) -> Fault {
        let [named, message, trace] = [self.exception, self.message, self.trace]
            .map(|it| self.last(headers, it).unwrap_or_default());
        let mut chain = Exception::chain(&trace);
        if chain.is_empty() {
            chain.extend(Exception::parse(&named));
        }
        let mut fault = match chain.last() {
            Some(root) => {
                let told =
                    [root.message, &message, root.name].into_iter().find(|it| !it.is_empty());
                // A driver's own exception may say little, and the one around it that it will pass.
                let passes = chain.iter().any(|it| it.class() == Class::Transient);
                let class = if passes { Class::Transient } else { Class::Data };
                let attributes = vec![("exception", root.name.to_owned())];
                Fault {
                    attributes,
                    ..fault(class, root.code().into(), told.unwrap_or_default().into())
                }
            }
            None => Letter::unexplained(),
        };
        fault.stage = self.last(headers, &["stage"]).unwrap_or_default().to_lowercase().into();
        fault.attributes.push(("product", self.name.to_owned()));
        fault
            .attributes
            .extend(self.last(headers, &["connector.name"]).map(|it| ("connector", it.into())));
        fault.attributes.extend(
            SPRING
                .last(headers, &["original-consumer-group"])
                .map(|it| ("consumer_group", it.into())),
        );
        fault
    }
}
