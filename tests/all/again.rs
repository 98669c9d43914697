//! Running a load or a replay again, also from a restored backup.
