//! Implements the functions of `desk` in a Lua test. `stdlib/types/testing.lua` documents each of them.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use tokio::sync::{Mutex, mpsc};

use super::arguments::{ActionArgs, CallOptions};
use super::webhook;
use crate::clock::{self, Millis};
use crate::domain::{
    Caller, DefinitionKind, Dispatcher, Elicitor, FakeRequest, Fakes, Output, Principal, Question, Surface, Trigger,
    TriggerKind, Variables,
};
use crate::error::{Context, Error, Result};
use crate::flow::unfinished_error;
use crate::hub::{ChatRequest, Hub, HubRequest, WebhookOutcome, decide};
use crate::process::workers;
use crate::script::{Desk, FakeResponder};
use crate::store::RunStatus;
use crate::value::{self, Bytes, HumanDuration, Map, Value, json};

const IDLE_TIMEOUT: Duration = Duration::from_secs(60);
const IDLE_POLL_INTERVAL: Duration = Duration::from_millis(1);

pub struct TestHarness {
    hub: Hub,
    fakes: Arc<Fakes>,
    fake_requests: Mutex<mpsc::UnboundedReceiver<FakeRequest>>,
    /// While a fake runs, the call that it answers is still in progress, so the hub cannot become idle.
    is_in_fake: AtomicBool,
}

impl Desk for TestHarness {
    fn act(&self, action: &str, args: Value, fake: FakeResponder) -> Result<Value> {
        let args = ActionArgs(args);
        let mut work = std::pin::pin!(async {
            let result = self.dispatch(action, &args).await;
            self.run_until_idle().await?;
            result
        });
        let lua_name = if action == "offer" { "fake.tool" } else { action };
        // A fake may itself call `desk`, so the flag is restored rather than cleared.
        let was_in_fake = self.is_in_fake.load(Ordering::Relaxed);
        loop {
            let next_request = std::pin::pin!(async { self.fake_requests.lock().await.recv().await });
            match workers::wait(select(&mut work, next_request)) {
                Either::Left((result, _)) => {
                    return result.map_err(|error| error.about(format_args!("desk.{lua_name}")));
                }
                Either::Right((Some(FakeRequest { kind, request, reply }), _)) => {
                    self.is_in_fake.store(true, Ordering::Relaxed);
                    _ = reply.send(fake(kind, &request));
                    self.is_in_fake.store(was_in_fake, Ordering::Relaxed);
                }
                Either::Right((None, _)) => return Err(Error::failed("the hub is closed")),
            }
        }
    }
}

impl TestHarness {
    pub fn new(hub: Hub, fakes: Arc<Fakes>, fake_requests: mpsc::UnboundedReceiver<FakeRequest>) -> Self {
        Self { hub, fakes, fake_requests: Mutex::new(fake_requests), is_in_fake: AtomicBool::new(false) }
    }

    async fn dispatch(&self, action: &str, args: &ActionArgs) -> Result<Value> {
        let no_value = |()| Value::Null;
        match action {
            "call" => self.call_tool(args).await,
            "flow" => self.run_flow(args).await,
            "ask" => self.ask_agent(args.get(0)?, args.call_options(1)?).await,
            "run" => self.run_report(args.id("id")?).await,
            "signal" => self.signal(args.get(0)?, args.get(1)?).await,
            "webhook" => self.deliver_webhook(args).await,
            "tools" => Ok(self.list_tools(args.call_options(0)?)),
            "approve" | "reject" => self.decide(args.id("approval")?, action == "approve", args.call_options(1)?).await,
            "grant" => self.grant(args.get(0)?, args.get(1)?),
            "revoke" => self.revoke(args.get(0)?, args.get(1)?),
            "env" => self.set_variables(args.get(0)?).await.map(no_value),
            "offer" => self.register_fake_tool(args.get(0)?).await.map(no_value),
            "read" => self.read_file(args.get(0)?),
            "write" => self.write_file(args.get(0)?, args.get(1)?).await.map(no_value),
            "now" => Ok(json!(clock::now() as f64 / 1000.0)),
            "set" => self.set_clock(args.time(0)?).await.map(no_value),
            "advance" => self.advance_clock(args.get(0)?).await.map(no_value),
            _ => Err(Error::failed("there is no such action")),
        }
    }

