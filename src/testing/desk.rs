//! What a test does with `desk`. `stdlib/types/testing.lua` describes each action.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use futures::future::{Either, select};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::{Mutex, mpsc};

use crate::clock::{self, Millis};
use crate::domain::{
    Caller, DefinitionKind, Dispatcher, Elicitor, FakeRequest, Fakes, Output, Principal, Question, Surface, Variables,
};
use crate::error::{Context, Error, Result};
use crate::flow::unfinished_error;
use crate::hub::{ChatRequest, Hub, Request, decide};
use crate::process::workers;
use crate::script::{Desk, Fake};
use crate::store::{Run, RunStatus};
use crate::value::{self, Bytes, HumanDuration, Map, Value, json};

const PATIENCE: Duration = Duration::from_secs(60);

pub struct Bench {
    hub: Hub,
    fakes: Arc<Fakes>,
    effects: Mutex<mpsc::UnboundedReceiver<FakeRequest>>,
    /// A fake is at work, so the call that it answers cannot come to rest.
    in_fake: AtomicBool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Who {
    caller: Option<String>,
    surface: Option<String>,
    agent: Option<String>,
    team: Option<String>,
    flow: Option<String>,
    dry_run: bool,
}

impl Desk for Bench {
    fn act(&self, action: &str, args: Value, fake: Fake) -> Result<Value> {
        let args = Arguments(args);
        let mut work = std::pin::pin!(async {
            let result = self.perform(action, &args).await;
            self.come_to_rest().await.and(result)
        });
        let (name, in_fake) =
            (if action == "offer" { "fake.tool" } else { action }, self.in_fake.load(Ordering::Relaxed));
        loop {
            let effect = std::pin::pin!(async { self.effects.lock().await.recv().await });
            match workers::wait(select(&mut work, effect)) {
                Either::Left((result, _)) => return result.map_err(|error| error.about(format_args!("desk.{name}"))),
                Either::Right((Some(effect), _)) => {
                    self.in_fake.store(true, Ordering::Relaxed);
                    _ = effect.reply.send(fake(effect.kind, &effect.request));
                    self.in_fake.store(in_fake, Ordering::Relaxed);
                }
                Either::Right((None, _)) => return Err(Error::failed("the hub is closed")),
            }
        }
    }
}

struct Arguments(Value);

impl Arguments {
    fn get<T: DeserializeOwned>(&self, index: usize) -> Result<T> {
        value::decode(self.0[index].clone()).map_err(|error| error.about(format_args!("argument {}", index + 1)))
    }

    /// An id, or the result that has it in `field`.
    fn id(&self, field: &str) -> Result<&str> {
        let given = &self.0[0];
        given.as_str().or(given[field].as_str()).ok_or_else(|| Error::failed(format!("there is no {field} in {given}")))
    }

    /// A name alone is the caller's.
    fn who(&self, index: usize) -> Result<Who> {
        match self.0[index].as_str() {
            Some(name) => Ok(Who { caller: Some(name.into()), ..Who::default() }),
            None => self.get::<Option<Who>>(index).map(Option::unwrap_or_default),
        }
    }
}

impl Bench {
    pub fn new(hub: Hub, fakes: Arc<Fakes>, effects: mpsc::UnboundedReceiver<FakeRequest>) -> Self {
        Self { hub, fakes, effects: effects.into(), in_fake: AtomicBool::new(false) }
    }

    async fn perform(&self, action: &str, args: &Arguments) -> Result<Value> {
        let (hub, owner) = (&self.hub, Caller::local());
        let nothing = |result: Result<()>| result.map(|()| Value::Null);
        match action {
            "call" => {
                let tool: String = args.get(0)?;
                Ok(Output::report(hub.request(self.request(&tool, args)?).await.as_ref().cloned()))
            }
            "flow" => {
                match hub.run_flow(self.request(&DefinitionKind::Flow.qualify(&args.get::<String>(0)?), args)?).await {
                    Ok(run) => self.report(&run.id).await,
                    Err(refusal) => Ok(Output::report(Err(&refusal))),
                }
            }
            "ask" => self.ask(args.get(0)?, &self.caller(args.who(1)?)).await,
            "run" => self.report(args.id("id")?).await,
            "tools" => Ok(hub.snapshot().list(&self.caller(args.who(0)?)).into_iter().map(|tool| tool.name).collect()),
            "approve" | "reject" => self.decide(args.id("approval")?, action == "approve", args.who(1)?).await,
            "grant" => Ok(hub.store().grant(&owner, &args.get::<String>(0)?, &args.get::<String>(1)?)?.into()),
            "revoke" => Ok(hub.store().revoke(&owner, &args.get::<String>(0)?, &args.get::<String>(1)?)?.into()),
            "env" => {
                let variables = args.get::<Map>(0)?.into_iter().map(|(name, value)| (name, value::text(&value).into()));
                nothing(hub.reload_for_test(variables.collect()).await)
            }
            "offer" => nothing(self.offer(args.get(0)?).await),
            "read" => Ok(std::fs::read(self.file(args.get(0)?)?).ok().map(value::from_bytes).into()),
            "write" => nothing(self.write(args.get(0)?, args.get(1)?).await),
            "now" => Ok(json!(clock::now() as f64 / 1000.0)),
            "set" => nothing(self.go_to(time(&args.0[0])?).await),
            "advance" => nothing(self.go_to(clock::from_now(args.get::<HumanDuration>(0)?.0)).await),
            _ => Err(Error::failed("there is no such action")),
        }
    }

