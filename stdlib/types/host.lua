---@meta
-- Generated from the host table: see docs/architecture.md.

---@class Caller
---@field name string The principal's name. Nested calls and runs keep the name of whoever started them.
---@field surface string `cli`, `mcp`, `api`, `web`, `workflow`, or a token's own label.
---@field agent? string The agent that the call is made as.
---@field team? string The team that the call is made in.
---@field flow? string The flow that the call is made in.
---@field cwd? string The folder that the command was started in. A remote caller has none.
---@field client? string The OAuth client that calls in their name. It chooses its own name.

---@class AskOptions
---@field returns? Type|table<string, Type> The type of the answer. Without it the answer is text.

---@class HttpOptions
---@field query? table Added to the URL, encoded. A list repeats its name.
---@field headers? table A list repeats its name. They are not sent on to another origin after a redirect.
---@field json? any A body, sent as JSON.
---@field form? table A body, sent as a form.
---@field multipart? table A body, sent as a multipart form. Each value is text, an `Attachment` or a list.
---@field body? string A body, sent as it is.
---@field auth? ClientCredentials Gets an OAuth access token, caches it, and sends it as a bearer token.
---@field timeout? Duration The timeout for each attempt.
---@field retries? integer How often to retry after 429, 502, 503, 504 or a failed connection; a GET also after a timeout.
---@field read_only? boolean Says that a request other than GET changes nothing.

---@class ClientCredentials
---@field token_url string For `ctx.http` it must be under a prefix in `uses.http`.
---@field client_id string The client's id.
---@field client_secret string It and the token are masked.
---@field scopes? string|string[] The scopes to ask for.
---@field params? table<string, string> More fields of the token request, such as `audience`.

---@class HttpReply
---@field status integer Any status is a reply, not an error.
---@field ok boolean Whether the status is from 200 to 299.
---@field headers table<string, string> Names are in lower case. A repeated header's values are joined with commas.
---@field set_cookie? string[] Each `Set-Cookie` header apart, since its values can contain commas.
---@field body string The body's bytes, decompressed.
---@field text? string The body as UTF-8, if it came in another charset.
---@field json any The body's value if it is JSON, else null.

---@class Attachment
---@field path? string A file that the script may read.
---@field content? string The bytes, in place of `path`.
---@field filename? string The name that the receiver sees. The default is that of `path`.
---@field content_type? string The default follows from `filename`.

---@class Email
---@field to string|string[] Each is one address, as `ana@shop.example` or `Ana <ana@shop.example>`.
---@field cc? string|string[] Likewise.
---@field bcc? string|string[] Likewise.
---@field reply_to? string Where replies go.
---@field subject string Line breaks become spaces.
---@field text? string The plain text.
---@field html? string The HTML. With both, the reader's program chooses.
---@field attachments? Attachment[] Files.

---@class ExecOptions
---@field stdin? string The program's input.
---@field cwd? string Where it runs. The default is the hub's folder.
---@field env? table Environment variables to add to the inherited ones.
---@field timeout? Duration Ends the program, and all that it started, sooner than the call's deadline.
---@field check? boolean With false, a status other than 0 is a result and not an error.
---@field read_only? boolean Says that the program changes nothing, so it also runs in a dry run.

---@class ExecResult
---@field code integer The exit status, or 128 plus the signal that ended it.
---@field stdout string The raw bytes, truncated with a marker at the hub's `limits.result`.
---@field stderr string Likewise.

---@class RowsOptions
---@field offset? integer How many rows to pass over.
---@field limit? integer The most rows to give. The default is all that remain.
---@field sheet? string The sheet of a workbook. The default is the first visible one.
---@field separator? string As for `csv.decode`.
---@field header? boolean As for `csv.decode`.
---@field skip? integer As for `csv.decode`.
---@field select? string[] As for `csv.decode`.
---@field encoding? string As for `csv.decode`.