    fn caller(&self, CallOptions { caller, surface, agent, team, flow, .. }: CallOptions) -> Caller {
        let principal = caller.map_or(Principal::Local, Principal::from);
        let caller = Caller::on_surface(principal, surface.map_or(Surface::Cli, Surface::from));
        let cwd = caller.is_at_shell().then(|| self.hub.snapshot().layout().root.clone());
        Caller { agent, team, flow, cwd, ..caller }
    }

    fn request<'a>(&self, tool: &'a str, args: &ActionArgs) -> Result<HubRequest<'a>> {
        let options = args.call_options(2)?;
        let tool_args = args.get::<Option<Map>>(1)?.unwrap_or_default();
        Ok(HubRequest {
            dry_run: options.dry_run,
            kind: DefinitionKind::of(tool).listed_as(),
            elicitor: Some(self.fakes.clone()),
            ..HubRequest::new(self.caller(options), tool, tool_args.into())
        })
    }

    async fn call_tool(&self, args: &ActionArgs) -> Result<Value> {
        let tool: String = args.get(0)?;
        let result = self.hub.request(self.request(&tool, args)?).await;
        Ok(Output::report(result.as_ref().cloned()))
    }

    async fn run_flow(&self, args: &ActionArgs) -> Result<Value> {
        let flow: String = args.get(0)?;
        let tool = DefinitionKind::Flow.qualify(&flow);
        let mut request = self.request(&tool, args)?;
        if request.caller.surface == Surface::Workflow {
            request = request.triggered_by(Trigger::new(TriggerKind::Schedule, clock::now()));
        }
        match self.hub.run_flow(request).await {
            Ok(run) => self.run_report(&run.id).await,
            Err(refusal) => Ok(Output::report(Err(&refusal))),
        }
    }

    async fn ask_agent(&self, prompt: String, options: CallOptions) -> Result<Value> {
        let caller = self.caller(options);
        let request = ChatRequest { prompt, elicitor: Some(self.fakes.clone()), ..ChatRequest::default() };
        let response = match self.hub.chat(&caller, request).await {
            Ok(response) => response,
            Err(error) => return Ok(Output::report(Err(&error))),
        };
        let text = Value::from(response.text);
        let mut report = Output::report(Ok(text.clone().into()));
        report["text"] = text;
        report["calls"] = json!(response.calls);
        Ok(report)
    }

    fn list_tools(&self, options: CallOptions) -> Value {
        let tools = self.hub.snapshot().list(&self.caller(options));
        tools.into_iter().map(|tool| tool.name).collect()
    }

    async fn decide(&self, approval_id: &str, approved: bool, options: CallOptions) -> Result<Value> {
        let decider = self.caller(options);
        let store = self.hub.store();
        let approval = decide(store, approval_id, &self.hub.snapshot().permissions(&decider), approved, None)?;
        match approval.run {
            Some(run_id) => self.run_report(&run_id).await,
            None => Ok(Output::report(Ok(Output::default()))),
        }
    }

    /// Returns the run that got the signal, or null if none was waiting.
    async fn signal(&self, key: String, value: Value) -> Result<Value> {
        let Some(run_id) = self.hub.signal(&Caller::local(), &key, &value, None)? else { return Ok(Value::Null) };
        self.run_report(&run_id).await
    }

    async fn deliver_webhook(&self, args: &ActionArgs) -> Result<Value> {
        let headers = args.get::<Option<Map>>(2)?.unwrap_or_default();
        let headers = headers.into_iter().map(|(name, value)| (name, value::text(&value).into())).collect();
        let flow: String = args.get(0)?;
        match webhook::deliver(&self.hub, &flow, args.get(1)?, headers).await {
            Ok(WebhookOutcome::Run { id, is_new }) => {
                let mut report = self.run_report(&id).await?;
                report["duplicate"] = (!is_new).into();
                Ok(report)
            }
            Ok(WebhookOutcome::Handshake(answer)) => Ok(Output::report(Ok(answer.into()))),
            Ok(WebhookOutcome::NotFound) => Err(Error::failed(format!("no flow \"{flow}\" has a webhook"))),
            Ok(WebhookOutcome::Unverified(error)) | Err(error) => Ok(Output::report(Err(&error))),
        }
    }

    fn grant(&self, name: String, permission: String) -> Result<Value> {
        Ok(self.hub.store().grant(&Caller::local(), &name, &permission)?.into())
    }

    fn revoke(&self, name: String, permission: String) -> Result<Value> {
        Ok(self.hub.store().revoke(&Caller::local(), &name, &permission)?.into())
    }

    async fn set_variables(&self, variables: Map) -> Result<()> {
        let variables = variables.into_iter().map(|(name, value)| (name, value::text(&value).into())).collect();
        self.hub.reload_for_test(variables).await
    }

    /// Returns the run as `runs show --json` prints it, plus an `outcome` like that of a call.
    async fn run_report(&self, id: &str) -> Result<Value> {
        self.run_until_idle().await?;
        let run = self.hub.store().run(id)?;
        let mut report = self.hub.store().run_report(&run)?;
        let outcome = if run.status == RunStatus::Done { "ok" } else { unfinished_error(&run).kind().as_str() };
        report["outcome"] = outcome.into();
        Ok(report)
    }

    /// Does what a server would do: resumes the runs that are due, and waits for background work such as
    /// notifications.
    async fn run_until_idle(&self) -> Result<()> {
        let drain = async {
            while !self.is_in_fake.load(Ordering::Relaxed) {
                let has_background_work = !self.hub.shutdown().work.is_empty();
                let due_run = self.hub.store().due_run()?;
                if has_background_work {
                    tokio::time::sleep(IDLE_POLL_INTERVAL).await;
                } else if let Some(id) = due_run {
                    self.hub.resume_run(&id, None).await?;
                } else {
                    break;
                }
            }
            Ok(())
        };
        match tokio::time::timeout(IDLE_TIMEOUT, drain).await {
            Ok(result) => result,
            Err(_) => Err(Error::failed("the hub's runs did not finish")),
        }
    }

    async fn advance_clock(&self, HumanDuration(duration): HumanDuration) -> Result<()> {
        self.set_clock(clock::from_now(duration)).await
    }

    /// Stops at each wake-up time on the way, so that a run's next wait starts when it would in real time.
    async fn set_clock(&self, time: Millis) -> Result<()> {
        while let Some(wake_time) = self.hub.store().next_wake()? {
            if wake_time <= clock::now() || wake_time >= time {
                break;
            }
            clock::freeze_at(Some(wake_time));
            self.run_until_idle().await?;
        }
        clock::freeze_at(Some(time));
        while self.hub.delete_old_state()? {}
        Ok(())
    }

    /// Only a tool that the hub has can be faked, so that a test cannot pass on a misspelt name.
    async fn register_fake_tool(&self, name: String) -> Result<()> {
        let snapshot = self.hub.snapshot();
        let catalog = snapshot.catalog();
        if catalog.may_be_connector_tool(&name) {
            self.fakes.connector_tools.lock().insert(name);
            return self.hub.reload_for_test(Variables::new()).await;
        }
        if catalog.definitions(&name).is_empty() {
            return Err(Error::failed(format!("there is no tool \"{name}\" to fake")).suggest(&name, catalog.names()));
        }
        Ok(())
    }

    /// Returns the real path, which must be inside the test's copy of the hub.
    fn resolve_path(&self, path: &Path) -> Result<PathBuf> {
        let snapshot = self.hub.snapshot();
        let layout = snapshot.layout();
        match layout.resolve(path) {
            Ok(resolved) if resolved.starts_with(&layout.root) => Ok(resolved),
            _ => Err(Error::denied(format!("{} is outside the test's copy of the hub", path.display()))),
        }
    }

    /// Returns null if the file cannot be read.
    fn read_file(&self, path: PathBuf) -> Result<Value> {
        let file = self.resolve_path(&path)?;
        Ok(std::fs::read(file).map_or(Value::Null, value::from_bytes))
    }

    async fn write_file(&self, path: PathBuf, Bytes(content): Bytes) -> Result<()> {
        let file = self.resolve_path(&path)?;
        let cannot_write = || format!("cannot write {}", path.display());
        if let Some(parent) = file.parent() {
            std::fs::create_dir_all(parent).context(cannot_write)?;
        }
        std::fs::write(&file, content).context(cannot_write)?;
        self.hub.reload_for_test(Variables::new()).await
    }
}

#[async_trait]
impl Elicitor for Fakes {
    async fn elicit(&self, Question { text, fields, .. }: Question) -> Result<Option<Map>> {
        let request = json!({ "text": text, "fields": fields.json() });
        value::decode(self.reply_or_refuse("person", None, request).await?)
    }
}
