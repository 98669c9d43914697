//! A worker and its reader may be of different releases. `tests/fixtures/0.1.0/record-socket` says
//! what was recorded between two processes of release 0.1.0.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Arc, Mutex};
use std::thread;

use remand::{Attempts, Class, Config, Engine, Error, ErrorTable, Failure, Filter, Row, Status};
use remand_tests::support::{assert_has, files_below};
use remand_tests::{Project, release};
use serde_json::{Value, json};

const SOCKET: &str = "errors/writers/w/socket";

/// A protocol's number, and a body.
type Message = (u8, Vec<u8>);

fn send(stream: &mut UnixStream, (protocol, body): &Message) {
    let len = u32::try_from(body.len()).unwrap().to_le_bytes();
    stream.write_all(&[&[*protocol][..], &len, body].concat()).unwrap();
}

fn receive(stream: &mut impl Read) -> Option<Message> {
    let mut head = [0; 5];
    stream.read_exact(&mut head).ok()?;
    let [protocol, len @ ..] = head;
    let mut body = vec![0; u32::from_le_bytes(len) as usize];
    stream.read_exact(&mut body).unwrap();
    Some((protocol, body))
}

fn ask(stream: &mut UnixStream, message: &Message) -> Message {
    send(stream, message);
    receive(stream).unwrap()
}

fn pack(value: &Value) -> Message {
    (2, rmp_serde::to_vec(value).unwrap())
}

fn unpack((protocol, body): Message) -> Value {
    assert_eq!(protocol, 2);
    rmp_serde::from_slice(&body).unwrap()
}

/// What the release sent and printed for one command.
struct Recording {
    name: String,
    requests: Vec<Message>,
    replies: Vec<Message>,
    printed: String,
}

impl Recording {
    fn all() -> Vec<Recording> {
        let recording = |files: &[(std::path::PathBuf, Vec<u8>); 3]| {
            let [(path, printed), (_, replies), (_, requests)] = files;
            let messages = |mut bytes: &[u8]| std::iter::from_fn(|| receive(&mut bytes)).collect();
            Recording {
                name: path.file_stem().unwrap().to_str().unwrap()[3..].to_owned(),
                requests: messages(requests),
                replies: messages(replies),
                printed: String::from_utf8(printed.clone()).unwrap(),
            }
        };
        let files = files_below(&release::unpacked("socket").path(""));
        files.as_chunks().0.iter().map(recording).collect()
    }

    fn named(name: &str) -> Recording {
        Recording::all().into_iter().find(|it| it.name == name).unwrap()
    }
}

/// A worker of this release, with the rows that the recorded one had.
struct Worker {
    engine: Engine,
    project: Project,
}

impl Worker {
    fn start() -> Worker {
        let project = release::unpacked("replayed");
        fs::rename(project.path("errors/writers/t"), project.path("errors/writers/w")).unwrap();
        let engine = Worker::open(&project, "w");
        engine.serve().unwrap();
        Worker { engine, project }
    }

    fn open(project: &Project, writer: &str) -> Engine {
        let mut config = Config::load(project.path("remand.toml")).unwrap();
        config.store.writer = writer.into();
        Engine::open(config).unwrap()
    }

    fn connect(&self) -> UnixStream {
        UnixStream::connect(self.project.path(SOCKET)).unwrap()
    }

    fn reader(&self) -> ErrorTable {
        ErrorTable::open(self.project.path("errors")).unwrap()
    }

    /// From now on `answer` gets each message for the worker, with a connection to the worker.
    fn behind(
        self,
        answer: impl Fn(&mut UnixStream, Message) -> Message + Send + Sync + 'static,
    ) -> Worker {
        let (socket, real) = (self.project.path(SOCKET), self.project.path("real"));
        fs::rename(&socket, &real).unwrap();
        let (listener, answer) = (UnixListener::bind(socket).unwrap(), Arc::new(answer));
        thread::spawn(move || {
            for mut reader in listener.incoming().map(Result::unwrap) {
                let Ok(mut worker) = UnixStream::connect(&real) else { return };
                let answer = Arc::clone(&answer);
                thread::spawn(move || {
                    while let Some(message) = receive(&mut reader) {
                        let reply = answer(&mut worker, message);
                        send(&mut reader, &reply);
                        // As the release does after a message in another protocol.
                        if reply == (1, Vec::new()) {
                            return;
                        }
                    }
                });
            }
        });
        self
    }

    /// Answers all but protocol 1 as the release did, and that with `answer`.
    fn posing_as_the_release(
        answer: impl Fn(&mut UnixStream, &Message) -> Message + Send + Sync + 'static,
    ) -> Worker {
        let refusal = Recording::named("greeting").replies.remove(0);
        Worker::start().behind(move |worker, message| match message.0 {
            1 => answer(worker, &message),
            _ => refusal.clone(),
        })
    }
}