    fn caller(&self, Who { caller, surface, agent, team, flow, .. }: Who) -> Caller {
        let principal = caller.map_or(Principal::Local, Principal::from);
        let caller = Caller::on_surface(principal, surface.map_or(Surface::Cli, Surface::from));
        let cwd = caller.is_at_shell().then(|| self.hub.snapshot().layout().root.clone());
        Caller { agent, team, flow, cwd, ..caller }
    }

    fn request<'a>(&self, tool: &'a str, args: &Arguments) -> Result<Request<'a>> {
        let (who, given) = (args.who(2)?, args.get::<Option<Map>>(1)?.unwrap_or_default());
        Ok(Request {
            dry_run: who.dry_run,
            kind: DefinitionKind::of(tool).listed_as(),
            elicitor: Some(self.fakes.clone()),
            ..Request::new(self.caller(who), tool, given.into())
        })
    }

    async fn ask(&self, prompt: String, caller: &Caller) -> Result<Value> {
        let answer = self
            .hub
            .chat(caller, ChatRequest { prompt, elicitor: Some(self.fakes.clone()), ..ChatRequest::default() })
            .await;
        let mut report = Output::report(answer.as_ref().map(|answer| Value::from(&*answer.text).into()));
        if let Ok(answer) = answer {
            (report["text"], report["calls"]) = (answer.text.into(), json!(answer.calls));
        }
        Ok(report)
    }

    async fn decide(&self, id: &str, approved: bool, who: Who) -> Result<Value> {
        let decider = self.caller(who);
        let approval = decide(self.hub.store(), id, &self.hub.snapshot().permissions(&decider), approved, None)?;
        match approval.run {
            Some(run) => self.report(&run).await,
            None => Ok(Output::report(Ok(Output::default()))),
        }
    }

    /// A run as `runs show --json` gives it, with an `outcome` as a call has.
    async fn report(&self, id: &str) -> Result<Value> {
        self.come_to_rest().await?;
        let run: Run = self.hub.store().run(id)?;
        let mut report = self.hub.store().run_report(&run)?;
        report["outcome"] =
            if run.status == RunStatus::Done { "ok" } else { unfinished_error(&run).kind().as_str() }.into();
        Ok(report)
    }

    /// Does what a server would: carries on the runs that are due, and lets notices go out.
    async fn come_to_rest(&self) -> Result<()> {
        let settle = async {
            while !self.in_fake.load(Ordering::Relaxed) {
                match (self.hub.shutdown().work.is_empty(), self.hub.store().due_runs(1)?.first()) {
                    (false, _) => tokio::time::sleep(Duration::from_millis(1)).await,
                    (true, Some(due)) => _ = self.hub.resume_run(&due.id, None).await?,
                    (true, None) => break,
                }
            }
            Ok(())
        };
        tokio::time::timeout(PATIENCE, settle)
            .await
            .unwrap_or_else(|_| Err(Error::failed("the hub's work does not end")))
    }

    /// Stops at the end of each wait on the way, so that the next one begins when it would.
    async fn go_to(&self, time: Millis) -> Result<()> {
        while let Some(wake) = self.hub.store().next_wake()?.filter(|wake| (clock::now() + 1..time).contains(wake)) {
            clock::freeze_at(Some(wake));
            self.come_to_rest().await?;
        }
        clock::freeze_at(Some(time));
        Ok(())
    }

    /// Only a tool that the hub has can be faked, so that a test cannot pass on a misspelt name.
    async fn offer(&self, name: String) -> Result<()> {
        let snapshot = self.hub.snapshot();
        if snapshot.catalog().may_be_connector_tool(&name) {
            self.fakes.connector_tools.lock().insert(name);
            self.hub.reload_for_test(Variables::new()).await
        } else if snapshot.catalog().definitions(&name).is_empty() {
            Err(Error::failed(format!("there is no tool \"{name}\" to fake"))
                .suggest(&name, snapshot.catalog().names()))
        } else {
            Ok(())
        }
    }

    fn file(&self, path: PathBuf) -> Result<PathBuf> {
        let snapshot = self.hub.snapshot();
        let real = snapshot.layout().resolve(&path).ok().filter(|real| real.starts_with(&snapshot.layout().root));
        real.ok_or_else(|| Error::denied(format!("{} is outside the test's copy of the hub", path.display())))
    }

    async fn write(&self, path: PathBuf, Bytes(content): Bytes) -> Result<()> {
        let file = self.file(path.clone())?;
        let written =
            file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&file, content));
        written.context(|| format!("cannot write {}", path.display()))?;
        self.hub.reload_for_test(Variables::new()).await
    }
}

/// Seconds since 1970, or an ISO 8601 time that is in UTC unless it says otherwise.
fn time(given: &Value) -> Result<Millis> {
    let parsed = || clock::parse(given.as_str()?, jiff::tz::TimeZone::UTC);
    let time = given.as_f64().map(|seconds| (seconds * 1000.0) as Millis).or_else(parsed);
    time.filter(|time| jiff::Timestamp::from_millisecond(*time).is_ok())
        .ok_or_else(|| Error::failed(format!("{given} is not a time such as \"2030-01-31T09:00:00Z\"")))
}

#[async_trait]
impl Elicitor for Fakes {
    async fn elicit(&self, Question { text, fields, .. }: Question) -> Result<Option<Map>> {
        value::decode(self.must_reply("person", None, json!({ "text": text, "fields": fields.json() })).await?)
    }
}
