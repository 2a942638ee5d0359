---What the user learns of agents without looking at the chat: statusline, notices, `User` events.
local agents = require("prime.agents")
local async = require("prime.async")
local events = require("prime.events")
local format = require("prime.ui.format")
local hunks = require("prime.review.hunks")
local notify = require("prime.ui.notify")
local panel = require("prime.ui.panel")
local prompt = require("prime.chat.prompt")
local session = require("prime.session")

local M = {}

local ENDINGS = { done = "has finished", error = "has failed", limit = "has reached a limit" }

---What the sessions of this directory do, for when the chat has none.
---@return string?
local function overview()
  local running = 0
  for _, root in ipairs(agents.children(nil)) do
    if agents.is_here(root) then
      if root.needsUser > 0 then
        return "Prime: needs approval"
      end
      running = running + root.runningBelow + (root.state == "running" and 1 or 0)
    end
  end
  return running > 0 and ("Prime: %d running"):format(running) or nil
end

---@return string
function M.line()
  local agent = session.agent()
  if not agent then
    return overview() or ""
  end
  local parts = agents.lineage(agent)[1].needsUser > 0 and { "Prime: needs approval" }
    or { "Prime: " .. format.clip(agent.label, 30), format.below(agent) }
  if #hunks.pending > 0 then
    table.insert(parts, #hunks.pending .. " to review")
  end
  return format.escape_status(table.concat(parts, " · "))
end

---@param agent prime.AgentInfo
---@param what string
local function tell_if_unseen(agent, what)
  local shown = session.agent()
  if not (panel.shows_chat() and shown and shown.rootId == agent.rootId) then
    notify.brief(("“%s” %s"):format(format.clip(agent.name, 24), what))
  end
end

local redraw = async.coalesce(50, function()
  vim.cmd("redrawstatus!")
end)

---@param agent prime.AgentInfo
---@param before? prime.AgentInfo
local function report(agent, before)
  if not before or before.state ~= agent.state then
    events.announce("PrimeState", agent)
  end
  if agent.approval and not (before and vim.deep_equal(before.approval, agent.approval)) then
    events.announce("PrimeApproval", agent)
    tell_if_unseen(agent, "waits for :Prime approve")
  end
  if agents.is_busy(before) and not agents.is_busy(agent) and not agent.parentId then
    events.announce("PrimeDone", agent)
    if ENDINGS[agent.outcome] then
      tell_if_unseen(agent, ENDINGS[agent.outcome])
    end
  end
end

local unreported = {} ---@type { agent: prime.AgentInfo, before?: prime.AgentInfo }[]

-- A quick agent can finish before the prompt that started it has learnt which session is its own,
-- so news of unknown sessions is kept for as long as a prompt is on its way.
local report_soon = vim.schedule_wrap(function()
  local news = unreported
  unreported = {}
  for _, item in ipairs(news) do
    if session.visited[item.agent.rootId] then
      report(item.agent, item.before)
    elseif prompt.sending > 0 then
      table.insert(unreported, item)
    end
  end
end)

events.on("agent", function(agent, before)
  table.insert(unreported, { agent = agent, before = before })
  redraw()
  report_soon()
end)

events.on("connected", function()
  -- Nobody asked, so a failure is not shown. The next command will meet it.
  async.run(async.try, agents.list, { cwd = vim.fn.getcwd() })
end)

events.on("session", function()
  redraw()
  report_soon()
end)

events.on("hunks", function()
  redraw()
  events.announce("PrimeChanges", { pending = #hunks.pending })
end)

return M
