//! `ctx.exec`: runs a program that `uses.exec` lists, with no shell and no sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use serde::Deserialize;

use super::{Ctx, Table, fakes};
use crate::domain::{Call, Effect, Fakes, Impact, Uses};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::process::child::{self, ProcessOutput, ProcessTree};
use crate::value::{self, Bytes, HumanDuration, List, Map, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct ExecOptions {
    stdin: Bytes,
    cwd: Option<PathBuf>,
    env: Map,
    timeout: Option<HumanDuration>,
    check: Option<bool>,
    read_only: bool,
}

pub fn register(table: &mut Table) {
    table.class(
        "ExecOptions",
        &[
            ("stdin?: string", "The program's input."),
            ("cwd?: string", "Where it runs. The default is the hub's folder."),
            ("env?: table", "Environment variables to add to the inherited ones."),
            ("timeout?: Duration", "Ends the program, and all that it started, sooner than the call's deadline."),
            ("check?: boolean", "With false, a status other than 0 is a result and not an error."),
            ("read_only?: boolean", "Says that the program changes nothing, so it also runs in a dry run."),
        ],
    );
    table.class(
        "ExecResult",
        &[
            ("code: integer", "The exit status, or 128 plus the signal that ended it."),
            ("stdout: string", "The raw bytes, truncated with a marker at the hub's `limits.result`."),
            ("stderr: string", "Likewise."),
        ],
    );
    table.effect(
        "ctx.exec(command: string[], options?: ExecOptions): ExecResult",
        "Runs a program in `uses.exec`, with no shell and with the rights of the hub's owner.",
        prepare_exec,
    );
}

fn prepare_exec(
    Ctx { call, .. }: Ctx,
    (List(argv), options): (List<Value>, Option<ExecOptions>),
) -> Result<ExecEffect> {
    if !argv.iter().all(|word| word.is_string() || word.is_number()) {
        return Err(Error::failed("ctx.exec: each item of the command must be a string or a number"));
    }
    let argv: Vec<_> = argv.iter().map(|word| value::text(word).into_owned()).collect();
    let program = argv.first().ok_or_else(|| Error::failed("ctx.exec: the command is empty"))?;
    if !call.uses.exec.contains(program) {
        let mut refusal = Uses::refusal(&call.file, "exec", program, format_args!("the program `{program}`"));
        if program.contains(' ') {
            refusal = refusal.hint("there is no shell: pass the program and each argument as separate items");
        }
        return Err(refusal);
    }
    Ok(ExecEffect { call, argv, options: options.unwrap_or_default() })
}

struct ExecEffect {
    call: Arc<Call>,
    /// The program, then its arguments.
    argv: Vec<String>,
    options: ExecOptions,
}

impl Effect for ExecEffect {
    type Output = Value;

    fn impact(&self) -> Impact {
        Impact::change_unless(self.options.read_only, || format!("run `{}`", self.command_line()))
    }

    fn dry_run(self) -> Result<Value> {
        Ok(ProcessOutput::default().into_value())
    }

    async fn fake(self, fakes: &Fakes) -> Result<Value> {
        let output = fakes::exec(fakes, &self.argv, &self.options.stdin.0).await?;
        self.check_status(output)
    }

    async fn run(self) -> Result<Value> {
        let timeout = self.options.timeout.unwrap_or(HumanDuration(HumanDuration::MAX));
        let Ok(result) = tokio::time::timeout(timeout.0, self.spawn_and_wait()).await else {
            return Err(Error::new(ErrorKind::Timeout, format!("`{}` timed out after {timeout}", self.command_line())));
        };
        self.check_status(result?)
    }
}

impl ExecEffect {
    /// Returns the command, masked and truncated, for use in messages.
    fn command_line(&self) -> String {
        value::truncate(&self.call.context.mask.text(&self.argv.join(" ")), 200).into_owned()
    }

    async fn spawn_and_wait(&self) -> Result<ProcessOutput> {
        let hub = &self.call.context.hub;
        let root = &hub.layout().root;
        let program = &self.argv[0];
        let folder = root.join(self.options.cwd.clone().unwrap_or_default());

        let executable = if program.contains('/') { root.join(program) } else { program.into() };
        let mut command = child::command(executable);
        command.args(&self.argv[1..]).current_dir(&folder);
        for (name, value) in self.options.env.iter().filter(|(_, value)| !value.is_null()) {
            command.env(name, &*value::text(value));
        }
        let child = command.spawn().context(|| format!("cannot start `{program}` in {}", folder.display()))?;
        let result = ProcessTree::new(child).communicate(&self.options.stdin.0, hub.limits().result.0).await;
        result.context(|| format!("cannot read the output of `{program}`"))
    }

    fn check_status(&self, output: ProcessOutput) -> Result<Value> {
        if output.code == 0 || self.options.check == Some(false) {
            return Ok(output.into_value());
        }
        let tail = output.output_tail(&self.call.context.mask);
        Err(Error::failed(format!("`{}` failed with status {}{tail}", self.command_line(), output.code)))
    }
}
