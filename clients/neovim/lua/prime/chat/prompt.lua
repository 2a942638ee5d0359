---The buffer that prompts are written in. Each session keeps its own draft.
local async = require("prime.async")
local context = require("prime.chat.context")
local events = require("prime.events")
local footer = require("prime.chat.footer")
local format = require("prime.ui.format")
local panel = require("prime.ui.panel")
local session = require("prime.session")
local transcript = require("prime.chat.transcript")

local M = {
  ---The selection that will go with the next prompt.
  attached = nil, ---@type prime.PromptContext?
  ---How many prompts are on their way to the server.
  sending = 0,
}

local namespace = vim.api.nvim_create_namespace("prime.prompt")

local MIN_HEIGHT = 2

local buf ---@type integer?
local drafts = {} ---@type table<string, string>
local drafting_for ---@type string?

local function exists()
  return buf ~= nil and vim.api.nvim_buf_is_loaded(buf)
end

---@return string
function M.text()
  return exists() and table.concat(vim.api.nvim_buf_get_lines(buf, 0, -1, true), "\n") or ""
end

---@return boolean
function M.is_empty()
  return M.text() == ""
end

---@param win integer
local function fit(win)
  local wanted = math.max(vim.api.nvim_win_text_height(win, {}).all, MIN_HEIGHT)
  wanted = math.min(wanted, math.floor(vim.o.lines / 3))
  -- The user's own resizing stands until the text needs another height.
  if vim.w[win].prime_height ~= wanted then
    vim.w[win].prime_height = wanted
    vim.api.nvim_win_set_height(win, wanted + 1)
    vim.api.nvim_win_call(win, function()
      vim.fn.winrestview({ topline = 1 })
    end)
  end
end

function M.decorate()
  local win = panel.window("prompt")
  if not win then
    return
  end
  local lines = footer.lines()
  if M.attached then
    table.insert(
      lines,
      1,
      { { "+ ", "PrimeAccent" }, { format.one_line(context.label(M.attached)) } }
    )
  end
  local hint = M.sending > 0 and { "Sending…", "PrimeMuted" } or footer.placeholder()
  vim.api.nvim_buf_clear_namespace(buf, namespace, 0, -1)
  vim.api.nvim_buf_set_extmark(buf, namespace, vim.api.nvim_buf_line_count(buf) - 1, 0, {
    virt_text = M.is_empty() and { hint } or nil,
    virt_text_pos = "overlay",
    virt_lines = lines,
  })
  transcript.keeping_end(fit, win)
end

---@param text string
function M.set(text)
  local lines = vim.split(text, "\n", { plain = true })
  vim.api.nvim_buf_set_lines(buf, 0, -1, true, lines)
  for _, win in ipairs(vim.fn.win_findbuf(buf)) do
    vim.api.nvim_win_set_cursor(win, { #lines, #lines[#lines] })
  end
  M.decorate()
end

---Give text back to the user, above whatever they have typed since.
---@param text string
function M.restore(text)
  M.set(M.is_empty() and text or text .. "\n" .. M.text())
end

---@param prepare fun(buf: integer) For a buffer that is new.
---@return integer win
function M.show(prepare)
  if not exists() then
    buf = panel.create_buffer("prompt", "prompt")
    prepare(buf)
    require("prime.chat.completion").install(buf)
    vim.api.nvim_create_autocmd({ "TextChanged", "TextChangedI", "TextChangedP" }, {
      buffer = buf,
      callback = M.decorate,
    })
    vim.bo[buf].textwidth = 0
    vim.bo[buf].filetype = "prime-prompt"
  end
  local win = panel.window("prompt")
    or panel.show_prompt(buf, {
      wrap = true,
      linebreak = true,
      statuscolumn = " ",
      foldenable = false,
      scrolloff = 0,
      winfixheight = true,
      winbar = "%{%v:lua.require'prime.chat.winbar'.prompt()%}",
    })
  M.decorate()
  return win
end

local decorate_soon = async.coalesce(30, M.decorate)

events.on("agent", decorate_soon)
events.on("hunks", decorate_soon)
events.on("session", function()
  -- Text that was typed while there was no session belongs to the one that opens.
  if exists() and drafting_for ~= session.id then
    local carried = ""
    if drafting_for then
      drafts[drafting_for] = M.text()
    else
      carried = M.text()
    end
    local draft = drafts[session.id] or ""
    if draft ~= "" or carried ~= M.text() then
      M.set(draft .. (draft ~= "" and carried ~= "" and "\n" or "") .. carried)
    end
  end
  drafting_for = session.id
  decorate_soon()
end)

return M
