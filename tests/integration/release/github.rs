//! `github=true`, against a server that answers as GitHub's REST API does.

use std::sync::{Arc, Mutex};

use axum::Json;
use axum::http::StatusCode;
use axum::response::IntoResponse;

use super::*;

const TOKEN: &str = "made-up-github-token";
const RELEASES: &str = "/api/v3/repos/shop/lamp/releases";

#[derive(Default)]
struct State {
    releases: Vec<Value>,
    is_read_only: bool,
    /// The first release is made, and its answer waits for this channel to close.
    answers: Option<std::sync::mpsc::Receiver<()>>,
}

fn project_on_github() -> (Project, Arc<Mutex<State>>) {
    let state = Arc::<Mutex<State>>::default();
    let shared = state.clone();
    let api = MockServer::start(move |request, body| {
        let refuse = |status: u16, body: Value| (StatusCode::from_u16(status).unwrap(), Json(body)).into_response();
        let mut state = shared.lock().unwrap();
        let find = |state: &State, tag: &str| state.releases.iter().find(|one| one["tag_name"] == tag).cloned();
        if request.headers.get("authorization").is_none_or(|given| *given != format!("Bearer {TOKEN}")) {
            return refuse(401, json!({ "message": "Bad credentials" }));
        }
        if let Some(tag) = request.uri.path().strip_prefix(&format!("{RELEASES}/tags/")) {
            let missing = || refuse(404, json!({ "message": "Not Found" }));
            return find(&state, tag).map_or_else(missing, |release| Json(release).into_response());
        }
        assert_eq!((request.method.as_str(), request.uri.path()), ("POST", RELEASES));
        let mut release: Value = serde_json::from_str(&body).unwrap();
        if state.is_read_only || !request.headers.contains_key("user-agent") {
            return refuse(403, json!({ "message": "Resource not accessible by integration" }));
        }
        if find(&state, text(&release["tag_name"])).is_some() {
            let errors = json!([{ "resource": "Release", "code": "already_exists", "field": "tag_name" }]);
            return refuse(422, json!({ "message": "Validation Failed", "errors": errors }));
        }
        release["html_url"] = format!("https://github.example/{}", text(&release["tag_name"])).into();
        state.releases.push(release.clone());
        let answers = state.answers.take();
        drop(state);
        answers.map(|answers| tokio::task::block_in_place(|| answers.recv()));
        (StatusCode::CREATED, Json(release)).into_response()
    });
    let mut project = Project::with_fix("v1.2.3", &[PACKAGE]);
    project.sh("git remote set-url origin git@github.example:shop/lamp.git
                git config url.../origin.insteadOf git@github.example:shop/lamp.git");
    project.0.env.push(("GITHUB_API_URL".into(), format!("{}/api/v3/", api.url)));
    project.0.env.push(("GITHUB_TOKEN".into(), TOKEN.into()));
    (project, state)
}

#[test]
fn it_makes_the_release_and_marks_a_pre_release() {
    let (project, state) = project_on_github();
    project.release("push=true github=true pre=rc");
    let result =
        project.confirm("push=true github=true").assert_exit_code(0).assert_stderr_contains("github: shop/lamp").json();
    assert_eq!(result["github"], "https://github.example/v1.2.4");
    let made = &state.lock().unwrap().releases;
    let fields = |release: &Value| json!([release["tag_name"], release["prerelease"], release["make_latest"]]);
    assert_eq!(
        made.iter().map(fields).collect::<Value>(),
        json!([["v1.2.4-rc.1", true, "false"], ["v1.2.4", false, "true"]])
    );
    assert_eq!(made[1]["body"], "### Fixes\n\n- the count");
}

#[test]
fn a_missing_or_wrong_token_stops_it_before_anything_changes() {
    let (mut project, _) = project_on_github();
    project.0.env.pop();
    project.refuses("push=true github=true", "needs GITHUB_TOKEN, which is not set", "gh auth token");
    project.0.env.push(("GITHUB_TOKEN".into(), "another-token".into()));
    project.refuses("push=true github=true", "GitHub answered 401 (Bad credentials)", "may write to shop/lamp");
}

#[test]
fn a_crash_between_the_request_and_its_answer_makes_no_second_release() {
    let (project, state) = project_on_github();
    let (_keeps_the_answer_back, answers) = std::sync::mpsc::channel();
    state.lock().unwrap().answers = Some(answers);
    let run = project.start("push=true github=true --json").assert_exit_code(4).json();
    let mut approve = project.command(&format!("approve {}", text(&run["approval"])));
    let approving = Process::start(approve.stdout(std::process::Stdio::null()));
    eventually("GitHub has the release", || !state.lock().unwrap().releases.is_empty());
    drop(approving);

    let resumed = project.hubrun(&format!("runs resume {}", text(&run["id"]))).assert_exit_code(0).json();
    assert_eq!(resumed["github"], "https://github.example/v1.2.4");
    assert_eq!(state.lock().unwrap().releases.len(), 1);
}

#[test]
fn a_refusal_after_the_push_keeps_the_tag_and_says_how_to_finish() {
    let (project, state) = project_on_github();
    state.lock().unwrap().is_read_only = true;
    let failed = project.confirm("push=true github=true").assert_exit_code(1);
    let resume = format!("runs resume {}", text(&project.last_run()["id"]));
    failed
        .assert_stderr_contains("v1.2.4 is tagged and pushed, but its GitHub release is missing: GitHub answered 403")
        .assert_stderr_contains(&resume);
    assert_eq!(project.sh("git describe; git -C ../origin describe"), "v1.2.4\nv1.2.4");

    state.lock().unwrap().is_read_only = false;
    project.hubrun(&resume).assert_exit_code(0);
    assert_eq!(state.lock().unwrap().releases.len(), 1);
}
