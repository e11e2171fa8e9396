tool "bash" {
  description = "Run a line of bash in workspace/. It is in a sandbox, with no network.",
  params = { command = t.string "The command line" },
  uses = { shell = true, hub_files = true },
  restricted = "shell",
  timeout = "2m",
  annotations = { destructiveHint = true },
  run = function(args, ctx)
    local result = ctx.shell(args.command)
    local output = (result.stdout .. result.stderr):gsub("\n$", "")
    if result.code ~= 0 then
      error(("the command failed with status %d\n%s"):format(result.code, output), 0)
    end
    return output
  end,
}
