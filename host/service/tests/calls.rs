//! What a caller relies on, and the command's own tests cannot see: the types of errors, and what a
//! supervisor is told.
#![allow(clippy::unwrap_used)]

use std::fs;
use std::process::Stdio;

use remand::{Config, Engine};
use remand_service::{
    Action, BadExport, Counts, Ended, Error, ExportFormat, LoadRequest, NotCompiled, Order, Result,
    Selection, Service, Supervisor, SupervisorError, Tally, Watcher, compile_policy, new_policy,
    read_edited,
};
use tempfile::TempDir;

const CONFIG: &str = r#"
[load.orders]
format = "csv"
columns = [{ name = "id", type = "int" }]
sink = { type = "jsonl", path = "orders.jsonl" }
"#;

struct Project {
    dir: TempDir,
    service: Service,
}

impl Project {
    fn new() -> Project {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("remand.toml"), CONFIG).unwrap();
        fs::write(dir.path().join("orders.csv"), "id\n1\nx\n2\ny\n3\n").unwrap();
        let service = Service::new(Config::load(dir.path().join("remand.toml")).unwrap());
        Project { dir, service }
    }

    fn load(&self, table: &str, caller: &mut Caller) -> Result<Ended<Tally>> {
        let files = [self.dir.path().join("orders.csv")];
        let request = LoadRequest { table, files: &files, ..LoadRequest::default() };
        self.service.load(request, Unwatched, caller)
    }
}

#[derive(Default)]
struct Caller {
    stops: bool,
    refuses: bool,
    told: Vec<&'static str>,
}

impl Supervisor for Caller {
    fn opening(&mut self) -> std::result::Result<(), SupervisorError> {
        self.told.push("opening");
        Ok(())
    }

    fn opened(&mut self, engine: &Engine) -> std::result::Result<(), SupervisorError> {
        self.told.push("opened");
        if self.stops {
            engine.shutdown();
        }
        if self.refuses { Err("no thread to spare".into()) } else { Ok(()) }
    }

    fn closing(&mut self, _: Option<remand::Error>) {
        self.told.push("closing");
    }
}

struct Unwatched;

impl Watcher for Unwatched {
    fn started(&mut self, _: &str, _: Option<u64>) {}
    fn note(&mut self, _: &str) {}
    fn progress(&mut self, _: u64, _: &Counts) {}
}

#[test]
fn a_supervisor_can_refuse_or_stop_a_job_and_the_next_finds_the_store_free() {
    let project = Project::new();

    let mut caller = Caller::default();
    let unknown = project.load("misspelt", &mut caller);
    assert!(matches!(unknown, Err(Error::Engine(remand::Error::Config { .. }))), "{unknown:?}");
    assert!(caller.told.is_empty());

    let mut caller = Caller { refuses: true, ..Caller::default() };
    let refused = project.load("orders", &mut caller);
    assert!(matches!(refused, Err(Error::Supervisor(_))), "{refused:?}");
    assert_eq!(caller.told, ["opening", "opened", "closing"]);

    let ended = project.load("orders", &mut Caller { stops: true, ..Caller::default() }).unwrap();
    assert!(matches!(ended.error, Some(Error::Engine(remand::Error::Shutdown))), "{ended:?}");

    let Ended { report, error } = project.load("orders", &mut Caller::default()).unwrap();
    assert!(error.is_none(), "{error:?}");
    assert_eq!((report.counts.written, report.counts.recorded), (3, 2));
    assert_eq!(report.recorded.unwrap().causes[0].rows, 2);
}

#[test]
fn each_wrong_request_has_an_error_of_its_own() {
    let project = Project::new();
    assert!(project.load("orders", &mut Caller::default()).unwrap().error.is_none());
    let (service, all) = (&project.service, Selection::default());
    let ids: Vec<_> =
        service.list(&all, Order::Oldest).unwrap().map(|row| row.unwrap().id).collect();

    assert!(matches!(service.find("orders"), Err(Error::NotAnId(_))));
    assert!(matches!(service.find("0"), Err(Error::AmbiguousId { ids: two, .. }) if two == *ids));
    let one_is_unknown = [ids[0].to_string(), "ffff".into()];
    assert!(matches!(
        service.plan_by_ids(&one_is_unknown, Action::Reopen {}),
        Err(Error::NoSuchRow(_))
    ));
    assert_eq!(service.summary(&all, 1).unwrap().open, 2);

    let mut export = Vec::new();
    service.export(&all, Some(1), ExportFormat::Jsonl, &mut export).unwrap();
    assert!(read_edited(&export).unwrap().contains_key(&ids[0]));
    assert!(matches!(read_edited(&export.repeat(2)), Err(BadExport::Twice(id)) if id == ids[0]));
    let no_room = service.export(&all, None, ExportFormat::Csv, &mut [0; 8][..]);
    assert!(matches!(no_room, Err(Error::Output(_))), "{no_room:?}");
}

#[test]
fn a_wrong_directory_or_a_refused_module_changes_no_file() {
    let Project { dir, service } = Project::new();
    let dir = dir.path();
    assert!(matches!(new_policy(dir), Err(Error::NotEmpty(_))));
    assert!(matches!(compile_policy(dir, Stdio::null()), Err(NotCompiled::NoCrate(_))));

    let (empty, deployed) = (dir.join("empty.wasm"), dir.join("orders.wasm"));
    fs::write(&empty, b"\0asm\x01\0\0\0").unwrap();
    fs::write(&deployed, "today's").unwrap();
    assert!(service.install_policy("orders", &empty, &deployed).unwrap().info.problem.is_some());
    assert_eq!(fs::read_to_string(deployed).unwrap(), "today's");
}