---@class Match
---@field path string The file.
---@field line integer From 1. It is 0 for a file that could not be searched, and `text` says why.
---@field text string The line, cut at 500 bytes.

---@class Found
---@field path string The file.
---@field snippet string The passage that matches best.

---@class SqlChanges
---@field changes integer How many rows changed.
---@field last_id? integer On SQLite, the id of the last row inserted.
---@field rows? table[] On PostgreSQL, the rows of `returning`.

---@class SetOptions
---@field expires? Duration The value is forgotten after this long. `add` keeps that time.

---@class Thought
---@field id string Its id.
---@field text string With secrets masked.
---@field tags string[] As given.
---@field time string When it was added, in RFC 3339.

---@class StepOptions
---@field retries? integer How often to retry after an error or a timeout. The default is 0.
---@field backoff? Duration The pause before the first retry, which then doubles. The default is 1 s.
---@field timeout? Duration The timeout for each attempt. The default is an hour.
---@field once? boolean If the step is interrupted, the run fails and the step is not run again.
---@field undo? Step Runs with the step's value if the run later fails or is cancelled.
---@field pivot? boolean Once the step is done, the steps before it are never undone.
---@field limit? integer How many steps of a `map` or `parallel` run at once. For `map` the default is 8.

---@class ApproveOptions
---@field by? string The permission that the approver needs. The approver cannot be whoever started the run. Without `by`, whoever started it confirms.
---@field show? any What the approver sees.
---@field within? Duration How long there is to decide. The default is a day.

---@class WaitOptions
---@field key? string The signal's key. The default is the wait's name.
---@field within? Duration How long to wait. The default is for ever.

---@class Decision
---@field by string Who approved.
---@field time string When, in RFC 3339.

---@class Trigger
---@field kind string `call`, `schedule` or `webhook`.
---@field time string The scheduled time, or else when the run was started, in RFC 3339.
---@field event? string The type of a webhook's event, as its sender names it.
---@field id? string The sender's id for the delivery.
---@field headers table<string, string> A delivery's headers by lower-case name, without credentials or signatures.

---@class JsonOptions
---@field pretty? boolean Indents the text.

---@class Semver
---@field major integer The first number.
---@field minor integer The second.
---@field patch integer The third.
---@field pre? string What follows `-`, such as `rc.1`.
---@field build? string What follows `+`.

---@class NumberOptions
---@field decimal? string `.` or `,`. Without it, a number such as `1.234` that could be either is an error.

---@class Heading
---@field level integer From 1 to 6.
---@field text string Its words, without markup.
---@field line integer The line that it begins on, from 1.
---@field last_line integer The line that it ends on, which is its underline if it has one.

---@class TimeOptions
---@field format? string|string[] A strftime format such as `%d.%m.%Y`, or several. The default is ISO 8601.
---@field zone? string The zone of a time that has no offset. The default is UTC.

---@class CsvOptions
---@field separator? string When reading, the default is whichever of `,`, `;`, tab and `|` fits the file.
---@field header? boolean With false there is no header line, and rows are read as lists.
---@field columns? string[] When writing, which columns and in what order. The default is all, by name.
---@field skip? integer When reading, how many lines are above the header. By default a title is detected.
---@field select? string[] When reading, the only columns to give, found in any letter case. Each must be there.
---@field encoding? string When reading, an encoding such as `windows-1252`, for a file with no BOM.

---@class XmlOptions
---@field lists? string[] The names of elements that are a list even if there is only one.

---@class JwtSignOptions
---@field kid? string The key's id, for the token's header.

---@class JwtVerifyOptions
---@field audience? string What `aud` must contain. A token that has an `aud` is refused without it.
---@field issuer? string What `iss` must be.
---@field leeway? Duration How far `exp` and `nbf` may be off. The default is 0.

