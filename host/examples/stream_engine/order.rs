//! A record, and the expression that can fail on it.

use remand::{Class, Edit, Failure};

#[derive(Debug, Clone)]
pub(crate) struct Order {
    pub(crate) id: u64,
    pub(crate) customer: u64,
    pub(crate) total: String,
    pub(crate) units: String,
}

impl Order {
    /// `total / units`.
    pub(crate) fn divide(&self) -> Result<i64, Box<Failure<'static>>> {
        let failure = |code, message, column: &'static str, value: &String| {
            Box::new(Failure::new(Class::Data, code, message).column(column, value.clone()))
        };
        let number = |column, value: &String| {
            value.parse::<i64>().map_err(|_| failure("cast.invalid", "not a number", column, value))
        };
        let by_zero = || failure("expression.divide", "division by zero", "units", &self.units);
        number("total", &self.total)?.checked_div(number("units", &self.units)?).ok_or_else(by_zero)
    }

    pub(crate) fn edit(&mut self, edit: &Edit) {
        let column = match edit.field() {
            "total" => &mut self.total,
            "units" => &mut self.units,
            _ => return,
        };
        *column = edit.value().unwrap_or_default().to_owned();
    }

    pub(crate) fn to_csv(&self) -> String {
        format!("{},{},{},{}", self.id, self.customer, self.total, self.units)
    }
}
