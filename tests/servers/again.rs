//! Running a job again, into PostgreSQL or from a stream.
