//! The parts of `ctx` that concern the call itself: who makes it, its variables, and the calls that it makes.

use super::{Ctx, HostFunctionBody, Table};
use crate::clock;
use crate::domain::{Effect, Event, Impact, LocalEffect, Uses};
use crate::error::{Error, Result};
use crate::schema::{Schema, types};
use crate::secrets::Secrets;
use crate::store::AuditRow;
use crate::value::{self, HumanDuration, Map, Value, json};

pub fn register(table: &mut Table) {
    register_properties(table);
    register_nested_calls(table);
    register_authorization(table);
    register_client_messages(table);
    register_clock(table);
}

fn register_properties(table: &mut Table) {
    table.class(
        "Caller",
        &[
            ("name: string", "The principal's name. Nested calls and runs keep the name of whoever started them."),
            ("surface: string", "`cli`, `mcp`, `api`, `web`, `workflow`, or a token's own label."),
            ("agent?: string", "The agent that the call is made as."),
            ("team?: string", "The team that the call is made in."),
            ("flow?: string", "The flow that the call is made in."),
            ("cwd?: string", "The folder that the command was started in. A remote caller has none."),
            ("client?: string", "The OAuth client that calls in their name. It chooses its own name."),
        ],
    );
    table.add(
        "ctx.caller: Caller",
        "Who makes this call.",
        HostFunctionBody::Property(|ctx| json!(ctx.call.context.caller)),
    );
    table.add(
        "ctx.key: string",
        "The same for every attempt of one step or approved call, so it serves as an idempotency key.",
        HostFunctionBody::Property(|ctx| ctx.call.key().into()),
    );
    table.add(
        "ctx.dry_run: boolean",
        "True under `--dry-run`, where changes are shown but not made.",
        HostFunctionBody::Property(|ctx| ctx.call.context.dry_run.into()),
    );
    table.add(
        "ctx.env: table<string, string>",
        "The variables in `uses.env`. One that is not set is null.",
        HostFunctionBody::Lookup(|ctx, name| read_variable(ctx, "env", &ctx.call.uses.env, name)),
    );
    table.add(
        "ctx.secrets: table<string, string>",
        "The variables in `uses.secrets`. Their values are masked wherever they are shown or stored.",
        HostFunctionBody::Lookup(|ctx, name| read_variable(ctx, "secrets", &ctx.call.uses.secrets, name)),
    );
    table.read_only(
        "ctx.secret(value: any): any",
        "Gives `value` back, and makes it, or every string in it, a secret from now on: in this call or run, \
         and wherever they are stored.",
        mark_secret,
    );
    table.read_only("ctx.uuid(): string", "A random UUID, version 4.", |_, []: [(); 0]| async {
        Ok(uuid::Uuid::new_v4().to_string().into())
    });
}

fn register_nested_calls(table: &mut Table) {
    table.nested(
        "ctx.invoke(name: string, args?: table): any",
        "Calls a tool in `uses.tools` and gives its value. Lua also has `ctx.tools.NAME(args)`.",
        invoke,
    );
    table.nested(
        "base(args?: table): any",
        "An override's third parameter. Calls what it wraps. In Rhai: `base.call(args)`.",
        call_base,
    );
}

fn register_authorization(table: &mut Table) {
    table.read_only(
        "ctx.can(permission: string): boolean",
        "Whether the caller has a permission, and it applies on the caller's surface.",
        |ctx, (permission,): (String,)| async move { Ok(ctx.permissions().has(&permission).into()) },
    );
    table.read_only(
        "ctx.run_status(id: string): table",
        "A run with its steps, if it is the caller's own or the caller has `admin`.",
        |ctx, (id,): (String,)| async move { ctx.services.store.run_report_for(&ctx.permissions(), &id) },
    );
    table.read_only(
        "ctx.deny(reason?: string)",
        "Ends the call as refused.",
        |_, (reason,): (Option<String>,)| async {
            Err(Error::denied(reason.unwrap_or_else(|| "the tool refused this call".into())))
        },
    );
}

fn register_client_messages(table: &mut Table) {
    table.read_only("ctx.log(message: any, details?: any)", "Writes a line to the log.", log);
    table.read_only(
        "ctx.progress(done: number, total?: number, text?: string)",
        "Reports the call's progress to the terminal or the MCP client.",
        report_progress,
    );
    table.read_only(
        "ctx.elicit(text: string, fields?: table, name?: string): table?",
        "Asks the person at the terminal or the MCP client. `fields` are types or a JSON Schema. \
         Gives null if they decline.",
        elicit,
    );
    table.effect(
        "ctx.resource_changed(uri: string)",
        "Tells the MCP clients that subscribed to a resource, in every process.",
        resource_changed,
    );
}

fn register_clock(table: &mut Table) {
    table.read_only(
        "ctx.sleep(duration: Duration)",
        "Waits, within the call's deadline.",
        |_, (duration,): (HumanDuration,)| async move {
            clock::sleep(duration.0).await;
            Ok(Value::Null)
        },
    );
    table.read_only("ctx.now(): number", "Seconds since 1970, to the millisecond.", |_, []: [(); 0]| async {
        Ok(json!(clock::now() as f64 / 1000.0))
    });
}

