//! The small vocabularies that policies, config, rows and the wire all share.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A word that is not in the vocabulary it was parsed for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct UnknownWord {
    expected: &'static [&'static str],
}

impl fmt::Display for UnknownWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected one of {}", self.expected.join(", "))
    }
}

impl std::error::Error for UnknownWord {}

/// Stored rows hold a variant's index, so variants are never reordered.
macro_rules! vocabulary {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $byte:literal $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        #[repr(u8)]
        pub enum $name {
            $($(#[$variant_doc])* $variant = $byte,)+
        }

        impl $name {
            /// The word used in config, JSON and SQL.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }

            #[inline]
            pub(crate) fn from_byte(byte: u8) -> Option<Self> {
                match byte {
                    $($byte => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl FromStr for $name {
            type Err = UnknownWord;

            fn from_str(word: &str) -> Result<Self, UnknownWord> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(UnknownWord { expected: &[$($word),+] }),
                }
            }
        }
    };
}

vocabulary! {
    /// Whose fault a failure is.
    Class {
        /// The record's: trying it again unchanged fails again.
        Data = 1 "data",
        /// The environment's, and it may pass.
        Transient = 2 "transient",
        /// A broken invariant or a wrong set-up. It escalates whatever the policy says.
        Fatal = 3 "fatal",
    }
}

vocabulary! {
    /// How much attention an error row deserves.
    Severity {
        /// Expected now and then.
        Warn = 1 "warn",
        /// Someone should look at it.
        Error = 2 "error",
        /// Someone should look at it now.
        Critical = 3 "critical",
    }
}

vocabulary! {
    /// Which of the four decisions a policy made.
    DecisionKind {
        /// Forget the record, and count it.
        Drop = 1 "drop",
        /// Try the record again.
        Retry = 2 "retry",
        /// Keep the record in the error table.
        Record = 3 "record",
        /// Keep the record, and stop the job.
        Escalate = 4 "escalate",
    }
}
