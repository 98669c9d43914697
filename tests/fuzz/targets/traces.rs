//! The Java stack trace of a dead letter.
#![no_main]

// By its path, as its crate would bring librdkafka along.
#[path = "../../../host/executors/src/connector/kafka/letters/exception.rs"]
mod exception;

libfuzzer_sys::fuzz_target!(|trace: &str| {
    for cause in exception::Exception::chain(trace) {
        assert!(cause.code().starts_with("java.") && trace.contains(cause.message));
        assert_ne!(cause.class(), remand::Class::Fatal);
    }
});
