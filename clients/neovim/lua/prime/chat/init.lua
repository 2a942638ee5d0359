---The chat: opening it, its keys, and sending prompts.
local agents = require("prime.agents")
local approval = require("prime.chat.approval")
local async = require("prime.async")
local completion = require("prime.chat.completion")
local config = require("prime.config")
local context = require("prime.chat.context")
local interpreter = require("prime.editor.interpreter")
local keys = require("prime.ui.keys")
local notify = require("prime.ui.notify")
local panel = require("prime.ui.panel")
local prompt = require("prime.chat.prompt")
local server = require("prime.server")
local session = require("prime.session")
local transcript = require("prime.chat.transcript")

local M = {}

---What was last sent from here, for the recall key.
local last_sent ---@type string?

---Prompts go one at a time, so that a second finds the session that the first has started.
local in_turn = async.lock()

---@async
---@param params table
local function deliver(params)
  params.sessionId = session.id
  local agent = session.agent()
  params.python = interpreter.chosen(agent and agent.cwd or params.cwd)
  local result = server.call("prime.chat", params)
  if result.sessionId ~= "" and result.sessionId ~= params.sessionId then
    session.open(result.sessionId)
  end
  return result
end

---Act on the result of a prompt or a slash command.
---@async
---@param result { draft?: string, view?: string, reply?: string }
function M.present(result)
  if result.draft then
    M.open()
    prompt.restore(result.draft)
  end
  if not (result.view and require("prime.views").open(result.view)) then
    notify.reply(result.reply)
  end
end

---If it cannot be sent, the text goes back into the prompt.
---@async
---@param text string
---@param mode? prime.Delivery
---@param attached? prime.PromptContext
---@param cwd? string Where a new session works.
function M.send(text, mode, attached, cwd)
  local params = {
    text = text,
    mode = mode,
    cwd = cwd or vim.fn.getcwd(),
    context = attached or context.active_file(),
  }
  transcript.follow((M.show()))
  last_sent, prompt.sending = text, prompt.sending + 1
  prompt.decorate()
  local ok, result = in_turn(async.try, deliver, params)
  prompt.sending = prompt.sending - 1
  prompt.decorate()
  if not ok then
    M.show()
    prompt.attached = prompt.attached or attached
    prompt.restore(text)
    async.fail(result)
  end
  M.present(result)
end

---@async
function M.abort()
  server.call("prime.abort", { sessionId = session.required() })
end

---@param mode prime.Delivery
local function submit(mode)
  ---@async
  return function()
    local text, attached = prompt.text(), prompt.attached
    if completion.is_choosing() then
      vim.api.nvim_feedkeys(vim.keycode("<C-y>"), "in", false)
    elseif text:find("%S") then
      if vim.fn.pumvisible() == 1 then
        vim.fn.complete(vim.fn.col("."), {})
      end
      prompt.attached = nil
      prompt.set("")
      M.send(text, mode, attached)
    elseif approval.waiting() then
      approval.answer()
    end
  end
end

---@async
local function recall()
  local queue = session.agent() and session.agent().queue or {}
  if #queue > 0 then
    M.present(server.call("prime.unqueue", { sessionId = session.id, id = queue[#queue].id }))
  else
    prompt.restore(last_sent or "")
  end
end

local function is_running()
  return agents.is_busy(session.agent())
end

local function open_agents()
  require("prime.views").open("agents")
end

---@param buf integer
local function bind_prompt(buf)
  local function binding(action, desc, run, when)
    return { keys = config.keys(action), modes = { "n", "i" }, desc = desc, run = run, when = when }
  end
  local function newline()
    vim.api.nvim_feedkeys(vim.keycode("<CR>"), "in", false)
  end
  local function next_completion()
    vim.api.nvim_feedkeys(vim.keycode("<C-n>"), "in", false)
  end
  keys.bind(buf, {
    binding("send", "Send; steer a running agent; answer a request", submit("steer")),
    binding("queue", "Send when the agent has finished", submit("follow_up")),
    { keys = config.keys("newline"), modes = { "i" }, desc = "New line", run = newline },
    binding("abort", "Stop the agent", M.abort, is_running),
    binding("back", "When empty: the Agents View", open_agents, prompt.is_empty),
    binding(
      "recall",
      "When empty: take back a queued prompt, or the last",
      recall,
      prompt.is_empty
    ),
    {
      keys = { "<BS>" },
      modes = { "i" },
      desc = "When empty: drop the selection",
      when = function()
        return prompt.attached ~= nil and prompt.is_empty()
      end,
      run = function()
        prompt.attached = nil
        prompt.decorate()
      end,
    },
    {
      keys = { "<Tab>" },
      modes = { "i" },
      desc = "Next completion of / or @",
      when = function()
        return vim.fn.pumvisible() == 1
      end,
      run = next_completion,
    },
  })
end

---@param buf integer
local function bind_transcript(buf)
  keys.bind(buf, {
    { keys = { "<CR>" }, desc = "Open or close a cell; open a picture", run = transcript.activate },
    { keys = { "i", "a", "A", "o" }, desc = "Write a prompt", run = M.open },
    {
      keys = { "gf" },
      desc = "Edit the file under the cursor",
      run = function()
        local name, line = vim.fn.expand("<cfile>"), vim.fn.expand("<cWORD>"):match(":(%d+)")
        local base = session.agent() and session.agent().cwd or "."
        local path = name:find("^[/~]") and vim.fs.normalize(name) or vim.fs.joinpath(base, name)
        if vim.fn.filereadable(path) == 0 then
          return notify.brief(("There is no file %s."):format(name))
        end
        panel.edit(path, tonumber(line))
      end,
    },
    { keys = config.keys("abort"), desc = "Stop the agent", run = M.abort, when = is_running },
    { keys = { "<BS>" }, desc = "The Agents View", run = open_agents },
    { keys = { "q" }, desc = "Close the panel", run = panel.close },
  })
end

---Show the chat, and leave the focus where it is.
---@return integer transcript_window
---@return integer prompt_window
function M.show()
  return transcript.show(bind_transcript), prompt.show(bind_prompt)
end

---Go to the prompt, ready to type.
---@param attached? prime.PromptContext
function M.open(attached)
  prompt.attached = attached or prompt.attached
  vim.api.nvim_set_current_win((select(2, M.show())))
  vim.cmd("startinsert!")
  -- The server starts while the user types.
  async.run(server.connect)
end

function M.new()
  session.leave()
  M.open()
end

---@async
---@param id string
function M.enter(id)
  if id ~= session.id then
    session.open(id)
  end
  M.open()
end

return M
