---The session's jobs: choosing one, its output in a scratch buffer, and stopping it.
local ask = require("prime.ui.ask")
local async = require("prime.async")
local format = require("prime.ui.format")
local keys = require("prime.ui.keys")
local notify = require("prime.ui.notify")
local panel = require("prime.ui.panel")
local rows = require("prime.ui.rows")
local server = require("prime.server")
local session = require("prime.session")

local M = {}

local REFRESH_MS = 1000

---@param job prime.JobInfo
---@return string
local function state(job)
  if job.state == "exited" then
    return ("exited with status %s"):format(job.exitCode)
  end
  return job.state == "lost" and "ended with prime-lsp" or job.state
end

---@param job prime.JobInfo
---@return string
local function label(job)
  return ("%s (%s): %s"):format(format.clip(job.name, 30), state(job), format.clip(job.command, 60))
end

---@async
---@param params { sessionId: string, job: string }
local function stop(params)
  notify.reply(server.call("prime.jobs.stop", params).reply or "Stopped the job.")
end

---A window whose cursor is on the last line stays at the end.
---@param buf integer
---@param output { job: prime.JobInfo, text: string }
local function fill(buf, output)
  local lines, last = format.lines(output.text), vim.api.nvim_buf_line_count(buf)
  local following = vim.tbl_filter(function(win)
    return vim.api.nvim_win_get_cursor(win)[1] == last
  end, vim.fn.win_findbuf(buf))
  if not vim.deep_equal(lines, vim.api.nvim_buf_get_lines(buf, 0, -1, true)) then
    rows.unlocked(buf, function()
      vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines)
    end)
  end
  for _, win in ipairs(following) do
    vim.api.nvim_win_set_cursor(win, { math.max(#lines, 1), 0 })
  end
  local hints = output.job.state == "running" and "s stops  q closes" or "q closes"
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    local title = format.escape_status(("%s (%s)"):format(output.job.name, state(output.job)))
    vim.wo[win][0].winbar = (" %s%%=%%#PrimeMuted# %s "):format(title, hints)
  end
end

---The buffer follows the job until that ends or the buffer is closed.
---@async
---@param params { sessionId: string, job: string }
local function show(params)
  local output = server.call("prime.jobs.output", params)
  params = { sessionId = params.sessionId, job = output.job.id }
  local buf = panel.create_buffer("job/" .. output.job.id, "job")
  vim.bo[buf].bufhidden, vim.bo[buf].modeline = "wipe", false
  keys.bind(buf, {
    {
      keys = { "s" },
      desc = "Stop the job",
      run = function()
        stop(params)
      end,
    },
    {
      keys = { "q" },
      desc = "Close",
      run = function()
        vim.api.nvim_buf_delete(buf, { force = true })
      end,
    },
  })
  panel.focus_code()
  vim.api.nvim_open_win(buf, true, { split = "below" })
  vim.bo[buf].filetype = "prime-job"
  while vim.api.nvim_buf_is_loaded(buf) do
    fill(buf, output)
    if output.job.state ~= "running" then
      return
    end
    async.sleep(REFRESH_MS)
    if vim.api.nvim_buf_is_loaded(buf) then
      output = server.call("prime.jobs.output", params)
    end
  end
end

---@async
---@param argument? string A job's name, or "stop" with or without one.
function M.run(argument)
  local id, name = session.required(), argument
  local stopping = argument == "stop" or vim.startswith(argument or "", "stop ")
  if stopping then
    name = assert(argument):match("^stop%s+(.+)")
  end
  if not name then
    local jobs = vim.tbl_filter(function(job)
      return not stopping or job.state == "running"
    end, server.call("prime.jobs", { sessionId = id }).jobs)
    if #jobs == 0 then
      return notify.reply(stopping and "No job is running." or "This session has no jobs.")
    end
    name = (ask.select(stopping and "Stop a job" or "Job", jobs, label) or {}).id
  end
  if name then
    local act = stopping and stop or show
    act({ sessionId = id, job = name })
  end
end

return M
