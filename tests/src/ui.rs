//! A running `remand ui`, and a client of its API.

use serde_json::{Value, json};
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use crate::{Project, Running, wait_until};

/// The server, on a free port of loopback.
#[derive(Debug)]
pub struct Ui {
    /// Its process.
    pub running: Running,
    /// Such as `http://127.0.0.1:7263`.
    pub origin: String,
    /// The token that it printed.
    pub token: String,
    agent: Agent,
}

/// What it answered.
#[derive(Debug)]
pub struct Answer {
    /// The status code.
    pub status: u16,
    /// The headers.
    pub headers: HeaderMap,
    /// The body.
    pub text: String,
}

impl Ui {
    /// Returns once it has printed its address.
    pub fn start(project: &Project, flags: &str) -> Ui {
        let mut running = project.start("ui", &format!("ui --listen 127.0.0.1:0 {flags}"));
        wait_until("the page is served", || {
            assert!(!running.has_ended(), "{}", project.read("ui.err"));
            project.read("ui.out").ends_with('\n')
        });
        let printed = project.read("ui.out");
        let (origin, token) = printed.trim().split_once("/?token=").expect("it prints its token");
        let agent = Agent::config_builder().http_status_as_error(false).proxy(None).build().into();
        Ui { running, origin: origin.into(), token: token.into(), agent }
    }

    /// Any request, with no header but those given.
    pub fn send(&self, method: &str, path: &str, headers: &[(&str, &str)], body: &str) -> Answer {
        let request = Request::builder().method(method).uri(format!("{}{path}", self.origin));
        let request = headers.iter().fold(request, |it, (name, value)| it.header(*name, *value));
        let answer = self.agent.run(request.body(body).expect("the request is well formed"));
        let (parts, mut body) = answer.expect("the server answers").into_parts();
        let text = body.read_to_string().expect("its answer is text");
        Answer { status: parts.status.as_u16(), headers: parts.headers, text }
    }

    /// A request of the API with the token: a POST if it has a body. Returns the status and the JSON.
    pub fn call(&self, route: &str, body: Option<Value>) -> (u16, Value) {
        let bearer = format!("Bearer {}", self.token);
        let headers = [("authorization", &*bearer), ("content-type", "application/json")];
        let (method, body) = body.map_or(("GET", String::new()), |it| ("POST", it.to_string()));
        let Answer { status, text, .. } =
            self.send(method, &format!("/api/v1/{route}"), &headers, &body);
        (status, text.parse().unwrap_or_else(|cause| panic!("{cause}: {text}")))
    }

    /// The JSON of a GET that must succeed.
    #[track_caller]
    pub fn get(&self, route: &str) -> Value {
        let (status, json) = self.call(route, None);
        assert_eq!(status, 200, "{json}");
        json
    }

    /// Makes a plan, and waits for its preview to end in any way.
    #[track_caller]
    pub fn preview(&self, selection: Value, action: Value) -> Value {
        let (status, plan) =
            self.call("plans", Some(json!({ "selection": selection, "action": action })));
        assert_eq!(status, 202, "{plan}");
        self.wait_for(&plan)
    }

    /// Confirms a plan, and does not wait.
    #[track_caller]
    pub fn confirm(&self, plan: &Value) {
        let route = format!("{}/confirm", route_of(plan));
        let (status, plan) = self.call(&route, Some(json!({ "by": "on call" })));
        assert_eq!(status, 202, "{plan}");
    }

    /// The plan, once it is no longer at work.
    pub fn wait_for(&self, plan: &Value) -> Value {
        let mut now = Value::Null;
        wait_until("the plan has come to rest", || {
            now = self.get(&route_of(plan));
            now["state"] != "previewing" && now["state"] != "running"
        });
        now
    }
}

fn route_of(plan: &Value) -> String {
    format!("plans/{}", plan["id"].as_str().expect("a plan has an id"))
}
