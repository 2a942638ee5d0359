local M = {}

---Change the defaults. The plugin works without this call.
---@param options? prime.Options
function M.setup(options)
  local config = require("prime.config")
  config.set(options or {})
  if config.options.autostart then
    vim.schedule(function()
      require("prime.status")
      require("prime.async").run(require("prime.server").connect)
    end)
  end
end

---A few words on the current agent, or else on this directory's, escaped for 'statusline'.
---@return string
function M.statusline()
  if not package.loaded["prime.session"] then
    return ""
  end
  return require("prime.status").line()
end

---The agent that the chat shows, as the server last described it.
---@return prime.AgentInfo?
function M.session()
  return package.loaded["prime.session"] and vim.deepcopy(require("prime.session").agent())
end

return M
