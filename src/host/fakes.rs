//! Under `hubrun test`, passes a command to the test's fakes, and converts their reply.

use serde::Deserialize;

use crate::domain::Fakes;
use crate::error::Result;
use crate::process::child::ProcessOutput;
use crate::value::{self, Bytes, json};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ExecReply {
    code: i32,
    stdout: Bytes,
    stderr: Bytes,
}

pub async fn exec(fakes: &Fakes, argv: &[impl AsRef<str>], stdin: &[u8]) -> Result<ProcessOutput> {
    let argv: Vec<_> = argv.iter().map(AsRef::as_ref).collect();
    let line = argv.join(" ");
    let request = json!({ "command": argv, "line": line, "stdin": value::from_bytes(stdin.into()) });
    let reply = fakes.reply_or_refuse("exec", Some(&line), request).await?;
    let ExecReply { code, stdout, stderr } = Fakes::decode_reply(reply, "stdout")?;
    Ok(ProcessOutput { code, stdout: stdout.0, stderr: stderr.0 })
}
