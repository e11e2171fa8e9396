//! The parts of `ctx` that concern the call itself: who makes it, its variables, and the calls that it makes.

use super::{Body, Ctx, Table};
use crate::clock;
use crate::domain::{Effect, Event, Impact, LocalEffect, Uses};
use crate::error::{Error, Result};
use crate::schema::{Schema, types};
use crate::store::AuditRow;
use crate::value::{self, HumanDuration, Map, Value, json};

pub fn register(table: &mut Table) {
    table.class(
        "Caller",
        &[
            ("name: string", "Who calls. Nested calls and runs keep their starter's name."),
            ("surface: string", "`cli`, `mcp`, `api`, `web`, `workflow`, or a token's own label."),
            ("agent?: string", "The agent that the call is made as."),
            ("team?: string", "The team that the call is made in."),
            ("flow?: string", "The flow that the call is made in."),
            ("cwd?: string", "The folder that the command was started in. A remote caller has none."),
        ],
    );
    table.add("ctx.caller: Caller", "Who makes this call.", Body::Property(|ctx| json!(ctx.call.context.caller)));
    table.add(
        "ctx.key: string",
        "The same for every try of one step or approved call, so it serves as an idempotency key.",
        Body::Property(|ctx| ctx.call.key().into()),
    );
    table.add(
        "ctx.dry_run: boolean",
        "True under `--dry-run`, where what would change something is shown and not done.",
        Body::Property(|ctx| ctx.call.context.dry_run.into()),
    );
    table.add(
        "ctx.env: table<string, string>",
        "The variables in `uses.env`. One that is not set is null.",
        Body::Lookup(|ctx, name| variable(ctx, "env", &ctx.call.uses.env, name)),
    );
    table.add(
        "ctx.secrets: table<string, string>",
        "The variables in `uses.secrets`. Their values are masked in all that is shown or recorded.",
        Body::Lookup(|ctx, name| variable(ctx, "secrets", &ctx.call.uses.secrets, name)),
    );
    table.nested(
        "ctx.invoke(name: string, args?: table): any",
        "Calls a tool in `uses.tools` and gives its value. Lua also has `ctx.tools.NAME(args)`.",
        |ctx, (name, args): (String, Option<Map>)| async move {
            let (call, args) = (&ctx.call, args.unwrap_or_default().into());
            // A model's own code could write a secret out in a form that no mask knows.
            let result = match ctx.is_from_model {
                true => call.call_for_model(&name, args, &Value::Null).await,
                false => call.context.hub.call(call, &name, args).await,
            };
            Ok(result?.value)
        },
    );
    table.nested(
        "base(args?: table): any",
        "An override's third parameter. Calls what it wraps. In Rhai: `base.call(args)`.",
        |ctx, (args,): (Option<Map>,)| async move {
            Ok(ctx.call.context.hub.call_base(&ctx.call, args.unwrap_or_default().into()).await?.value)
        },
    );
    table.read_only(
        "ctx.can(permission: string): boolean",
        "Whether the caller holds a permission, on a surface where it counts.",
        |ctx, (permission,): (String,)| async move { Ok(ctx.permissions().has(&permission).into()) },
    );
    table.read_only(
        "ctx.run_status(id: string): table",
        "A run with its steps, if it is the caller's own or the caller holds `admin`.",
        |ctx, (id,): (String,)| async move { ctx.services.store.run_report_for(&ctx.permissions(), &id) },
    );
    table.read_only(
        "ctx.deny(reason?: string)",
        "Ends the call as refused.",
        |_, (reason,): (Option<String>,)| async {
            Err(Error::denied(reason.unwrap_or_else(|| "the tool refused this call".into())))
        },
    );
    table.read_only(
        "ctx.log(message: any, details?: any)",
        "Writes a line to the log.",
        |ctx, (message, details): (Value, Option<Value>)| async move {
            let details = details.map(|details| format!(" {}", value::text(&details))).unwrap_or_default();
            ctx.call.log(&format!("{}{details}", value::text(&message)));
            Ok(Value::Null)
        },
    );
    table.read_only(
        "ctx.progress(done: number, total?: number, text?: string)",
        "Tells the terminal or the MCP client how far the call is.",
        |ctx, (done, total, text): (f64, Option<f64>, Option<String>)| async move {
            let context = &ctx.call.context;
            context.emit(Event::Progress {
                done,
                total,
                text: text.as_deref().map(|text| context.mask.text(text)).as_deref(),
            });
            Ok(Value::Null)
        },
    );
    table.read_only(
        "ctx.elicit(text: string, fields?: table, name?: string): table?",
        "Asks the person at the terminal or the MCP client. `fields` are types or a JSON Schema. Gives null if they decline.",
        elicit,
    );
    table.effect(
        "ctx.resource_changed(uri: string)",
        "Tells the MCP clients that subscribed to a resource, in every process.",
        resource_changed,
    );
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

/// Other processes learn of it from the audit log.
fn resource_changed(ctx: Ctx, (uri,): (String,)) -> Result<impl Effect<Output = Value>> {
    let work = async move {
        let context = &ctx.call.context;
        let mut row =
            AuditRow::action(&context.caller, AuditRow::RESOURCE_CHANGED, json!({ "uri": context.mask.text(&uri) }));
        row.parent = Some(ctx.call.id.clone());
        ctx.services.store.record(&row)?;
        Ok(Value::Null)
    };
    Ok(LocalEffect { impact: Impact::Notification, dry_run_result: Value::Null, work })
}

async fn elicit(ctx: Ctx, (text, fields, name): (String, Option<Value>, Option<String>)) -> Result<Value> {
    let fields = match fields.unwrap_or(json!({})) {
        written if written["type"] == "object" => Schema::from_json_schema(written)?,
        notes => Schema::new(types::schema(&notes)?),
    };
    if fields.has_secrets() {
        return Err(Error::failed("a secret cannot be asked for, since clients show and keep what is typed"));
    }
    Ok(ctx.call.context.elicit(name.unwrap_or_else(|| "answer".into()), &text, fields).await?.into())
}

fn variable(ctx: &Ctx, list: &str, listed: &[String], name: &str) -> Result<Value> {
    if !listed.iter().any(|entry| entry == name) {
        return Err(
            Uses::refusal(&ctx.call.file, list, name, format_args!("the variable {name}")).suggest(name, listed)
        );
    }
    Ok(ctx.call.context.hub.environment().get(name, ctx.call.restricted).into())
}
