//! An external tool: a program that gets its arguments as JSON on stdin, and runs in the sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::process::Command;

use crate::domain::{Call, Handler, Output};
use crate::error::{Context, Error, Result};
use crate::process::child::{self, Tree};
use crate::process::sandbox::Reach;
use crate::process::{blocking, confine};
use crate::value::Value;

/// Room for the mark that ends output which was cut.
const MARK_BYTES: usize = 100;

pub struct External {
    /// A line for `sh`. Arguments never become part of it.
    pub command: String,
    pub folder: PathBuf,
}

#[async_trait]
impl Handler for External {
    async fn run(&self, call: Arc<Call>, args: Value) -> Result<Output> {
        let (hub, uses) = (&call.task.hub, &call.uses);
        let can_change = uses.network || !uses.write.is_empty() || !hub.settings().sandbox;
        if can_change && !call.may_change(|| format!("run \"{}\"", call.tool)).await? {
            return Ok(Output::default());
        }
        let scratch =
            tempfile::Builder::new().prefix("hubrun-").tempdir().context(|| "cannot make a temporary folder")?;
        let started =
            blocking(|| self.command(&call, scratch.path())?.spawn().context(|| "cannot start the tool's program"))?;
        let input = format!("{args}\n");
        let finished = tokio::select! {
            finished = Tree::new(started).finish(input.as_bytes(), hub.limits().result.0.saturating_sub(MARK_BYTES)) => finished,
            reason = call.stopped() => return Err(reason),
        };
        let finished = finished.context(|| "lost track of the tool's program")?;
        if finished.code != 0 {
            return Err(Error::failed(format!(
                "the program failed with status {}{}",
                finished.code,
                finished.last_words(&call.task.mask)
            )));
        }
        Ok(Value::from(finished.stdout.strip_suffix('\n').unwrap_or(&finished.stdout)).into())
    }
}

impl External {
    fn command(&self, call: &Call, scratch: &std::path::Path) -> Result<Command> {
        let (hub, uses) = (&call.task.hub, &call.uses);
        let (layout, mut command) = (hub.layout(), child::command("sh"));
        let folder = layout.resolve(&self.folder).context(|| "cannot find the tool's folder")?;
        // With no IFS, `$TOOL_DIR/run.py` stays one word when the path has a space.
        command.arg("-c").arg(format!("IFS=; {}", self.command)).current_dir(&folder);
        command.env("TOOL_DIR", &folder).env("HUBRUN_HUB", &layout.root).env("TMPDIR", scratch);
        command.envs(
            uses.env
                .iter()
                .chain(&uses.secrets)
                .filter_map(|name| Some((name, hub.environment().get(name, call.restricted)?))),
        );
        if hub.settings().sandbox {
            let mut reach = Reach { network: uses.network, ..Reach::basic(layout, &folder, scratch) };
            let (read, write) = layout.grantable(uses)?;
            write.iter().for_each(|folder| _ = std::fs::create_dir_all(folder));
            reach.read.extend(read);
            reach.write.extend(write);
            confine::confine(&mut command, &reach)?;
        }
        Ok(command)
    }
}