async fn mark_secret(ctx: Ctx, (value,): (Value,)) -> Result<Value> {
    /// Every later result is searched for each of them.
    const MAX_SECRETS: usize = 1000;
    const MAX_SECRET_BYTES: usize = 1 << 20;
    // In a table such as a token's, a number like `expires_in` would be masked in every other number.
    let leaves = value::leaves(&value).into_iter().filter(|leaf| value.is_number() || leaf.is_string());
    let secrets: Vec<_> = leaves.map(value::text).collect();
    if !secrets.is_empty() && secrets.iter().all(|secret| secret.trim().len() < Secrets::MIN_LENGTH) {
        return Err(Error::failed(format!("a secret of under {} characters cannot be masked", Secrets::MIN_LENGTH)));
    }
    let outermost = ctx.call.self_and_ancestors().last().unwrap_or(&ctx.call);
    let mut marked = outermost.marked_secrets.lock();
    for secret in secrets {
        if marked.iter().any(|known| *known == secret) {
            continue;
        }
        if marked.len() == MAX_SECRETS
            || marked.iter().map(String::len).sum::<usize>() + secret.len() > MAX_SECRET_BYTES
        {
            return Err(Error::failed(format!("one call or step can have {MAX_SECRETS} secrets, of 1 MB in all")));
        }
        ctx.call.context.mask.add_runtime_secret(&secret);
        marked.push(secret.into_owned());
    }
    Ok(value)
}

async fn invoke(ctx: Ctx, (name, args): (String, Option<Map>)) -> Result<Value> {
    let call = &ctx.call;
    let args = args.unwrap_or_default().into();
    let output = if ctx.is_from_model {
        // A model's code gets masked results, because it could re-encode a secret in a form that no mask recognizes.
        call.call_for_model(&name, args, &Value::Null).await?
    } else {
        call.context.hub.call(call, &name, args).await?
    };
    Ok(output.value)
}

async fn call_base(ctx: Ctx, (args,): (Option<Map>,)) -> Result<Value> {
    let output = ctx.call.context.hub.call_base(&ctx.call, args.unwrap_or_default().into()).await?;
    Ok(output.value)
}

async fn log(ctx: Ctx, (message, details): (Value, Option<Value>)) -> Result<Value> {
    let details = details.map(|details| format!(" {}", value::text(&details))).unwrap_or_default();
    ctx.call.log(&format!("{}{details}", value::text(&message)));
    Ok(Value::Null)
}

async fn report_progress(ctx: Ctx, (done, total, text): (f64, Option<f64>, Option<String>)) -> Result<Value> {
    let context = &ctx.call.context;
    let masked = text.as_deref().map(|text| context.mask.text(text));
    context.emit(Event::Progress { done, total, text: masked.as_deref() });
    Ok(Value::Null)
}

/// Records the change in the audit log, which is how other processes learn of it.
fn resource_changed(ctx: Ctx, (uri,): (String,)) -> Result<impl Effect<Output = Value>> {
    let work = async move {
        let context = &ctx.call.context;
        let details = json!({ "uri": context.mask.text(&uri) });
        let mut row = AuditRow::action(&context.caller, AuditRow::RESOURCE_CHANGED, details);
        row.parent = Some(ctx.call.id.clone());
        ctx.services.store.record(&row)?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact: Impact::Notification, dry_run_result: Value::Null, work })
}

async fn elicit(ctx: Ctx, (text, fields, name): (String, Option<Value>, Option<String>)) -> Result<Value> {
    let fields = fields.unwrap_or(json!({}));
    let schema = if fields["type"] == "object" {
        Schema::from_json_schema(fields)?
    } else {
        Schema::new(types::schema(&fields)?)
    };
    if schema.has_secrets() {
        return Err(Error::failed("a secret cannot be asked for, because clients show and store what is typed"));
    }
    let name = name.unwrap_or_else(|| "answer".into());
    Ok(ctx.call.context.elicit(name, &text, schema).await?.into())
}

/// Reads an environment variable. It must be in `allowed`, which is the list that `uses_field` names.
fn read_variable(ctx: &Ctx, uses_field: &str, allowed: &[String], name: &str) -> Result<Value> {
    if !allowed.iter().any(|entry| entry == name) {
        let refusal = Uses::refusal(&ctx.call.file, uses_field, name, format_args!("the variable {name}"));
        return Err(refusal.suggest(name, allowed));
    }
    let hub = &ctx.call.context.hub;
    let value = hub.environment().get(name, ctx.call.restricted);
    if value.as_deref().is_some_and(|value| hub.is_database_credential(value)) {
        return Err(Error::denied(format!(
            "{name} is the URL or the password of a `database`, so no script can read it"
        ))
        .hint("list the database in `uses.sql`, and use `ctx.sql`"));
    }
    Ok(value.into())
}