---@class Ctx
---@field browser CtxBrowser
---@field email CtxEmail
---@field files CtxFiles
---@field http CtxHttp
---@field memory CtxMemory
---@field sql CtxSql
---@field store CtxStore
---@field caller Caller # Who makes this call.
---@field key string # The same for every attempt of one step or approved call, so it serves as an idempotency key.
---@field dry_run boolean # True under `--dry-run`, where changes are shown but not made.
---@field env table<string, string> # The variables in `uses.env`. One that is not set is null.
---@field secrets table<string, string> # The variables in `uses.secrets`. Their values are masked wherever they are shown or stored.
---@field secret fun(value: any): any # Gives `value` back, and makes it, or every string in it, a secret from now on: in this call or run, and wherever they are stored.
---@field uuid fun(): string # A random UUID, version 4.
---@field invoke fun(name: string, args?: table): any # Calls a tool in `uses.tools` and gives its value. Lua also has `ctx.tools.NAME(args)`.
---@field can fun(permission: string): boolean # Whether the caller has a permission, and it applies on the caller's surface.
---@field run_status fun(id: string): table # A run with its steps, if it is the caller's own or the caller has `admin`.
---@field deny fun(reason?: string) # Ends the call as refused.
---@field log fun(message: any, details?: any) # Writes a line to the log.
---@field progress fun(done: number, total?: number, text?: string) # Reports the call's progress to the terminal or the MCP client.
---@field elicit fun(text: string, fields?: table, name?: string): table? # Asks the person at the terminal or the MCP client. `fields` are types or a JSON Schema. Gives null if they decline.
---@field resource_changed fun(uri: string) # Tells the MCP clients that subscribed to a resource, in every process.
---@field sleep fun(duration: Duration) # Waits, within the call's deadline.
---@field now fun(): number # Seconds since 1970, to the millisecond.
---@field signal fun(key: string, value?: any) # Gives a value to the oldest `job.wait` for a key in `uses.signals`, or keeps it for the next.
---@field ask fun(agent: string, prompt: string, options?: AskOptions): any # Asks an agent or a team in `uses.agents`, which works for the caller with its own allowlist.
---@field list_tools fun(): table[] # What this script can call: each tool's `name`, `description` and `inputSchema`.
---@field exec fun(command: string[], options?: ExecOptions): ExecResult # Runs a program in `uses.exec`, with no shell and with the rights of the hub's owner.
---@field shell fun(line: string): ExecResult # Runs a line of bash in the sandbox, with no network, in the first folder that it may write. It needs `uses.shell`.

---@class CtxBrowser
---@field navigate fun(args?: table|string): any # Calls `browser_navigate`. A plain string is its `url`.
---@field snapshot fun(args?: table|string): any # Calls `browser_snapshot`. A plain string is its `target`.
---@field find fun(args?: table|string): any # Calls `browser_find`. A plain string is its `text`.
---@field hover fun(args?: table|string): any # Calls `browser_hover`. A plain string is its `target`.
---@field press_key fun(args?: table|string): any # Calls `browser_press_key`. A plain string is its `key`.
---@field evaluate fun(args?: table|string): any # Calls `browser_evaluate`. A plain string is its `function`.
---@field wait_for fun(args?: table|string): any # Calls `browser_wait_for`. A plain string is its `text`.
---@field tabs fun(args?: table|string): any # Calls `browser_tabs`. A plain string is its `action`.
---@field navigate_back fun(args?: table): any # Calls `browser_navigate_back`.
---@field drag fun(args?: table): any # Calls `browser_drag`.
---@field type fun(args?: table): any # Calls `browser_type`.
---@field fill_form fun(args?: table): any # Calls `browser_fill_form`.
---@field select_option fun(args?: table): any # Calls `browser_select_option`.
---@field handle_dialog fun(args?: table): any # Calls `browser_handle_dialog`.
---@field resize fun(args?: table): any # Calls `browser_resize`.
---@field console_messages fun(args?: table): any # Calls `browser_console_messages`.
---@field network_requests fun(args?: table): any # Calls `browser_network_requests`.
---@field take_screenshot fun(args?: table): any # Calls `browser_take_screenshot`.
---@field close fun(args?: table): any # Calls `browser_close`.
---@field screenshot fun(args?: table): Content # A picture of the page, with its console errors.
---@field click fun(selector: string|table): any # Waits for an element and clicks it. A table is `browser_click`'s arguments.
---@field fill fun(selector: string, value: any) # Waits for a field and puts text into it.
---@field text fun(selector: string): string # Waits for an element and gives its text. A table's cells have tabs between them.
---@field wait fun(selector: string, timeout?: Duration) # Waits until an element is there, for 10 s by default.

