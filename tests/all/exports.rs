//! What a spreadsheet makes of an export.
