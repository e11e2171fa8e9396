//! `github=true`, against a mock of GitHub's REST API.

use std::process::Stdio;
use std::sync::{Arc, Mutex, mpsc};

use axum::Json;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};

use super::*;

const TOKEN: &str = "made-up-github-token";
const RELEASES_PATH: &str = "/api/v3/repos/shop/lamp/releases";

#[derive(Default)]
struct MockGitHub {
    releases: Mutex<Vec<Value>>,
    is_read_only: Mutex<bool>,
    /// If set, the next release is created, but its response is delayed until this channel closes.
    delay_response: Mutex<Option<mpsc::Receiver<()>>>,
}

impl MockGitHub {
    fn releases(&self) -> Vec<Value> {
        self.releases.lock().unwrap().clone()
    }

    fn find_release(&self, tag: &str) -> Option<Value> {
        self.releases().into_iter().find(|release| release["tag_name"] == tag)
    }

    fn respond(&self, request: &Parts, body: &str) -> Response {
        if request.headers.get("authorization").is_none_or(|header| *header != format!("Bearer {TOKEN}")) {
            return error_response(StatusCode::UNAUTHORIZED, "Bad credentials");
        }
        if let Some(tag) = request.uri.path().strip_prefix(&format!("{RELEASES_PATH}/tags/")) {
            return match self.find_release(tag) {
                Some(release) => Json(release).into_response(),
                None => error_response(StatusCode::NOT_FOUND, "Not Found"),
            };
        }
        assert_eq!(request.method, "POST");
        assert_eq!(request.uri.path(), RELEASES_PATH);
        if *self.is_read_only.lock().unwrap() || !request.headers.contains_key("user-agent") {
            return error_response(StatusCode::FORBIDDEN, "Resource not accessible by integration");
        }
        self.create_release(serde_json::from_str(body).unwrap())
    }

    fn create_release(&self, mut release: Value) -> Response {
        let tag = text(&release["tag_name"]);
        if self.find_release(tag).is_some() {
            let errors = json!([{ "resource": "Release", "code": "already_exists", "field": "tag_name" }]);
            let body = json!({ "message": "Validation Failed", "errors": errors });
            return (StatusCode::UNPROCESSABLE_ENTITY, Json(body)).into_response();
        }
        release["html_url"] = format!("https://github.example/{tag}").into();
        let delay = self.delay_response.lock().unwrap().take();
        self.releases.lock().unwrap().push(release.clone());
        if let Some(channel) = delay {
            _ = tokio::task::block_in_place(|| channel.recv());
        }
        (StatusCode::CREATED, Json(release)).into_response()
    }
}

fn error_response(status: StatusCode, message: &str) -> Response {
    (status, Json(json!({ "message": message }))).into_response()
}

/// The remote's URL names a GitHub repository, but git pushes to `../origin`.
fn repo_on_github(token: Option<&str>) -> (Repo, Arc<MockGitHub>) {
    let github = Arc::new(MockGitHub::default());
    let handler = github.clone();
    let server = MockServer::start(move |request, body| handler.respond(request, &body));

    let mut repo = Repo::with_fix("v1.2.3", &[PACKAGE_JSON]);
    repo.sh("git remote set-url origin git@github.example:shop/lamp.git");
    repo.sh("git config url.../origin.insteadOf git@github.example:shop/lamp.git");
    repo = repo.with_env("GITHUB_API_URL", &format!("{}/api/v3/", server.url));
    if let Some(token) = token {
        repo = repo.with_env("GITHUB_TOKEN", token);
    }
    (repo, github)
}

#[test]
fn a_pre_release_is_marked_as_one_and_only_the_final_release_is_the_latest() {
    let (repo, github) = repo_on_github(Some(TOKEN));
    repo.release("push=true github=true pre=rc");
    let output = repo.confirm_release("push=true github=true");
    let result = output.assert_exit_code(0).assert_stderr_contains("github: shop/lamp").json();
    assert_eq!(result["github"], "https://github.example/v1.2.4");

    let [pre_release, final_release]: [Value; 2] = github.releases().try_into().unwrap();
    assert_eq!(pre_release["tag_name"], "v1.2.4-rc.1");
    assert_eq!(pre_release["prerelease"], true);
    assert_eq!(pre_release["make_latest"], "false");
    assert_eq!(final_release["tag_name"], "v1.2.4");
    assert_eq!(final_release["prerelease"], false);
    assert_eq!(final_release["make_latest"], "true");
    assert_eq!(final_release["body"], "### Fixes\n\n- the count");
}

#[test]
fn a_missing_token_stops_the_release_before_any_change() {
    let (repo, _) = repo_on_github(None);
    assert_snapshot!(repo.release_error("push=true github=true"), @r#"
    error: step "plan": github=true needs GITHUB_TOKEN, which is not set
      help: set it to a token that may write the repository's contents, such as the one from `gh auth token`
    "#);
}

#[test]
fn a_wrong_token_stops_the_release_before_any_change() {
    let (repo, _) = repo_on_github(Some("another-token"));
    assert_snapshot!(repo.release_error("push=true github=true"), @r#"
    error: step "plan": GitHub answered 401 (Bad credentials)
      help: check that GITHUB_TOKEN is valid, and may write to shop/lamp
    "#);
}

#[test]
fn resuming_after_a_crash_before_githubs_response_creates_no_second_release() {
    let (repo, github) = repo_on_github(Some(TOKEN));
    // The channel stays open until the test ends.
    let (_sender, receiver) = mpsc::channel();
    *github.delay_response.lock().unwrap() = Some(receiver);
    let run = repo.start_release("push=true github=true --json").assert_exit_code(4).json();
    let mut approve = repo.command(&format!("approve {}", text(&run["approval"])));
    let process = Process::start(approve.stdout(Stdio::null()));
    eventually("GitHub has the release", || !github.releases().is_empty());
    // This kills the process.
    drop(process);

    let result = repo.run(&format!("runs resume {}", text(&run["id"]))).assert_exit_code(0).json();
    assert_eq!(result["github"], "https://github.example/v1.2.4");
    assert_eq!(github.releases().len(), 1);
}

#[test]
fn if_github_refuses_after_the_push_the_tag_stays_and_the_run_can_be_resumed() {
    let (repo, github) = repo_on_github(Some(TOKEN));
    *github.is_read_only.lock().unwrap() = true;
    let output = repo.confirm_release("push=true github=true").assert_exit_code(1);
    assert_snapshot!(error_message(&output), @r#"
    error: step "github": v1.2.4 is tagged and pushed, but its GitHub release is missing: GitHub answered 403 (Resource not accessible by integration)
      help: `hubrun runs resume [id]` tries only this step again
    "#);
    let resume = format!("runs resume {}", text(&repo.last_run()["id"]));
    output.assert_stderr_contains(&resume);
    assert_eq!(repo.sh("git describe"), "v1.2.4");
    assert_eq!(repo.sh("git -C ../origin describe"), "v1.2.4");

    *github.is_read_only.lock().unwrap() = false;
    repo.run(&resume).assert_exit_code(0);
    assert_eq!(github.releases().len(), 1);
}
