//! `ctx.shell`: runs a line of bash in the sandbox.

use std::sync::Arc;

use super::sandbox::SandboxedCommand;
use super::{Ctx, Table, fakes};
use crate::domain::{Call, Effect, Fakes, Impact, Uses};
use crate::error::Result;
use crate::process::child::{self, ProcessOutput};
use crate::value::{self, Value};

pub fn register(table: &mut Table) {
    table.effect(
        "ctx.shell(line: string): ExecResult",
        "Runs a line of bash in the sandbox, with no network, in the first folder that it may write. \
         It needs `uses.shell`.",
        prepare_shell,
    );
}

fn prepare_shell(Ctx { call, .. }: Ctx, (line,): (String,)) -> Result<ShellEffect> {
    Uses::require(call.uses.shell, &call.file, "shell", "a shell")?;
    Ok(ShellEffect { call, line })
}

struct ShellEffect {
    call: Arc<Call>,
    line: String,
}

impl Effect for ShellEffect {
    type Output = Value;

    fn impact(&self) -> Impact {
        let masked = self.call.context.mask.text(&self.line);
        Impact::Change(format!("run `{}`", value::truncate(&masked, 200)))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(ProcessOutput::default().into_text_value())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let output = fakes::exec(fakes, &["bash", "-c", &self.line], &[]).await?;
        Ok(output.into_text_value())
    }

    async fn run(self) -> Result<Value> {
        let hub = &self.call.context.hub;
        let mut command = child::command("bash");
        command.arg("-c").arg(&self.line);
        let first_writable = self.call.uses.writable(hub.settings()).next();
        let sandboxed = SandboxedCommand {
            command,
            working_folder: first_writable.map(|folder| hub.layout().root.join(folder)),
            tool_folder: None,
            stdin: "",
            max_output_bytes: hub.limits().result.0 / 4,
        };
        let output = sandboxed.run(&self.call).await?;
        Ok(output.into_text_value())
    }
}
