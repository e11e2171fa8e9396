---@meta
-- What a script declares with, and the types that host.lua refers to.

---@alias Duration string|number
---@alias Step fun(ctx: Ctx, value: any): any
---@alias Steps table<string, Step>
---@alias Run fun(args: table, ctx: Ctx, base: fun(args?: table): any): any

---@class Content

---`hubrun types` adds a field for each of a hub's tools.
---@class Tools
---@field [string] fun(args?: table): any

---@class Ctx
---@field tools Tools # The tools in `uses.tools`.

---@class Json
---@field null lightuserdata # Null in a list.

---@class Type
---@field optional fun(self: Type, default?: any): Type
---@field min fun(self: Type, least: number): Type
---@field max fun(self: Type, most: number): Type
---@field pattern fun(self: Type, regex: string): Type
---@field secret fun(self: Type): Type

---@class Types
---@field string fun(description?: string): Type
---@field integer fun(description?: string): Type
---@field number fun(description?: string): Type
---@field boolean fun(description?: string): Type
---@field any fun(description?: string): Type
---@field enum fun(values: any[], description?: string): Type
---@field list fun(item?: Type, description?: string): Type
---@field object fun(fields?: table<string, Type>, description?: string): Type
t = {}

---@class Uses
---@field http? string[]
---@field env? string[]
---@field secrets? string[]
---@field tools? string[]
---@field flows? string[]
---@field agents? string[]
---@field signals? string[] Keys, in which `*` stands for any text.
---@field email? string[] Addresses, in which `*` stands for any text.
---@field sql? string[] Databases.
---@field browser? string[] The origins that it may open.
---@field profile? string The name under which its browser keeps a login.
---@field exec? string[]
---@field read? string[]
---@field write? string[]
---@field web? boolean Any public address.
---@field hub_files? boolean The folders of the hub's `files`.
---@field shell? boolean
---@field memory? boolean
---@field inherit? boolean It calls what its own caller could, in place of `tools`.

---@class Approval
---@field by? string
---@field within? Duration
---@field when? fun(args: table): boolean

---@class ToolFields
---@field description? string
---@field params? table<string, Type>
---@field schema? table
---@field returns? Type|table<string, Type>
---@field uses? Uses
---@field timeout? Duration
---@field restricted? string|string[]
---@field approval? Approval|boolean
---@field annotations? table
---@field run? Run

---@class ResourceFields: ToolFields
---@field uri? string It may have variables, such as `shop://stock/{sku}`.
---@field mime_type? string

---@class WebhookRequest
---@field headers table<string, string> By lower-case name.
---@field body string
---@field time number When it arrived, in seconds since 1970.

---@class Webhook
---@field secret string The variable that has the signing secret.
---@field scheme? "github"|"stripe"|"slack"|"standard"|"shopify"|"gitlab"
---@field verify? fun(request: WebhookRequest, secret: string): string|number|boolean|nil # Gives the delivery's id, or false.

---@class FlowFields
---@field description string
---@field params? table<string, Type>
---@field uses? Uses
---@field restricted? string|string[]
---@field schedule? string
---@field timezone? string
---@field run_as? string
---@field webhook? Webhook
---@field callable? boolean If false, only its schedule or webhook starts it.
---@field concurrency? integer
---@field timeout? Duration
---@field run fun(args: table, job: Job): any

---@class ModelFields
---@field name string Such as "openai/NAME" or "claude-local".
---@field max_tokens? integer The most that one reply may have, reasoning included.
---@field reasoning? "none"|"minimal"|"low"|"medium"|"high"|"xhigh"|"max"|integer An effort, or a number of tokens.
---@field temperature? number
---@field base_url? string
---@field api? "responses"|"chat"
---@field fallback? (string|ModelFields)[] The models to try when this one is unavailable.

---@class AuthFields
---@field issuer string The OpenID Connect provider.
---@field client_id string
---@field client_secret? string
---@field allow string[] Who may sign in: addresses as globs, or "group:NAME".
---@field groups? table<string, string|string[]> The permissions that each group gives.
---@field groups_claim? string
---@field scopes? string[]
---@field lifetime? string|number How long the hub relies on a sign-in.

---@class SlackFields
---@field agent? string The agent or team that answers.
---@field approvals? boolean Whether requests are sent and decided there.

---@class WhatsAppFields : SlackFields
---@field template? { name: string, language: string } For someone who has not written for a day.

---@class HubFields
---@field slack? boolean|SlackFields
---@field whatsapp? boolean|WhatsAppFields
---@field auth? AuthFields
---@field description? string
---@field model? string|ModelFields
---@field agent? string The default one.
---@field restricted_surfaces? string[]
---@field limits? table
---@field files? { read?: string[], write?: string[] }
---@field sandbox? boolean
---@field browser? boolean|table
---@field connect? boolean|table
---@field allow_private? boolean|string[]
---@field code_mode? boolean
---@field built_ins? boolean|string[] The built-in tools to keep.
---@field python? { interpreter?: string, network?: boolean, read?: string[], write?: string[] }
---@field notify? string

---@class AgentFields
---@field description? string
---@field instructions? string
---@field model? string|ModelFields
---@field tools? string[]
---@field agents? string[]
---@field flows? string[]
---@field max_turns? integer
---@field restricted? string|string[]

---@class TeamFields
---@field description? string
---@field lead? string
---@field members? string[]
---@field instructions? string
---@field restricted? string|string[]

---@class McpFields
---@field command? string
---@field args? string[]
---@field env? table<string, string>
---@field cwd? string
---@field url? string
---@field headers? table<string, string>
---@field transport? "stdio"|"http"|"streamable-http"|"sse"
---@field oauth? table
---@field timeout? Duration
---@field enabled? boolean
---@field tools? string[]
---@field disabled_tools? string[]
---@field relay? boolean|string[]
---@field prompts? boolean
---@field resources? boolean
---@field prefix? boolean
---@field restricted? string|string[]
---@field approval? Approval|boolean
---@field per_user? boolean

---@class OpenApiFields
---@field spec string A path from the hub's root, or a URL.
---@field url? string The default is the spec's first server.
---@field headers? table<string, string>
---@field query? table<string, string>
---@field auth? ClientCredentials
---@field timeout? Duration
---@field enabled? boolean
---@field tools? string[]
---@field disabled_tools? string[]
---@field relay? boolean|string[]
---@field prefix? boolean
---@field restricted? string|string[]
---@field approval? Approval|boolean

---@class DatabaseFields
---@field url string
---@field read_only? boolean
---@field max_rows? integer
---@field max_connections? integer
---@field timeout? Duration
---@field enabled? boolean
---@field restricted? string|string[]
---@field approval? Approval|boolean

---@param name string
---@return fun(fields: ToolFields)
function tool(name) end

---@param name string
---@return fun(fields: ToolFields)
function override(name) end

---@param name string
---@return fun(fields: ToolFields)
function prompt(name) end

---@param name string
---@return fun(fields: ResourceFields)
function resource(name) end

---@param name string
---@return fun(fields: FlowFields)
function flow(name) end

---@param name string
---@return fun(fields: HubFields)
function hub(name) end

---@param name string
---@return fun(fields: AgentFields)
function agent(name) end

---@param name string
---@return fun(fields: TeamFields)
function team(name) end

---@param name string
---@return fun(fields: McpFields)
function mcp(name) end

---@param name string
---@return fun(fields: OpenApiFields)
function openapi(name) end

---@param name string
---@return fun(fields: DatabaseFields)
function database(name) end

---The text of a file beside the script, read when it loads.
---@param name string
---@return string
function file(name) end
