---@meta
-- What the files in tests/ are written with.

---@class Who
---@field caller? string The default is `local`.
---@field surface? string The default is `cli`.
---@field agent? string
---@field team? string
---@field flow? string
---@field dry_run? boolean

---@class Result
---@field outcome "ok"|"error"|"denied"|"invalid"|"timeout"|"cancelled"|"held"|"unknown"
---@field value any
---@field error? string
---@field approval? string

---@class RunResult: Result
---@field id string
---@field status "running"|"waiting"|"done"|"failed"|"cancelled"
---@field steps table[]
---@field duplicate? boolean For `desk.webhook`: whether the delivery was a repeat.

---@class AskResult: Result
---@field text string
---@field calls { tool: string, agent?: string, args: table, outcome: string }[]

---@class Fake
---@field calls table[] What it has been asked so far.

---Each takes replies, which are given in turn, the last one again and again. A reply may be a function of the request.
---@class Fakes
---@field http fun(request: string, ...: string|table|function): Fake # Such as "POST https://pay.example/refunds".
---@field exec fun(command: string|string[], ...: string|table|function): Fake # Such as "git describe".
---@field email fun(address?: string, ...: function): Fake # Such as "*@shop.example". The default is any.
---@field sql fun(statement: string, ...: table|function): Fake # A database and a statement's start, such as "orders select".
---@field tool fun(name: string, ...: any): Fake # In place of the tool's own code.
---@field model fun(...: string|table|function): Fake # An answer, or a call such as { tool = "name", args = {} }.
---@field person fun(...: table|function|nil): Fake # Answers to `ctx.elicit`; nil declines.

---@class Clock
---@field now fun(): number
---@field set fun(time: string|number)
---@field advance fun(duration: Duration) # Waiting runs whose time has come go on.

---@class Desk
---@field call fun(tool: string, args?: table, who?: Who): Result
---@field flow fun(name: string, args?: table, who?: Who): RunResult
---@field ask fun(prompt: string, who?: Who): AskResult
---@field run fun(run: string|RunResult): RunResult # How a run stands now.
---@field signal fun(key: string, value?: any): RunResult? # Gives the run that was waiting for it.
---@field webhook fun(flow: string, body?: table|string, headers?: table<string, string>): RunResult # Signs and delivers.
---@field tools fun(who?: Who): string[]
---@field approve fun(approval: string|Result, who?: Who|string): RunResult # Gives its run, if it has one.
---@field reject fun(approval: string|Result, who?: Who|string): RunResult
---@field grant fun(name: string, permission: string)
---@field revoke fun(name: string, permission: string)
---@field env fun(variables: table<string, string>)
---@field read fun(path: string): string? # From the test's copy of the hub.
---@field write fun(path: string, content: string)
---@field fake Fakes
---@field clock Clock

---@class Expectation
---@field equals fun(expected: any)
---@field differs fun(other: any)
---@field contains fun(part: any) # A piece of a string, an item of a list, or some fields of a table.
---@field lacks fun(part: any)
---@field matches fun(regex: string)
---@field raises fun(part?: string) # Of a function.

---@param name string
---@param body fun(desk: Desk)
function test(name, body) end

---@param actual any
---@return Expectation
function expect(actual) end