---@class CtxHttp
---@field get fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.
---@field head fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.
---@field post fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.
---@field put fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.
---@field patch fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.
---@field delete fun(url: string, options?: HttpOptions): HttpReply # Sends a request to a URL under a prefix in `uses.http`, or with `uses.web` to any public address.

---@class CtxEmail
---@field send fun(message: Email): table # Sends a message from `SMTP_FROM` through `SMTP_URL`, to addresses in `uses.email`. Gives its `id`.

---@class CtxFiles
---@field read fun(path: string): string # Reads a file under a folder in `uses.read` or `uses.write`.
---@field write fun(path: string, content: string) # Writes a file under a folder in `uses.write`, and makes the folders above it. A reader sees the old content or the new, and a write that fails leaves the old.
---@field append fun(path: string, content: string) # Adds to the end of a file under a folder in `uses.write`, and makes the file if needed.
---@field delete fun(path: string): boolean # Deletes a file under a folder in `uses.write`. Gives false if there was none.
---@field lock fun(path: string) # Locks a file, waiting if needed. No other call can lock or write it until this call or step ends. Use it before you read a file to change it.
---@field list fun(path: string): string[] # The names in a folder, in order. A folder's name ends in `/`.
---@field rows fun(path: string, options?: RowsOptions): table[] # Rows of a CSV or Excel file of any size, as `csv.decode` gives them. Excel's numbers are numbers, and its dates are ISO 8601 text.
---@field find fun(glob: string): string[] # The readable files whose path matches, in order. `**` spans folders, and a glob with no `/` matches at any depth.
---@field grep fun(pattern: string, glob: string, limit?: integer): Match[] # The first lines, 200 by default, that match a regular expression in those text files.
---@field search fun(query: string, glob: string, limit?: integer): Found[] # The matching text files that contain any of the words, best first. A word in the name or the front matter counts more.

---@class CtxSql
---@field query fun(database: string, statement: string, values?: table): table[] # Reads rows from a database in `uses.sql`, or from an SQLite file that the script may read. `values` is a list for `$1` or `?`, or on SQLite a table for `:name`.
---@field execute fun(database: string, statement: string, values?: table): SqlChanges # Changes a database in `uses.sql`, or an SQLite file that the script may write. Such a file is created if needed, and without `values` it takes several statements.
---@field transaction fun(database: string, statements: table[]): table[][] # Runs all of the statements or none, and gives each one's rows. Each is `{ statement, values }`.

---@class CtxStore
---@field get fun(key: string): any # A stored value, or null. The hub's scripts share one store.
---@field set fun(key: string, value: any, options?: SetOptions) # Stores a value. A value that contains a secret is encrypted.
---@field delete fun(key: string) # Forgets a value.
---@field add fun(key: string, amount?: number): number # Atomically adds `amount`, or 1, and gives the sum.
---@field keys fun(prefix?: string): string[] # The keys that begin with `prefix`, in order.

