---Choices that go through `vim.ui.select`.
local agents = require("prime.agents")
local ask = require("prime.ui.ask")
local async = require("prime.async")
local chat = require("prime.chat")
local format = require("prime.ui.format")
local notify = require("prime.ui.notify")
local server = require("prime.server")

local M = {}

---@async
function M.session()
  local roots = agents.list({ cwd = vim.fn.getcwd() })
  if #roots == 0 then
    async.fail("This directory has no sessions; :Prime agents can show those of others.")
  end
  local chosen = ask.select("Session", roots, function(agent)
    local name, state = format.clip(agent.name, 50), format.clip(agent.label, 24)
    return ("%s (%s, %s)"):format(name, state, format.age(agent.lastActivity))
  end)
  if chosen then
    chat.enter(chosen.sessionId)
  end
end

---@async
---@param model string
local function offer_download(model)
  local file = server.call("prime.models.download", { model = model, action = "describe" })
  local question = ("Download %.0f MB from %s?"):format(file.size / 1e6, file.source)
  if ask.select(question, { "Yes", "No" }) == "Yes" then
    chat.send("/download " .. file.model)
  end
end

---@async
function M.model()
  notify.brief("Asking the providers for their models…")
  local found = server.call("prime.models")
  if #found.models == 0 then
    async.fail(found.problem or "No model is set up; run `prime-lsp login`.")
  end
  local chosen = ask.select("Model", found.models, function(model)
    return format.one_line(model.name .. (model.detail ~= "" and " · " .. model.detail or ""))
  end)
  if chosen and chosen.needsDownload then
    offer_download(chosen.name)
  elseif chosen then
    chat.send("/model " .. chosen.name)
  end
end

return M
