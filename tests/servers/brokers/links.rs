//! A slow link between the broker and a worker.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use remand_tests::{Nats, Project};

use super::{assert_drains, padded};
use crate::stream::consumer;

/// A project that reaches the broker over a link of this speed. The link takes one connection.
fn consumer_over_link(nats: &Nats, bytes_per_second: f64) -> Project {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (near, far) = (listener.local_addr().unwrap().port(), nats.port(0));
    thread::spawn(move || {
        let (worker, _) = listener.accept().unwrap();
        let broker = TcpStream::connect(("127.0.0.1", far)).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| carry(&worker, &broker, bytes_per_second));
            carry(&broker, &worker, bytes_per_second);
        });
    });
    let mut project = consumer(nats, "", "");
    project.set_env("NATS", nats.url().replace(&format!(":{far}"), &format!(":{near}")));
    project
}

fn carry(mut from: &TcpStream, mut to: &TcpStream, bytes_per_second: f64) {
    let mut buffer = [0; 16 << 10];
    while let Ok(len @ 1..) = from.read(&mut buffer) {
        thread::sleep(Duration::from_secs_f64(len as f64 / bytes_per_second));
        if to.write_all(&buffer[..len]).is_err() {
            break;
        }
    }
    let _ = to.shutdown(Shutdown::Both);
}

#[test]
fn over_a_slow_link_each_message_comes_once_and_in_order() {
    let nats = Nats::new(1);
    nats.publish(padded(1..=2000, 8000));
    // The whole batch takes longer than this to arrive.
    let project = consumer_over_link(&nats, 2.5e6);
    project.reconfigure("'2s'", "'5s'");
    assert_drains(&nats, &project, 1..=2000);
}

#[test]
fn a_message_that_takes_longer_to_arrive_than_the_broker_may_be_silent_is_waited_for() {
    let nats = Nats::new(1);
    nats.publish(padded(1..=1, 700_000).chain(padded(2..=5, 10)));
    let project = consumer_over_link(&nats, 1e5);
    project.reconfigure("'2s'", "'1h'");
    let log = assert_drains(&nats, &project, 1..=5);
    assert!(!log.contains("does not answer"), "{log}");
}