---@class CtxMemory
---@field add fun(text: string, tags?: string[]): Thought # Adds to the caller's own memory. It needs `uses.memory`.
---@field search fun(query: string, limit?: integer): table # Gives `thoughts`, best first, and `by`. That is `words`, with a `note` on why, if meaning cannot be searched.
---@field recent fun(limit?: integer): Thought[] # The newest first.
---@field stats fun(): table # Gives `count`, `first`, `last` and `tags`.

---@class Job
---@field trigger Trigger # What started the run.
---@field step fun(name: string, work: Step, options?: StepOptions): any # Runs `work(ctx)` and journals its value. A finished step never runs again.
---@field parallel fun(name: string, steps: Steps, options?: StepOptions): table # Runs steps in parallel, and gives their values by key.
---@field map fun(name: string, list: any[], work: Step, options?: StepOptions): any[] # Runs `work(ctx, item)` as a step for each item, in parallel, and gives the values in order.
---@field approve fun(name: string, options?: ApproveOptions): Decision # Waits for a person. Raises on rejection or expiry.
---@field sleep fun(name: string, duration: Duration) # A wait that survives a restart.
---@field wait fun(name: string, options?: WaitOptions): any # Waits for a signal, and gives its value. Raises when the time is up.
---@field flow fun(name: string, args?: table): any # Runs a flow in `uses.flows` as a child, and gives its value.

---@class Content
---@field image fun(data: string, mime_type?: string): Content # An image, from its bytes or their base64. The default type is PNG.
---@field audio fun(data: string, mime_type?: string): Content # Sound, from its bytes or their base64. The default type is WAV.
---@field resource fun(uri: string, data: string, mime_type?: string): Content # A document: text, or other bytes.
---@field list fun(items: any[]): Content # Several results in one. Any other value becomes text.
content = {}

---@class Json
---@field encode fun(value: any, options?: JsonOptions): string # JSON text, with keys in order.
---@field decode fun(text: string): any # The value of JSON text.
---@field array fun(items?: any[]): any[] # A list that stays a list when it is empty.
---@field edit fun(text: string, changes: table): string # Replaces values and keeps the rest of the text as it is. Each key of `changes` is a JSON Pointer, such as `/packages/0/version`.
json = {}

---@class Url
---@field encode fun(text: string): string # Makes text safe as one part of a path or a query.
---@field decode fun(text: string): string # Undoes `url.encode`.
---@field query fun(values: table): string # A query string, with names in order. A list repeats its name.
---@field parse fun(url: string, base?: string): table # Gives `href`, `scheme`, `host`, `port`, `path`, `query` and `fragment`.
url = {}

---@class Base64
---@field encode fun(data: string): string # Standard base64.
---@field decode fun(text: string): string # Reads the standard or the URL-safe form, padded or not.
base64 = {}

---@class Hash
---@field sha256 fun(data: string): string # SHA-256, in hex.
---@field hmac_sha256 fun(key: string, data: string): string # HMAC-SHA256, in hex.
hash = {}

---@class Toml
---@field decode fun(text: string): table # The value of TOML text. Dates are strings.
---@field encode fun(value: table): string # TOML text. It cannot contain null.
---@field edit fun(text: string, changes: table): string # As `json.edit`. A new value is a string, a number or a boolean.
toml = {}

---@class Yaml
---@field decode fun(text: string): any # The value of one YAML document.
---@field encode fun(value: any): string # One YAML document.
yaml = {}

---@class Semver
---@field parse fun(text: string): Semver? # The parts of a semantic version such as `1.4.0-rc.1`. Null for any other text.
---@field compare fun(a: string, b: string): integer # -1 if `a` is the lower version, 1 if it is the higher, and 0 if they differ at most in their build.
---@field matches fun(version: string, requirement: string): boolean # Whether a version meets a requirement as Cargo writes one, such as `^1.2` or `>=1, <3`.
semver = {}

