---What waits for the user's permission, in the current agent or anywhere else in its tree.
local agents = require("prime.agents")
local ask = require("prime.ui.ask")
local async = require("prime.async")
local format = require("prime.ui.format")
local server = require("prime.server")
local session = require("prime.session")

local M = {}

---@param approval prime.Approval
local function question(approval)
  return approval.kind == "cell" and "Run this cell" or "Allow this"
end

---@param approval prime.Approval
local function answers(approval)
  local is_cell = approval.kind == "cell"
  return {
    { label = is_cell and "Run it" or "Allow once", decision = "once" },
    is_cell and { label = "Run it, and the rest of this turn", decision = "turn" }
      or { label = "Always for this project", decision = "always" },
    { label = "Refuse", decision = "refuse" },
    { label = "Refuse, and say why", decision = "refuse", explained = true },
  }
end

---@class prime.ApprovalEntry: prime.Entry
---@field kind "approval"

local shown ---@type prime.ApprovalEntry?

---The request on show stays until it is answered, so that no other slips under the user's answer.
---@return prime.AgentInfo?
function M.waiting()
  local current = session.agent()
  local all = agents.filter(function(agent)
    return current and agent.approval and agent.rootId == current.rootId
  end)
  return vim.iter(all):find(function(agent)
    return shown and shown.id == "approval " .. agent.approval.id
  end) or all[#all]
end

---The request, for the end of the transcript.
---@return prime.Entry?
function M.entry()
  local agent = M.waiting()
  local id = agent and "approval " .. agent.approval.id
  if not agent then
    shown = nil
  elseif not shown or shown.id ~= id then
    local request = agent.approval
    local title = agent.sessionId == session.id and question(request) .. "?"
      or ("%s for “%s”?"):format(question(request), format.clip(agent.name, 30))
    shown = { id = id, kind = "approval", title = title, text = "" }
    shown[request.kind == "cell" and "code" or "text"] = request.code
  end
  return shown
end

---@async
---@param decision? "once"|"turn"|"always"|"refuse" Absent: ask.
---@param reason? string
function M.answer(decision, reason)
  local agent = M.waiting() or async.fail("No cell is waiting for approval.")
  if not decision then
    vim.cmd.redraw()
    local request = agent.approval
    local choice = ask.select(question(request) .. "?", answers(request), function(answer)
      return answer.label
    end)
    reason = choice and choice.explained and ask.input("Why not? ") or nil
    if not choice or choice.explained and not reason then
      return
    end
    decision = choice.decision
  end
  server.call("prime.approve", {
    sessionId = agent.sessionId,
    approvalId = agent.approval.id,
    decision = decision,
    reason = reason,
  })
end

return M