fn rows(errors: &ErrorTable, filter: &Filter) -> Vec<Row> {
    errors.rows(filter).map(Result::unwrap).collect()
}

/// Makes every kind of request and of change through the socket, and checks what each did.
fn read_and_change_everything(worker: &Worker) {
    let (errors, own, all) = (worker.reader(), worker.engine.errors(), Filter::new());
    let open = Filter::new().table("t").status(Status::Open).code("cast.*").column("amount");
    let open = open.source("in.csv").newest_first();
    assert_eq!(rows(&errors, &all), rows(&own, &all));
    assert_eq!(errors.summary(&all).unwrap(), own.summary(&all).unwrap());
    let causes = own.causes(&all).unwrap();
    assert_eq!(errors.causes(&all).unwrap(), causes);
    for some in [Filter::new().cause(causes[0].fingerprint), Filter::new().search("N/A")] {
        assert!((1..rows(&own, &all).len()).contains(&rows(&errors, &some).len()));
        assert_eq!(rows(&errors, &some), rows(&own, &some));
    }
    worker.engine.table("t").unwrap().count_records(7);
    assert_eq!(errors.status().unwrap()[0].tables, own.status().unwrap()[0].tables);
    assert!(matches!(&errors.reload_writers().unwrap()[..], [(_, Ok(()))]));

    let ids: Vec<_> = rows(&errors, &open).iter().map(|row| row.id).collect();
    assert_eq!(errors.dismiss([ids[0]], "seen").unwrap(), 1);
    assert_eq!(errors.correct([(ids[1], b"28,280".to_vec())]).unwrap(), 1);
    let mut replay = Worker::open(&worker.project, "t").table("t").unwrap().replay();
    replay.succeeded(ids[1]);
    let failure = Failure::new(Class::Data, "sink.check", "refused").payload("21,n/a");
    let _recorded = replay.handle(ids[2], &failure, &mut Attempts::new()).unwrap();
    assert_eq!(replay.commit().unwrap(), 2);
    drop(replay);
    let row = |index: usize| own.get(ids[index]).unwrap().unwrap();
    assert_eq!((row(0).line, row(0).note), (Some(36), Some("seen".into())));
    assert_eq!((row(1).status, row(1).edited_payload), (Status::Resolved, Some("28,280".into())));
    assert_eq!((row(2).code, row(2).replays), ("sink.check".into(), 1));

    assert_eq!(errors.purge(&Filter::new().status(Status::Resolved)).unwrap(), 2);
    assert_eq!(rows(&own, &all).len(), 6);
    worker.project.reconfigure("builtin:rules", "builtin:nope");
    assert!(matches!(&errors.reload_writers().unwrap()[..], [(_, Err(Error::Config { .. }))]));
}

#[test]
fn the_release_s_commands_get_the_very_replies_that_its_worker_gave() {
    let worker = Worker::start();
    let mut stream = worker.connect();
    for Recording { name, requests, replies, .. } in Recording::all() {
        if ["greeting", "refused", "last"].contains(&&*name) {
            continue;
        }
        assert!(!requests.is_empty() && requests.len() == replies.len(), "{name}");
        let mut is_changed = false;
        for (request, then) in requests.iter().zip(replies) {
            let now = ask(&mut stream, request);
            // A status has a process's id, and a changed row has the time of its change.
            match request.1[0] {
                4 => assert_eq!(now.1[..4], then.1[..4], "{name}"),
                0 if is_changed => assert_eq!(now.1.len(), then.1.len(), "{name}"),
                _ => assert_eq!(now, then, "{name}"),
            }
            is_changed |= request.1[0] == 3;
        }
    }
    let (rows, listed) = (rows(&worker.reader(), &Filter::new()), Recording::named("last").printed);
    assert_eq!(rows.len(), listed.lines().count());
    for (row, then) in rows.iter().zip(listed.lines()) {
        let (now, then) = (json!(row), then.parse::<Value>().unwrap());
        for (key, value) in then.as_object().unwrap().iter().filter(|(key, _)| *key != "updated") {
            assert_eq!(&now[key], value, "{key}");
        }
    }
}

#[test]
fn a_reader_does_everything_through_the_release_s_protocol() {
    read_and_change_everything(&Worker::posing_as_the_release(ask));
}

