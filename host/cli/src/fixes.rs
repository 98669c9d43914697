//! The flags that change a record's columns.

use clap::{ArgMatches, Args, Command, FromArgMatches};
use remand_service::{Fix, Op};

/// In the order of the command line, which a derived parser would lose.
pub(crate) struct Fixes(pub(crate) Vec<Fix>);

#[derive(Args)]
#[command(next_help_heading = "Fixes, which are made in order")]
struct Flags {
    /// Give a column this value
    #[arg(long, value_name = "COLUMN=VALUE", value_parser = assignment)]
    set: Vec<Fix>,
    /// Make a column null
    #[arg(long, value_name = "COLUMN")]
    set_null: Vec<String>,
    /// Replace each match of a regular expression; in WITH, ${1} is its first group
    #[arg(long, num_args = 3, value_names = ["COLUMN", "PATTERN", "WITH"], allow_hyphen_values = true)]
    replace: Vec<String>,
    /// Take the white space off a column's ends
    #[arg(long, value_name = "COLUMN")]
    trim: Vec<String>,
    /// Make a column lower case
    #[arg(long, value_name = "COLUMN")]
    lowercase: Vec<String>,
    /// Make a column upper case
    #[arg(long, value_name = "COLUMN")]
    uppercase: Vec<String>,
}

fn assignment(text: &str) -> Result<Fix, &'static str> {
    let (column, value) = text.split_once('=').ok_or("expected COLUMN=VALUE, such as amount=0")?;
    Ok(Fix { column: column.to_owned(), op: Op::Set { value: value.to_owned() } })
}

impl FromArgMatches for Fixes {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Fixes, clap::Error> {
        let Flags { set, set_null, replace, trim, lowercase, uppercase } =
            Flags::from_arg_matches(matches)?;
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        let mut placed: Vec<_> = places("set").zip(set).collect();
        let replaces = replace.as_chunks().0.iter().cloned();
        let replaces = replaces
            .map(|[column, pattern, with]| Fix { column, op: Op::Replace { pattern, with } });
        placed.extend(places("replace").step_by(3).zip(replaces));
        let plain = [
            ("set_null", set_null, Op::SetNull),
            ("trim", trim, Op::Trim),
            ("lowercase", lowercase, Op::Lowercase),
            ("uppercase", uppercase, Op::Uppercase),
        ];
        for (flag, columns, op) in plain {
            placed.extend(
                places(flag).zip(columns.into_iter().map(|column| Fix { column, op: op.clone() })),
            );
        }
        placed.sort_by_key(|(place, _)| *place);
        Ok(Fixes(placed.into_iter().map(|(_, fix)| fix).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Fixes::from_arg_matches(matches).map(|fixes| *self = fixes)
    }
}

impl Args for Fixes {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}
