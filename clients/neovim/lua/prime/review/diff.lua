---A diff split: on the left, the file as it would be without its pending hunks.
local async = require("prime.async")
local buffers = require("prime.editor.buffers")
local events = require("prime.events")
local format = require("prime.ui.format")
local hunks = require("prime.review.hunks")
local rows = require("prime.ui.rows")
local server = require("prime.server")

local M = {}

---The left side of each file that has one.
local originals = {} ---@type table<integer, integer>

---@async
---@param buf integer
---@return string[]
local function original_of(buf)
  local params = hunks.scope({ uri = vim.uri_from_bufnr(buf) })
  local text = server.call("prime.changes.original", params).text:gsub("^\239\187\191", "")
  return (buffers.split(buf, text))
end

---@param original integer
---@param lines string[]
local function fill(original, lines)
  if vim.api.nvim_buf_is_loaded(original) then
    rows.unlocked(original, function()
      vim.api.nvim_buf_set_lines(original, 0, -1, true, lines)
    end)
  end
end

---@param buf integer
---@return boolean
function M.is_open(buf)
  return originals[buf] ~= nil
end

---Open the split for the current buffer, or close it.
---@async
function M.toggle()
  local win, buf = vim.api.nvim_get_current_win(), vim.api.nvim_get_current_buf()
  if originals[buf] then
    return vim.api.nvim_buf_delete(originals[buf], { force = true })
  end
  local lines = original_of(buf)
  if originals[buf] or not vim.list_contains(vim.fn.win_findbuf(buf), win) then
    return
  end
  local original = vim.api.nvim_create_buf(false, true)
  originals[buf] = original
  vim.api.nvim_buf_set_name(
    original,
    "prime://before/" .. format.path(vim.api.nvim_buf_get_name(buf))
  )
  vim.bo[original].bufhidden = "wipe"
  vim.bo[original].filetype = vim.bo[buf].filetype
  fill(original, lines)
  vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = original, desc = "Close the diff" })
  vim.api.nvim_create_autocmd("BufWipeout", {
    buffer = original,
    callback = function()
      originals[buf] = nil
      vim.schedule(function()
        vim.fn.win_execute(win, "diffoff")
        events.emit("hunks")
      end)
    end,
  })
  local left = vim.api.nvim_open_win(original, false, { split = "left", win = win })
  vim.fn.win_execute(left, "diffthis")
  vim.fn.win_execute(win, "diffthis")
  events.emit("hunks")
  -- The new folds have moved the text, and the two sides line up only once one of them scrolls.
  vim.fn.win_execute(win, "normal! zz")
end

events.on(
  "hunks",
  async.coalesce(0, function()
    for buf, original in pairs(vim.deepcopy(originals)) do
      if server.client() and buffers.is_file(buf) then
        local lines = original_of(buf)
        if originals[buf] and not vim.deep_equal(lines, buffers.lines(original)) then
          fill(original, lines)
        end
      end
    end
  end)
)

return M
