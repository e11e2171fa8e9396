//! Programs in the sandbox: an external tool, which gets its arguments as JSON on stdin, and `ctx.shell`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use super::{Ctx, Table, fakes};
use crate::domain::{Call, Effect, Fakes, Handler, HandlerEffect, Impact, Output, Uses};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, ProcessOutput, ProcessTree};
use crate::process::sandbox::SandboxAccess;
use crate::process::{blocking, confine};
use crate::value::{self, Value};

/// Room for the mark that ends output which was cut.
const MARK_BYTES: usize = 100;

pub fn register(table: &mut Table) {
    table.effect(
        "ctx.shell(line: string): ExecResult",
        "Runs a line of bash in the sandbox, with no network, in the first folder that it may write. It needs `uses.shell`.",
        shell,
    );
}

fn shell(Ctx { call, .. }: Ctx, (line,): (String,)) -> Result<ShellLine> {
    Uses::require(call.uses.shell, &call.file, "shell", "a shell")?;
    Ok(ShellLine { call, line })
}

struct ShellLine {
    call: Arc<Call>,
    line: String,
}

impl Effect for ShellLine {
    type Output = Value;

    fn impact(&self) -> Impact {
        let masked = self.call.context.mask.text(&self.line);
        Impact::Change(format!("run `{}`", value::truncate(&masked, 200)))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(ProcessOutput::default().into_text_value())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let finished = fakes::exec(fakes, &["bash", "-c", &self.line], &[]).await?;
        Ok(finished.into_text_value())
    }

    async fn run(self) -> Result<Value> {
        let hub = &self.call.context.hub;
        let mut command = child::command("bash");
        command.arg("-c").arg(&self.line);
        let folder = self.call.uses.writable(hub.settings()).next().map(|folder| hub.layout().root.join(folder));
        let finished = run(&self.call, command, folder, None, "", hub.limits().result.0 / 4).await?;
        Ok(finished.into_text_value())
    }
}

pub struct External {
    /// A line for `sh`. Arguments never become part of it.
    pub command: String,
    pub folder: PathBuf,
}

#[async_trait]
impl Handler for External {
    fn effect(&self, call: &Call) -> HandlerEffect {
        let is_read_only = call.context.hub.settings().sandbox && !call.uses.network && call.uses.write.is_empty();
        HandlerEffect::External(Impact::change_unless(is_read_only, || format!("run \"{}\"", call.tool)))
    }

    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let hub = &call.context.hub;
        let (folder, mut command) =
            (hub.layout().resolve(&self.folder).context(|| "cannot find the tool's folder")?, child::command("sh"));
        // With no IFS, `$TOOL_DIR/run.py` stays one word when the path has a space.
        command.arg("-c").arg(format!("IFS=; {}", self.command)).env("TOOL_DIR", &folder);
        let (input, limit) = (format!("{args}\n"), hub.limits().result.0.saturating_sub(MARK_BYTES));
        let finished = run(&call, command, Some(folder.clone()), Some(&folder), &input, limit).await?;
        if finished.code != 0 {
            return Err(Error::failed(format!(
                "the program failed with status {}{}",
                finished.code,
                finished.output_tail(&call.context.mask)
            )));
        }
        let said = String::from_utf8_lossy(&finished.stdout);
        Ok(Value::from(said.strip_suffix('\n').unwrap_or(&said)).into())
    }
}

/// `own` is a folder that it may read whatever its `uses` says.
async fn run(
    call: &Call,
    mut command: Command,
    start_in: Option<PathBuf>,
    own: Option<&Path>,
    input: &str,
    limit: usize,
) -> Result<ProcessOutput> {
    let scratch = tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
    let started = blocking(|| {
        enclose(call, &mut command, own.unwrap_or(scratch.path()), scratch.path())?;
        command
            .current_dir(start_in.as_deref().unwrap_or(scratch.path()))
            .spawn()
            .context(|| "cannot start the program")
    })?;
    tokio::select! {
        finished = ProcessTree::new(started).finish(input.as_bytes(), limit) => finished.context(|| "lost track of the program"),
        reason = call.stopped() => Err(reason),
    }
}

fn enclose(call: &Call, command: &mut Command, own: &Path, scratch: &Path) -> Result<()> {
    let (hub, uses) = (&call.context.hub, &call.uses);
    let (layout, settings) = (hub.layout(), hub.settings());
    command.env("HUBRUN_HUB", &layout.root).env("TMPDIR", scratch);
    command.envs(
        uses.env
            .iter()
            .chain(&uses.secrets)
            .filter_map(|name| Some((name, hub.environment().get(name, call.restricted)?))),
    );
    let granted = settings.sandbox.then(|| layout.sandbox_paths(uses, settings)).transpose()?;
    uses.writable(settings).for_each(|folder| _ = std::fs::create_dir_all(layout.root.join(folder)));
    let Some((read, write)) = granted else { return Ok(()) };
    let mut reach = SandboxAccess { network: uses.network, ..SandboxAccess::basic(layout, own, scratch) };
    reach.read.extend(read);
    reach.write.extend(write);
    confine::confine(command, &reach)
}
