//! `ctx.exec`.

use std::borrow::Cow;
use std::path::PathBuf;

use serde::Deserialize;

use super::{Ctx, Table, faked};
use crate::domain::{Call, Uses};
use crate::error::{Context, Error, ErrorKind, Result};
use crate::process::child::{self, Finished, Tree};
use crate::value::{self, Bytes, List, Map, Span, Value};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Options {
    stdin: Bytes,
    cwd: Option<PathBuf>,
    env: Map,
    timeout: Option<Span>,
    check: Option<bool>,
    read_only: bool,
}

pub fn register(table: &mut Table) {
    table.class(
        "ExecOptions",
        &[
            ("stdin?: string", "The program's input."),
            ("cwd?: string", "Where it runs. The default is the hub's folder."),
            ("env?: table", "Variables to add to the everyday ones."),
            ("timeout?: Duration", "Ends the program, and all that it started, sooner than the call's deadline."),
            ("check?: boolean", "With false, a status other than 0 is a result and not an error."),
            ("read_only?: boolean", "Says that the program changes nothing, so it also runs in a dry run."),
        ],
    );
    table.class(
        "ExecResult",
        &[
            ("code: integer", "The exit status, or 128 plus the signal that ended it."),
            ("stdout: string", "The bytes as they came, cut and marked past the hub's `limits.result`."),
            ("stderr: string", "Likewise."),
        ],
    );
    table.effect(
        "ctx.exec(command: string[], options?: ExecOptions): ExecResult",
        "Runs a program in `uses.exec`, with no shell and with the rights of the hub's owner.",
        exec,
    );
}

async fn exec(ctx: Ctx, (List(words), options): (List<Value>, Option<Options>)) -> Result<Value> {
    let (call, options) = (&ctx.call, options.unwrap_or_default());
    if !words.iter().all(|word| word.is_string() || word.is_number()) {
        return Err(Error::failed("ctx.exec: each word of the command is a string or a number"));
    }
    let words: Vec<_> = words.iter().map(value::text).collect();
    let (program, arguments) = words.split_first().ok_or_else(|| Error::failed("ctx.exec: the command is empty"))?;
    if !call.uses.exec.iter().any(|listed| listed == program) {
        let apart =
            program.contains(' ').then(|| "there is no shell: give the program and each argument apart".to_owned());
        return Err(
            Uses::refusal(&call.file, "exec", program, format_args!("the program `{program}`")).with_hints(apart)
        );
    }
    let shown = || value::cut(&call.task.mask.text(&words.join(" ")), 200).into_owned();
    if !options.read_only && !call.may_change(|| format!("run `{}`", shown())).await? {
        return Ok(Finished::default().into_value());
    }

    let (timeout, check) = (options.timeout.unwrap_or(Span(Span::LONGEST)), options.check);
    let finished = match call.task.hub.fakes() {
        Some(fakes) => faked::exec(fakes, &words, &options.stdin.0).await?,
        None => tokio::time::timeout(timeout.0, run(call, program, arguments, options))
            .await
            .map_err(|_| Error::new(ErrorKind::Timeout, format!("`{}` timed out after {timeout}", shown())))??,
    };
    if finished.code != 0 && check != Some(false) {
        return Err(Error::failed(format!(
            "`{}` failed with status {}{}",
            shown(),
            finished.code,
            finished.last_words(&call.task.mask)
        )));
    }
    Ok(finished.into_value())
}

async fn run(call: &Call, program: &str, arguments: &[Cow<'_, str>], options: Options) -> Result<Finished> {
    let root = &call.task.hub.layout().root;
    let folder = root.join(options.cwd.unwrap_or_default());
    let mut command = child::command(if program.contains('/') { root.join(program) } else { program.into() });
    let set = options.env.iter().filter(|(_, value)| !value.is_null());
    command.args(arguments.iter().map(|word| &**word)).current_dir(&folder);
    command.envs(set.map(|(name, value)| (name, value::text(value).into_owned())));
    let running = Tree::new(command.spawn().context(|| format!("cannot start `{program}` in {}", folder.display()))?);
    running
        .finish(&options.stdin.0, call.task.hub.limits().result.0)
        .await
        .context(|| format!("lost track of `{program}`"))
}