---@class Text
---@field trim fun(text: string): string # Without the space at either end.
---@field lower fun(text: string): string # In lower case, accents too.
---@field upper fun(text: string): string # In upper case, accents too.
---@field length fun(text: string): integer # In characters, not bytes.
---@field cut fun(text: string, length: integer): string # At most that many characters.
---@field lines fun(text: string): string[] # The lines, with LF or CRLF taken off.
---@field decode fun(data: string, encoding?: string): string # Bytes in an encoding such as `iso-8859-1` as UTF-8. What cannot be read becomes U+FFFD.
---@field split fun(text: string, separator?: string): string[] # The parts between separators, or else the words.
---@field contains fun(text: string, part: string): boolean # Plain text, not a pattern.
---@field starts_with fun(text: string, part: string): boolean # Plain text, not a pattern.
---@field ends_with fun(text: string, part: string): boolean # Plain text, not a pattern.
---@field replace fun(text: string, old: string, new: string): string # Replaces every `old`, as plain text.
---@field number fun(text: string|number, options?: NumberOptions): number # Reads an amount such as `1.234,50 €`, `12.50-` or `($1,200)`. A number is given back as it is.
text = {}

---@class Regex
---@field test fun(pattern: string, text: string): boolean # Whether the pattern matches anywhere. Matching takes linear time.
---@field find fun(pattern: string, text: string): string[]? # The first match: all of it, then each group. Null if there is none.
---@field find_all fun(pattern: string, text: string): string[][] # Every match, as `regex.find` gives one.
---@field split fun(pattern: string, text: string): string[] # The parts between matches.
---@field replace fun(pattern: string, text: string, new: string): string # Replaces every match. `${1}` in `new` is the first group.
---@field escape fun(text: string): string # A pattern that matches just this text.
regex = {}

---@class Template
---@field render fun(template: string, values?: table): string # Fills in a Jinja template. A name with no value is an error. `{{ name | e }}` escapes for HTML.
template = {}

---@class Html
---@field clean fun(html: string): string # Without scripts, styles, forms, frames and event handlers.
---@field to_markdown fun(html: string): string # A page's text as Markdown, without its scripts and menus.
html = {}

---@class Markdown
---@field parse fun(text: string): table # Gives the front matter as `fields`, and the rest as `body`.
---@field headings fun(text: string): Heading[] # A document's own headings, in order. Those in code, comments, quotes and lists are left out.
markdown = {}

---@class Time
---@field format fun(seconds: number, format?: string, zone?: string): string # Shows seconds since 1970 as RFC 3339, or in a strftime format. The zone is UTC unless one is named.
---@field parse fun(text: string, options?: TimeOptions|string): number # Seconds since 1970 for a date or a time. A plain string as `options` is the `zone`.
---@field seconds fun(duration: Duration): number # A duration such as `"2d"` in seconds.
time = {}

---@class Csv
---@field decode fun(text: string, options?: CsvOptions): table[] # Rows as tables keyed by the header's names. Cells are trimmed strings, and empty rows are left out.
---@field encode fun(rows: table[], options?: CsvOptions): string # CSV of tables or lists. Text that a spreadsheet would run as a formula gets a leading `'`; an amount does not.
csv = {}

---@class Xml
---@field decode fun(text: string, options?: XmlOptions): table # The root element under its name. `@name` is an attribute, `#text` is text beside attributes or children, and a repeated child is a list.
---@field encode fun(value: table): string # The reverse of `xml.decode`. For children in a fixed order, put a list of tables under `#children`.
xml = {}

---@class Jwt
---@field sign fun(claims: table, key: string, algorithm: string, options?: JwtSignOptions): string # A signed token. `key` is a secret for `HS256`, and a private key in PEM for `RS256`, `PS256`, `ES256` or `EdDSA`.
---@field verify fun(token: string, key: string|table, algorithm: string, options?: JwtVerifyOptions): table # The claims of a token that is signed with this key and algorithm, and has not expired. Raises otherwise. `key` is a secret, a public key in PEM, a JWK or a JWK Set.
jwt = {}