#[test]
fn the_release_s_status_and_its_refusal_are_read_as_it_read_them() {
    let [status, refused] = ["status", "refused"].map(Recording::named);
    let printed: Value = status.printed.parse().unwrap();
    let recorded: Vec<_> = [status, refused]
        .into_iter()
        .flat_map(|it| it.requests.into_iter().zip(it.replies))
        .collect();
    let worker = Worker::posing_as_the_release(move |_, request| {
        let exchange = recorded.iter().find(|(then, _)| then == request);
        exchange.map_or((1, vec![9]), |(_, reply)| reply.clone())
    });

    let [now, then] = [&json!(worker.reader().status().unwrap()), &printed["writers"]]
        .map(|json| serde_json::from_value::<Vec<remand::WriterStatus>>(json.clone()).unwrap());
    assert_eq!((&now, now[0].tables[0].budget_used), (&then, Some(0.25)));
    let tables = worker.reader().summary(&Filter::new()).unwrap().tables;
    let counts =
        |it: &remand::TableRows| json!({ "table": it.table, "rows": it.rows, "open": it.open });
    assert_eq!(json!(tables.iter().map(counts).collect::<Vec<_>>()), printed["tables"]);
    let (_, refusal) = worker.reader().reload_writers().unwrap().remove(0);
    assert!(
        matches!(refusal, Err(Error::Config { place, .. }) if place.ends_with("tables.w.policy"))
    );
}

#[test]
fn every_name_of_protocol_2_is_still_sent() {
    const NAMES: &str = "page query allowance ids first last tables statuses codes columns sources \
        newest_first count purge amend changes resolve replayed dismiss note correct payload \
        fail_again entry dropped status reload Ok Err rows frames rest digest tallies table code \
        bytes open repaired resolved dismissed purged amended reloaded is_running writer pid \
        disk_bytes evicted expired unforwarded policy policy_sha256 shadow counts budget_used \
        records recorded retried escalated faults shadow_compared shadow_disagreed kind config \
        place problem";
    let sent = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&sent);
    read_and_change_everything(&Worker::start().behind(move |worker, request| {
        let reply = ask(worker, &request);
        log.lock().unwrap().extend([&request.1[..], &reply.1].concat());
        reply
    }));
    let sent = sent.lock().unwrap();
    for name in NAMES.split(' ') {
        let (_, packed) = pack(&json!(name));
        assert!(sent.windows(packed.len()).any(|window| window == packed), "{name}");
    }
}

#[test]
fn a_worker_passes_over_a_later_field_and_refuses_a_later_request_or_condition() {
    let worker = Worker::start();
    let mut stream = worker.connect();
    assert_eq!(ask(&mut stream, &(3, b"from a later protocol".to_vec())), (2, Vec::new()));
    assert_eq!(ask(&mut stream, &(1, Vec::new())), (1, Vec::new()));
    assert_eq!(ask(&mut stream, &(1, vec![99])).1[..2], [1, 1]);

    let mut ask = |request: Value| unpack(ask(&mut stream, &pack(&request)));
    let deep = (0..100).fold(json!(1), |inner, _| json!([inner]));
    for (request, problem) in [
        (json!({ "defragment": {} }), "unknown variant `defragment`"),
        (json!({ "purge": { "query": { "moons": ["full"] } } }), "unknown field `moons`"),
        (json!({ "status": { "later": deep } }), "depth"),
    ] {
        let refusal = &ask(request)["Err"];
        assert_eq!(refusal["kind"], "unknown_request");
        assert_has(&refusal["problem"], problem);
    }
    let status = ask(json!({ "status": { "later": [{ "any": 1.5 }] } }));
    assert_eq!(status["Ok"]["status"]["rows"], 8);
}

#[test]
fn a_reader_passes_over_a_later_field_and_says_which_end_is_too_old() {
    let status_after = |edit: fn(&mut Value)| {
        let worker = Worker::start().behind(move |worker, request| {
            let reply = ask(worker, &request);
            if reply.1.is_empty() {
                return reply;
            }
            let mut reply = unpack(reply);
            edit(&mut reply);
            pack(&reply)
        });
        worker.reader().status()
    };
    let status = status_after(|reply| reply["Ok"]["status"]["later"] = json!({ "any": [1] }));
    assert_eq!(status.unwrap()[0].rows, 8);

    fn refusal(kind: &str) -> Value {
        json!({ "Err": { "kind": kind, "place": "", "problem": "no", "later": 1 } })
    }
    let error = |edit| status_after(edit).unwrap_err();
    assert_has(error(|reply| *reply = refusal("unknown_request")), "upgrade that process");
    assert_has(error(|reply| *reply = refusal("later")), "reports: no");
    assert_has(error(|reply| *reply = json!({ "Ok": { "later": {} } })), "a later release");
}
